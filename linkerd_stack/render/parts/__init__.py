"""The parts that the stack installs. Code that looks at all of them reads PARTS."""

from linkerd_stack.render.parts.cert_manager import CertManagerPart
from linkerd_stack.render.parts.cni import CniPart
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.parts.crds import CrdsPart
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.render.parts.part import Bundles, Part
from linkerd_stack.render.parts.viz import VizPart
from linkerd_stack.render.release import Release
from linkerd_stack.settings import MeshSettings

PARTS: tuple[type[Part], ...] = (CertManagerPart, CrdsPart, CniPart, ControlPlanePart, VizPart, MulticlusterPart)
"""In install order."""
ADOPTED_PARTS = {part.chart: part for part in PARTS if part.is_linkerd and part.is_adopted}


def enabled_parts(settings: MeshSettings, bundles: Bundles | None = None) -> list[Part]:
    parts = (part(settings, bundles or {}) for part in PARTS)
    return [part for part in parts if settings.enabled and part.enabled]


def releases(settings: MeshSettings, bundles: Bundles | None = None) -> list[Release]:
    return [part.release for part in enabled_parts(settings, bundles)]
