"""What a guard is, and what it is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from linkerd_stack.checks.changes.objections import Objection
from linkerd_stack.checks.changes.snapshots import MeshSnapshot
from linkerd_stack.settings import MeshSettings

if TYPE_CHECKING:
    from linkerd_stack.access.change import AccessChange
    from linkerd_stack.checks.changes.fleet import ReadyMachine
    from linkerd_stack.cluster.live.federations import Federations
    from linkerd_stack.cluster.live.gateway_api import GatewayApi
    from linkerd_stack.cluster.live.link_use import LinkUse
    from linkerd_stack.cluster.live.linked_meshes import LinkedMeshes
    from linkerd_stack.cluster.live.mesh import LiveMesh
    from linkerd_stack.cluster.live.platform import Platform
    from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
    from linkerd_stack.cluster.live.survey import Survey
    from linkerd_stack.render.links import Offer


@dataclass(frozen=True)
class Change:
    """`diff` compares two stack files, and so sets `earlier`. `preview` and `up` set the later fields instead."""

    settings: MeshSettings
    after: MeshSnapshot
    before: MeshSnapshot | None
    """None where there is no mesh yet."""
    earlier: MeshSettings | None = None
    cluster: "ClusterSnapshot | None" = None
    live: "LiveMesh | None" = None
    survey: "Survey | None" = None
    """The policies and annotations that the update has to write."""
    access: "AccessChange | None" = None
    machines: "Sequence[ReadyMachine]" = ()
    """The stack's own in the cluster, where the update may change them."""
    platform: "Platform | None" = None
    gateway_api: "GatewayApi | None" = None
    linked: "LinkedMeshes | None" = None
    link_use: "LinkUse | None" = None
    federations: "Federations | None" = None
    releases_elsewhere: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By a part's setting: the namespace and name of its Helm release in the cluster, if the settings name another."""
    offers: "Mapping[str, Offer]" = field(default_factory=dict)
    """What this update links with, by cluster. Those of meshes in the same program come too late for the guards."""


@dataclass(frozen=True)
class Guard:
    objections: Callable[[Change], Iterable[Objection]]
    codes: tuple[str, ...]
    """Those of its objections, which `linkerd:acknowledge` accepts."""
    of_workloads: bool = False
    """Whether the Workloads component runs it too when it is used alone."""
    of_machines: bool = False
    """Whether the ExternalWorkloads component runs it, in place of the mesh."""
