"""Which pods each chart value reaches. The tests compare this with the real charts' pod templates."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from linkerd_stack.render.release import Release
from linkerd_stack.render.values import value_at


@dataclass(frozen=True)
class Effect:
    restarts: tuple[str, ...] = ()
    reaches_pods_later: bool = False
    """The injector or the CNI plugin gives it to each meshed pod that starts."""
    known: bool = True


_DESTINATION, _IDENTITY, _INJECTOR = _CONTROL_PLANE = (
    "linkerd-destination",
    "linkerd-identity",
    "linkerd-proxy-injector",
)
_MANAGER, _CA_INJECTOR, _WEBHOOK = _CERT_MANAGER = ("cert-manager", "cert-manager-cainjector", "cert-manager-webhook")
_METRICS, _PROMETHEUS, _TAP, _TAP_INJECTOR, _WEB = _VIZ = ("metrics-api", "prometheus", "tap", "tap-injector", "web")
_CNI = ("linkerd-cni",)
_WORKLOADS = {"controlPlane": _CONTROL_PLANE, "cni": _CNI, "certManager": _CERT_MANAGER, "viz": _VIZ, "crds": ()}
_POD_SETTINGS = "{0}image {0}resources {0}extraArgs {0}extraEnv {0}nodeSelector {0}tolerations {0}affinity {0}pod[AL]*"

# For each release, patterns of keys and the workloads that they roll. The first match counts, and a pattern covers
# every key below it.
_ROLLS: Mapping[str, list[tuple[str, tuple[str, ...]]]] = {
    "controlPlane": [
        ("identity.podAnnotations", (_IDENTITY, _INJECTOR)),
        (
            """controllerReplicas controller.podDisruptionBudget debugContainer deploymentStrategy disableHeartBeat
            enablePSP enablePodDisruptionBudget heartbeat* highAvailability kubeAPI podMonitor prometheusUrl
            revisionHistoryLimit proxy.*DiscoveryCacheUnusedTimeout proxy.waitBeforeExitSeconds
            proxyInit.ignoreOutboundPorts proxyInjector.podAnnotations""",
            (),
        ),
        (
            """destination* egress enableEndpointSlices enableH2Upgrade policyController policyValidator
            profileValidator spValidator* proxy.defaultInboundPolicy proxy.outboundTransportMode""",
            (_DESTINATION,),
        ),
        ("proxyInjector*", (_INJECTOR,)),
        (
            """commonLabels imagePullSecrets webhookFailurePolicy proxy.await proxy.nativeSidecar proxy.startupProbe
            proxy.requireTLSOnInboundPorts""",
            (_DESTINATION, _INJECTOR),
        ),
        ("identityTrust* identity.serviceAccountTokenProjection", _CONTROL_PLANE),
        ("identity*", (_IDENTITY,)),
        (
            """cluster* cniEnabled controller* disableIPv6 enablePodAntiAffinity enablePprof imagePullPolicy
            linkerdVersion networkValidator node* podAnnotations podLabels priorityClassName proxy proxyInit
            runtimeClassName tolerations""",
            _CONTROL_PLANE,
        ),
    ],
    "cni": [
        (
            """commonLabels enablePSP ignore*Ports imagePullSecrets *ProxyPort iptablesMode logLevel portsToRedirect
            proxy* revisionHistoryLimit updateStrategy useWaitFlag""",
            (),
        ),
        (
            """destCNI* disableIPv6 extraInitContainers image nodeAffinity podLabels priorityClassName privileged
            repairController resources tolerations""",
            _CNI,
        ),
    ],
    "certManager": [
        ("replicaCount *.replicaCount podDisruptionBudget *.podDisruptionBudget strategy *.strategy", ()),
        ("startupapicheck global.imagePullSecrets", ()),
        (_POD_SETTINGS.format(""), (_MANAGER,)),
        (_POD_SETTINGS.format("cainjector."), (_CA_INJECTOR,)),
        (_POD_SETTINGS.format("webhook."), (_WEBHOOK,)),
        ("acmesolver", (_MANAGER,)),
        ("global.logLevel global.priorityClassName global.commonLabels", _CERT_MANAGER),
    ],
    "viz": [
        ("*.replicas *.service enablePodDisruptionBudget createNamespaceMetadataJob namespaceMetadata", ()),
        ("revisionHistoryLimit enablePSP dashboard.restrictPrivileges", ()),
        ("metricsAPI prometheusUrl prometheus.enabled", (_METRICS,)),
        ("tap", (_TAP,)),
        ("tapInjector", (_TAP_INJECTOR,)),
        ("dashboard grafana jaegerUrl", (_WEB,)),
        (
            """prometheus.image prometheus.resources prometheus.args prometheus.log* prometheus.nodeSelector
            prometheus.podAnnotations prometheus.tolerations""",
            (_PROMETHEUS,),
        ),
        ("clusterDomain", (_METRICS, _WEB)),
        ("identityTrustDomain", (_TAP, _TAP_INJECTOR)),
        ("commonLabels imagePullSecrets", (_METRICS, _TAP, _TAP_INJECTOR)),
        ("nodeSelector tolerations", (_TAP, _TAP_INJECTOR, _WEB)),
        (
            "default?ID defaultRegistry enablePodAntiAffinity enablePprof linkerdNamespace nodeAffinity",
            (_METRICS, _TAP, _TAP_INJECTOR, _WEB),
        ),
        ("linkerdVersion podLabels podAnnotations defaultLog* defaultImagePullPolicy", _VIZ),
    ],
    "crds": [("installGatewayAPI enable*Routes commonLabels", ())],
}
_LATER = {
    "controlPlane": """cluster* cniEnabled debugContainer disableIPv6 identityTrust* imagePullPolicy linkerdVersion
        identity.serviceAccountTokenProjection networkValidator proxy proxyInit""",
    "cni": "disableIPv6 ignore*Ports *ProxyPort iptablesMode portsToRedirect proxy*",
}
# Values that the chart reads only while another is true, or only while it is false.
_CONDITIONS = {
    "controlPlane": [
        ("networkValidator", "cniEnabled", True),
        ("proxyInit", "cniEnabled", False),
        ("proxy.tracing", "proxy.tracing.enable*", True),
        ("controller.tracing", "controller.tracing.enable*", True),
    ],
    "cni": [("repairController", "repairController.enabled", True)],
    "viz": [("prometheus", "prometheus.enabled", True)],
}


def workloads_of(release: Release) -> tuple[str, ...]:
    absent = _PROMETHEUS if release.path == "viz" and release.mesh.viz.prometheus_url else None
    return tuple(name for name in _WORKLOADS[release.path] if name != absent)


def effect_of(old: Release, new: Release, key: str | None) -> Effect:
    """Of a change to one value, or for None, to the chart itself."""
    path = new.path
    running = tuple(name for name in workloads_of(new) if name in workloads_of(old))
    if key is None:
        return Effect(running)
    for patterns, switch, wanted in _CONDITIONS.get(path, ()):
        if _matches(key, patterns) and not any(_is_on(side, switch) == wanted for side in (old, new)):
            return Effect()
    later = _matches(key, _LATER.get(path, "")) and key != "proxy.defaultInboundPolicy"
    rolled = next((names for patterns, names in _ROLLS[path] if _matches(key, patterns)), None)
    return Effect(tuple(name for name in rolled or () if name in running), later, known=rolled is not None)


def _matches(key: str, patterns: str) -> bool:
    parts = key.split(".")
    return any(fnmatchcase(".".join(parts[: pattern.count(".") + 1]), pattern) for pattern in patterns.split())


def _is_on(release: Release, switch: str) -> bool:
    return any(value_at(release.values, switch.replace("*", ending)) for ending in ("", "d"))
