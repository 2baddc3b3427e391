"""The control plane: its namespace, release and policies."""

from dataclasses import dataclass
from typing import Any

from linkerd_stack.render.alerts import prometheus_rule
from linkerd_stack.render.images import LINKERD_REGISTRY, ChartImage, linkerd_image
from linkerd_stack.render.objects import (
    INJECTION_OFF,
    NAMESPACE_NAME_LABEL,
    WEBHOOKS_OFF,
    Object,
    ingress_policy,
    namespace_object,
    pod_security,
    tcp_ports,
)
from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.platforms import PRIMARY_CNIS
from linkerd_stack.render.proxy import SHARED_VALUES
from linkerd_stack.render.values import merge_values, nested, resources
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.releases import Values
from linkerd_stack.versions import CONTROL_PLANE_CHART

WEBHOOKS = ("proxyInjector", "profileValidator", "policyValidator")
WEBHOOK_TLS_VALUES = ("externalSecret", "caBundle", "crtPEM", "keyPEM", "injectCaFrom", "injectCaFromSecret")
COMPONENT_LABEL = "linkerd.io/control-plane-component"
MINUTES_IN_A_DAY = 24 * 60

_CONTROLLER_RESOURCES = resources("100m", "50Mi", "250Mi")
_HA_OVERLAY = {
    "highAvailability": True,
    "controllerReplicas": 3,
    "enablePodAntiAffinity": True,
    "enablePodDisruptionBudget": True,
    # The default of 25% rounds down to no pod, and on three nodes there is nowhere to surge to.
    "deploymentStrategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": "25%"}},
    "webhookFailurePolicy": "Fail",
    "proxy": {"logFormat": "json", "resources": resources("100m", "20Mi", "250Mi")},
    "identityResources": resources("100m", "10Mi", "250Mi"),
    "destinationResources": _CONTROLLER_RESOURCES,
    "heartbeatResources": _CONTROLLER_RESOURCES,
    "proxyInjectorResources": _CONTROLLER_RESOURCES,
    "spValidatorResources": _CONTROLLER_RESOURCES,
    "policyController": {"resources": _CONTROLLER_RESOURCES},
}
_DESTINATION, _IDENTITY, _INJECTOR = _ALL = ("linkerd-destination", "linkerd-identity", "linkerd-proxy-injector")


