"""The control plane: its namespace, release and policies."""

from typing import Any

from linkerd_stack.render.images import registry_values
from linkerd_stack.render.objects import (
    INJECTION_OFF,
    NAMESPACE_NAME_LABEL,
    WEBHOOKS_OFF,
    Object,
    ingress_policy,
    namespace_object,
    pod_security,
)
from linkerd_stack.render.proxy import SHARED_VALUES
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import merge_values, nested, resources
from linkerd_stack.settings import MeshSettings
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
_OWNED = {
    "linkerdVersion": "version",
    "cniEnabled": "cni.enabled",
    "clusterDomain": "clusterDomain",
    "clusterNetworks": "clusterNetworks",
    "identityTrustDomain": "trustDomain",
    "proxy.defaultInboundPolicy": "defaultInboundPolicy",
    **dict.fromkeys(
        ("identityTrustAnchorsPEM", "identity.externalCA", "identity.issuer.scheme", "identity.issuer.tls"), "trust"
    ),
    **{f"{webhook}.{key}": "webhookTrust" for webhook in WEBHOOKS for key in WEBHOOK_TLS_VALUES},
    **{shared.control_plane: shared.setting for shared in SHARED_VALUES},
}


def control_plane_namespace(settings: MeshSettings) -> Object:
    name = settings.control_plane.namespace
    # Without the CNI, each pod's init container needs NET_ADMIN.
    security = pod_security("restricted" if settings.cni.enabled else "privileged")
    labels = {"linkerd.io/is-control-plane": "true", "linkerd.io/control-plane-ns": name, **WEBHOOKS_OFF, **security}
    return namespace_object(name, labels, INJECTION_OFF)


def heartbeat_schedule(minute_of_day: int) -> str:
    hour, minute = divmod(int(minute_of_day), 60)
    return f"{minute} {hour} * * *"


def control_plane_release(
    settings: MeshSettings, trust_bundle: Any = None, webhook_bundle: Any = None, heartbeat: Any = None
) -> Release:
    """The last three are placed as they are, so they may be Outputs, or left out where only the rest matters."""
    base = {
        "linkerdVersion": settings.version.tag,
        "cniEnabled": settings.cni.enabled,
        "clusterDomain": settings.cluster_domain,
        "clusterNetworks": ",".join(sorted(set(settings.cluster_networks))),
        "enableEndpointSlices": True,
        "heartbeatSchedule": heartbeat,
        "identityTrustDomain": settings.identity_domain,
        "identityTrustAnchorsPEM": trust_bundle,
        "identity.issuer.scheme": "kubernetes.io/tls",
        "proxy.defaultInboundPolicy": settings.default_inbound_policy,
        "proxyInjector.namespaceSelector": _injected_namespaces(settings),
        **{f"{webhook}.externalSecret": True for webhook in WEBHOOKS},
        **{f"{webhook}.caBundle": webhook_bundle for webhook in WEBHOOKS},
        **{shared.control_plane: shared.read(settings) for shared in SHARED_VALUES},
    }
    values = merge_values(
        nested(base), registry_values(CONTROL_PLANE_CHART, settings), _HA_OVERLAY if settings.ha else {}
    )
    own = settings.control_plane
    return Release(settings, own, "controlPlane", CONTROL_PLANE_CHART, own.namespace, values, _OWNED)


def vital_namespaces(settings: MeshSettings) -> list[str]:
    """Where pods must be able to start while the injector is down, for it to come back."""
    cni = [settings.cni.namespace] if settings.cni.enabled else []
    return sorted({"kube-system", settings.cert_manager.namespace, settings.control_plane.namespace, *cni})


def _injected_namespaces(settings: MeshSettings) -> Object:
    """By name too, because a namespace that the stack did not create may lack the label."""
    opted_out = [{"key": key, "operator": "NotIn", "values": [value]} for key, value in WEBHOOKS_OFF.items()]
    vital = {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": vital_namespaces(settings)}
    return {"matchExpressions": [*opted_out, vital]}


def control_plane_network_policies(settings: MeshSettings) -> dict[str, Object]:
    """By role, with the one that denies last. Ingress only: where the API server is cannot be said portably."""
    own, proxy = settings.control_plane, settings.proxy.ports
    if not own.network_policies:
        return {}

    def ports(*numbers: int) -> list[Object]:
        return [{"protocol": "TCP", "port": number} for number in numbers]

    pods = {"matchExpressions": [{"key": COMPONENT_LABEL, "operator": "Exists"}]}
    # Neither machines nor the API server have an address that a selector could name.
    mesh = {"ports": ports(8080, 8086, 8090, proxy.inbound)}
    webhooks = {"ports": ports(8443, 9443)}
    admin = {"from": [{"namespaceSelector": {}}], "ports": ports(proxy.admin, proxy.control, 9990, 9995, 9996, 9997)}
    return {
        "allow-mesh": ingress_policy("linkerd-allow-mesh", own.namespace, pods, mesh, webhooks, admin),
        "default-deny": ingress_policy("linkerd-default-deny", own.namespace, {} if own.create_namespace else pods),
    }
