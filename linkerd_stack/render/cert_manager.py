"""cert-manager, for a cluster that has none."""

from linkerd_stack.render.images import registry_values
from linkerd_stack.render.objects import INJECTION_OFF, WEBHOOKS_OFF, Object, namespace_object
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import merge_values
from linkerd_stack.settings import MeshSettings
from linkerd_stack.versions import CERT_MANAGER_CHART

_KEPT = "nothing: the stack installs the CRDs and keeps them, since deleting them deletes every Certificate"
_OWNED = {"crds.enabled": _KEPT, "crds.keep": _KEPT, "installCRDs": _KEPT, "namespace": "certManager.namespace"}


def cert_manager_namespace(settings: MeshSettings) -> Object:
    # It renews the webhooks' certificates, so it must be able to start while they are down.
    return namespace_object(settings.cert_manager.namespace, WEBHOOKS_OFF, INJECTION_OFF)


def cert_manager_release(settings: MeshSettings) -> Release:
    own = settings.cert_manager
    values = merge_values({"crds": {"enabled": True, "keep": True}}, registry_values(CERT_MANAGER_CHART, settings))
    return Release(settings, own, "certManager", CERT_MANAGER_CHART, own.namespace, values, _OWNED)
