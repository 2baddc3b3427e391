"""The meshes of linked clusters, as far as a link's token shows them. It can read no Secret there."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from linkerd_stack.checks.changes.snapshots import Anchor
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.live.links import LiveLink, live_links
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.links import Offer
from linkerd_stack.settings import MeshSettings

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.mesh import LiveMesh

T = TypeVar("T")


@dataclass
class Answers(Generic[T]):
    """By cluster."""

    given: dict[str, T] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Why there is none."""


class LinkedMeshes:
    """Contacts no cluster until it is asked something."""

    def __init__(
        self, cluster: ClusterSnapshot, settings: MeshSettings, read: Callable[[LiveLink], "LiveMesh"]
    ) -> None:
        self._cluster, self._settings, self._read = cluster, settings, read
        self._meshes: dict[str, LiveMesh | ClusterError] = {}

    @cached_property
    def links(self) -> list[LiveLink]:
        return live_links(self._cluster, self._settings)

    def with_offers(self, offers: Mapping[str, Offer]) -> list[LiveLink]:
        return live_links(self._cluster, self._settings, offers)

    def ask(self, question: Callable[["LiveMesh"], T], links: Iterable[LiveLink] | None = None) -> Answers[T]:
        """All at the same time."""
        answers = Answers[T]()

        def ask_one(link: LiveLink) -> None:
            try:
                answers.given[link.name] = question(self.mesh_of(link))
            except ClusterError as problem:
                answers.missing[link.name] = str(problem)

        for_each(ask_one, self.links if links is None else links)
        return Answers(dict(sorted(answers.given.items())), dict(sorted(answers.missing.items())))

    def signing_with(self, anchors: Collection[Anchor], besides: str | None = None) -> str | None:
        """A linked cluster that is seen to sign with one of these."""
        ids, others = {anchor.id for anchor in anchors}, [link for link in self.links if link.name != besides]
        signing = self.ask(lambda mesh: bool(ids & mesh.anchors and ids & mesh.signing), others)
        return next((name for name, signs in signing.given.items() if signs), None)

    def mesh_of(self, link: LiveLink) -> "LiveMesh":
        """Raises ClusterError."""
        if link.name not in self._meshes:
            try:
                self._meshes[link.name] = self._read(link)
            except ClusterError as problem:
                self._meshes[link.name] = problem
        if isinstance(found := self._meshes[link.name], ClusterError):
            raise found
        return found
