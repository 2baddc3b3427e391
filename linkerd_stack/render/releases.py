"""Every release of a mesh, for code that looks at them all."""

from collections.abc import Mapping
from typing import Any

from linkerd_stack.render.cert_manager import cert_manager_release
from linkerd_stack.render.cni import cni_release
from linkerd_stack.render.control_plane import control_plane_release
from linkerd_stack.render.crds import crds_release
from linkerd_stack.render.release import Release
from linkerd_stack.render.viz import viz_release
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import AuthorityName


def releases(settings: MeshSettings, bundles: Mapping[AuthorityName, Any] | None = None) -> list[Release]:
    """In the order that they are installed. Without `bundles`, the values that hold one are left out."""
    bundles = bundles or {}
    wanted = [
        (settings.cert_manager.install, cert_manager_release(settings)),
        (settings.crds.install, crds_release(settings)),
        (settings.cni.enabled, cni_release(settings)),
        (True, control_plane_release(settings, bundles.get("identity"), bundles.get("webhook"))),
        (settings.viz.enabled, viz_release(settings, bundles.get("viz"))),
    ]
    return [release for enabled, release in wanted if enabled and settings.enabled]