@dataclass(frozen=True)
class ControlPlanePart(Part):
    heartbeat: Any = None
    """The heartbeat's cron schedule, which may be an Output."""

    setting = "controlPlane"
    switch = None
    title = "the control plane"
    chart = CONTROL_PLANE_CHART
    after_release = ("alerts",)
    owned = {
        "linkerdVersion": "version",
        "cniEnabled": "cni.enabled",
        "clusterDomain": "clusterDomain",
        "clusterNetworks": "clusterNetworks",
        "identityTrustDomain": "trustDomain",
        "proxy.defaultInboundPolicy": "defaultInboundPolicy",
        **dict.fromkeys(("identityTrustAnchorsPEM", "identity.issuer.scheme", "identity.issuer.tls"), "trust"),
        "identity.externalCA": "Remove it, and list the trust anchors in linkerd:trust. If trust-manager writes the "
        "bundle of a running mesh, `linkerd-stack adopt` moves that mesh over",
        **{f"{webhook}.{key}": "webhookTrust" for webhook in WEBHOOKS for key in WEBHOOK_TLS_VALUES},
        **{shared.control_plane: shared.setting for shared in SHARED_VALUES},
    }
    needed = {
        "controllerReplicas": "with no control plane, no meshed pod can start and certificates expire",
        **dict.fromkeys(("controllerLogLevel", "controllerLogFormat"), "the controllers would not start"),
        **dict.fromkeys(("networkValidator.timeout", "networkValidator.logFormat"), "no meshed pod would start"),
    }
    injector = ("proxyInjector", "webhookFailurePolicy", (COMPONENT_LABEL, "linkerd.io/cni-resource"))
    restarts = {
        "identity.podAnnotations": (_IDENTITY, _INJECTOR),
        """controllerReplicas controller.podDisruptionBudget debugContainer deploymentStrategy disableHeartBeat
            enablePSP enablePodDisruptionBudget heartbeat* highAvailability kubeAPI podMonitor prometheusUrl
            revisionHistoryLimit proxy.*DiscoveryCacheUnusedTimeout proxy.waitBeforeExitSeconds
            proxyInit.ignoreOutboundPorts proxyInjector.podAnnotations""": (),
        """destination* egress enableEndpointSlices enableH2Upgrade policyController policyValidator
            profileValidator spValidator* proxy.defaultInboundPolicy proxy.outboundTransportMode""": (_DESTINATION,),
        "proxyInjector*": (_INJECTOR,),
        """commonLabels imagePullSecrets webhookFailurePolicy proxy.await proxy.nativeSidecar proxy.startupProbe
            proxy.requireTLSOnInboundPorts""": (_DESTINATION, _INJECTOR),
        "identityTrust* identity.serviceAccountTokenProjection": _ALL,
        "identity*": (_IDENTITY,),
        """cluster* cniEnabled controller* disableIPv6 enablePodAntiAffinity enablePprof imagePullPolicy
            linkerdVersion networkValidator node* podAnnotations podLabels priorityClassName proxy proxyInit
            runtimeClassName tolerations""": _ALL,
    }
    reaches_new_pods = """cluster* cniEnabled debugContainer disableIPv6 identityTrust* imagePullPolicy linkerdVersion
        identity.serviceAccountTokenProjection networkValidator proxy !proxy.defaultInboundPolicy proxyInit"""
    read_only_if = [
        ("networkValidator", "cniEnabled", True),
        ("proxyInit", "cniEnabled", False),
        ("proxy.tracing", "proxy.tracing.enable*", True),
        ("controller.tracing", "controller.tracing.enable*", True),
    ]
    found_by = ("deployments", f"{COMPONENT_LABEL}=identity")
    bundle_values = {"webhook": "proxyInjector.caBundle"}

    def values(self) -> Values:
        settings = self.mesh
        base = {
            "linkerdVersion": settings.version.tag,
            "cniEnabled": settings.cni.enabled,
            "clusterDomain": settings.cluster_domain,
            "clusterNetworks": ",".join(sorted(set(settings.cluster_networks))),
            "enableEndpointSlices": True,
            "heartbeatSchedule": self.heartbeat,
            "identityTrustDomain": settings.identity_domain,
            "identityTrustAnchorsPEM": self.bundles.get("identity"),
            "identity.issuer.scheme": "kubernetes.io/tls",
            "proxy.defaultInboundPolicy": settings.default_inbound_policy,
            "policyController.probeNetworks": sorted(set(settings.probe_networks)) or None,
            "proxyInjector.namespaceSelector": _injected_namespaces(settings),
            **{f"{webhook}.externalSecret": True for webhook in WEBHOOKS},
            **{f"{webhook}.caBundle": self.bundles.get("webhook") for webhook in WEBHOOKS},
            **{shared.control_plane: shared.read(settings) for shared in SHARED_VALUES},
        }
        return merge_values(nested(base), _HA_OVERLAY if settings.ha else {})

    def namespace_object(self) -> Object:
        # Without the CNI, each pod's init container needs NET_ADMIN.
        security = pod_security("restricted" if self.mesh.cni.enabled else "privileged")
        labels = {"linkerd.io/is-control-plane": "true", "linkerd.io/control-plane-ns": self.namespace}
        return namespace_object(self.namespace, labels | WEBHOOKS_OFF | security, INJECTION_OFF)

    def objects(self) -> dict[str, Object]:
        alerts = {"alerts": prometheus_rule(self.mesh)} if self.mesh.alerts.enabled else {}
        return _network_policies(self.mesh) | alerts

    def default_resources(self) -> Values:
        fixed = {"cpu": {"request": "100m", "limit": "100m"}, "memory": {"request": "20Mi", "limit": "20Mi"}}
        return {} if self.mesh.version.at_least("2.16") else {"proxyInit": {"resources": fixed}}

    def chart_images(self) -> list[ChartImage]:
        version = self.mesh.version
        images = [
            ChartImage(f"{LINKERD_REGISTRY}/controller", version.tag, "controllerImage", "controllerImageVersion"),
            linkerd_image("proxy", version.tag, "proxy.image"),
            linkerd_image("debug", version.tag, "debugContainer.image"),
        ]
        if version.proxy_init_image:
            images.append(linkerd_image("proxy-init", version.proxy_init_image, "proxyInit.image"))
        if version.policy_controller_image:
            images.append(linkerd_image("policy-controller", version.tag, "policyController.image"))
        return images


def heartbeat_schedule(minute_of_day: int) -> str:
    hour, minute = divmod(int(minute_of_day), 60)
    return f"{minute} {hour} * * *"


def vital_namespaces(settings: MeshSettings) -> list[str]:
    """Where pods must be able to start while the injector is down, for it to come back."""
    cni = [settings.cni.namespace] if settings.cni.enabled else []
    primaries = (namespace for each in PRIMARY_CNIS.values() for namespace in each.namespaces)
    own = settings.control_plane
    return sorted(
        {"kube-system", settings.cert_manager.namespace, own.namespace, *cni, *primaries, *own.exempt_namespaces}
    )


def _injected_namespaces(settings: MeshSettings) -> Object:
    """By name too, because a namespace that the stack did not create may lack the label."""
    opted_out = [{"key": key, "operator": "NotIn", "values": [value]} for key, value in WEBHOOKS_OFF.items()]
    vital = {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": vital_namespaces(settings)}
    return {"matchExpressions": [*opted_out, vital]}


def _network_policies(settings: MeshSettings) -> dict[str, Object]:
    """The policy that denies comes last. Ingress only, because the API server's address differs by platform."""
    own, proxy = settings.control_plane, settings.proxy.ports
    if not own.network_policies:
        return {}

    pods = {"matchExpressions": [{"key": COMPONENT_LABEL, "operator": "Exists"}]}
    # Neither machines nor the API server have an address that a selector could name.
    mesh = {"ports": tcp_ports(8080, 8086, 8090, proxy.inbound)}
    webhooks = {"ports": tcp_ports(8443, 9443)}
    admin = {
        "from": [{"namespaceSelector": {}}],
        "ports": tcp_ports(proxy.admin, proxy.control, 9990, 9995, 9996, 9997),
    }
    return {
        "allow-mesh": ingress_policy("linkerd-allow-mesh", own.namespace, pods, mesh, webhooks, admin),
        "default-deny": ingress_policy("linkerd-default-deny", own.namespace, {} if own.create_namespace else pods),
    }
