"""The release of Linkerd's CRDs."""

from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.release import Release
from linkerd_stack.settings import MeshSettings
from linkerd_stack.versions import CRDS_CHART

_OWNED = dict.fromkeys(
    ("installGatewayAPI", "enableHttpRoutes", "enableTlsRoutes", "enableTcpRoutes"), "crds.gatewayAPI"
)


def crds_release(settings: MeshSettings) -> Release:
    # Always passed, because the charts' defaults differ.
    values = dict.fromkeys(settings.version.gateway_api_switches, settings.crds.gateway_api)
    return Release(settings, settings.crds, "crds", CRDS_CHART, settings.control_plane.namespace, values, _OWNED)


def crds_marker(release: Release) -> Object:
    data = {"purpose": f"Shows that a Pulumi stack manages the Helm release {release.name}. Do not delete it."}
    return kubernetes_object("v1", "ConfigMap", "linkerd-stack-crds", release.namespace, data=data)
