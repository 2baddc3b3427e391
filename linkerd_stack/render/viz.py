"""The viz extension: its namespace and release."""

from typing import Any

from linkerd_stack.render.control_plane import WEBHOOK_TLS_VALUES
from linkerd_stack.render.images import LINKERD_REGISTRY, mirrored, registry_values
from linkerd_stack.render.objects import Object, namespace_object, pod_security
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import merge_values, nested, resources
from linkerd_stack.settings import MeshSettings
from linkerd_stack.versions import VIZ_CHART

_SERVERS = ("tap", "tapInjector")
_RESOURCES = resources("100m", "50Mi", "250Mi")
_HA_OVERLAY = {
    "enablePodAntiAffinity": True,
    "enablePodDisruptionBudget": True,
    "tap": {"replicas": 3, "resources": _RESOURCES},
    "tapInjector": {"resources": _RESOURCES},
    "metricsAPI": {"resources": _RESOURCES},
    "dashboard": {"resources": _RESOURCES},
    "prometheus": {"resources": resources("300m", "300Mi", "8192Mi")},
}
_OWNED = {
    "linkerdVersion": "version",
    "linkerdNamespace": "controlPlane.namespace",
    "clusterDomain": "clusterDomain",
    "identityTrustDomain": "trustDomain",
    "prometheusUrl": "viz.prometheusUrl",
    "prometheus.enabled": "viz.prometheusUrl",
    "createNamespaceMetadataJob": "viz.createNamespace",
    **{f"{server}.{key}": "viz.trust" for server in _SERVERS for key in WEBHOOK_TLS_VALUES},
}


def viz_namespace(settings: MeshSettings) -> Object:
    # Its pods are meshed, so it must not opt out of the webhooks as the other namespaces do.
    labels = {"linkerd.io/extension": "viz", **pod_security("restricted" if settings.cni.enabled else "privileged")}
    url = settings.viz.prometheus_url
    return namespace_object(settings.viz.namespace, labels, {"viz.linkerd.io/external-prometheus": url} if url else {})


def viz_release(settings: MeshSettings, bundle: Any = None) -> Release:
    viz = settings.viz
    base = {
        "linkerdVersion": settings.version.tag,
        "linkerdNamespace": settings.control_plane.namespace,
        "clusterDomain": settings.cluster_domain,
        "identityTrustDomain": settings.identity_domain,
        "createNamespaceMetadataJob": not viz.create_namespace,
        "prometheusUrl": viz.prometheus_url,
        "prometheus.enabled": not viz.prometheus_url,
        **{f"{server}.externalSecret": True for server in _SERVERS},
        **{f"{server}.caBundle": bundle for server in _SERVERS},
    }
    if settings.image_registry:
        base["defaultRegistry"] = mirrored(LINKERD_REGISTRY, settings)
        base["prometheus.image.registry"] = mirrored("docker.io/prom", settings)
    values = merge_values(nested(base), registry_values(VIZ_CHART, settings), _HA_OVERLAY if settings.ha else {})
    return Release(settings, viz, "viz", VIZ_CHART, viz.namespace, values, _OWNED)
