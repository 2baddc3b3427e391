"""What the linked clusters show of who may be calling this one. A proxy counts callers by identity alone."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

from linkerd_stack.access.addresses import EVERYWHERE, Addresses
from linkerd_stack.access.change import LinkedCaller
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.pods import addresses_of_pod
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import annotations_at
from linkerd_stack.cluster.live.links import LiveLink, live_links, remote_members
from linkerd_stack.cluster.live.pods import MESHED
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.links import LOCAL_MEMBER
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.exports import mirror_name
from linkerd_stack.settings.traits import ExportMode

T = TypeVar("T")

_UNKNOWN = "another cluster"


class LinkedClusters:
    """One that cannot be read counts as having whatever is asked for."""

    def __init__(self, cluster: ClusterSnapshot, declared: DeclaredAccess) -> None:
        self._cluster, self._declared = cluster, declared
        self._unreadable: dict[str, str] = {}

    @cached_property
    def links(self) -> list[LiveLink]:
        return live_links(self._cluster, self._declared.settings)

    @cached_property
    def may_call(self) -> bool:
        """Whether any cluster may mirror this one. Only the stack's own extension shows all that do."""
        answers = (self._read(link, lambda _: link.calls_back()) for link in self.links)  # noqa: B023
        return not self._declared.settings.multicluster.enabled or any(each is not False for each in answers)

    def callers(self, identity: str) -> list[LinkedCaller]:
        """The pods in other clusters that have this identity. A link made by hand shows only at its calling end."""
        account, found, _ = identity.partition(".serviceaccount.identity.")
        if not found:
            return []
        if not self.links:
            return (
                []
                if self._declared.settings.multicluster.enabled
                else [LinkedCaller(_UNKNOWN, EVERYWHERE, "no link leads there")]
            )
        name, _, namespace = account.rpartition(".")
        directory, is_ours = self._declared.directory, identity.endswith(f".{self._declared.config.identity_suffix}")
        links = [each for each in self.links if not is_ours or identity.endswith(f".{directory.suffix_of(each.name)}")]

        def pods_in(link: LiveLink, remote: ClusterSnapshot) -> list[Object]:
            # Finished pods count too: a CronJob will call again.
            path, fields = api_path("v1", "pods", namespace), f"spec.serviceAccountName={name}"
            return remote.list(path, labelSelector=MESHED, fieldSelector=fields) if link.calls_back() else []

        callers = []
        for link, pods in zip(
            links, for_each(lambda link: self._read(link, partial(pods_in, link)), links), strict=True
        ):
            if pods is None or pods:
                addresses = Addresses.union(map(addresses_of_pod, pods or ())) or EVERYWHERE
                callers.append(LinkedCaller(link.name, addresses, self._unreadable.get(link.name)))
        return callers

    def dependents(self, namespace: str, service: str, mode: ExportMode) -> Iterator[str | None]:
        """The clusters in which calls would fail without this export. None stands for this one."""

        def mirror_in(cluster: ClusterSnapshot, known_as: str | None) -> list[Object]:
            path = api_path("v1", "services", namespace, mirror_name(service, mode, known_as))
            return list(filter(None, [cluster.get(path)]))

        if mode == "federated" and any(not self._has_others(own, None) for own in mirror_in(self._cluster, None)):
            yield None
        if not self.links and not self._declared.settings.multicluster.enabled:
            yield _UNKNOWN
        for link in self.links:
            known_as = link.known_as or self._declared.settings.multicluster.name
            mirrors = self._read(link, partial(mirror_in, known_as=known_as))
            is_named = mode == "federated" or known_as
            if (
                mirrors is None
                or not is_named
                or (mirrors and not (mode == "federated" and self._has_others(mirrors[0], link.name)))
            ):
                yield link.name

    def pods_of(self, link: LiveLink) -> Addresses:
        """Those of its control plane, as a sample. Empty if it cannot be read."""
        path = api_path("v1", "pods", link.control_plane_namespace)
        pods = self._read(link, lambda remote: remote.list(path)) or ()
        return Addresses.union(addresses_of_pod(pod) for pod in pods if not pod["spec"].get("hostNetwork"))

    def _has_others(self, federated: Object, home: str | None) -> bool:
        """Whether a federated Service of the cluster `home` has a member with a ready pod in a linked cluster."""
        notes, namespace = annotations_at(federated), federated["metadata"]["namespace"]
        members = remote_members(federated)
        members += [(notes[LOCAL_MEMBER], home)] if home and LOCAL_MEMBER in notes else []
        by_name = {link.name: link for link in self.links}
        return any(self._serves(by_name[cluster], namespace, name) for name, cluster in members if cluster in by_name)

    def _serves(self, link: LiveLink, namespace: str, service: str) -> bool:
        return bool(self._read(link, lambda remote: remote.has_ready_endpoint(namespace, service)))

    def _read(self, link: LiveLink, read: Callable[[ClusterSnapshot], T]) -> T | None:
        if link.name not in self._unreadable:
            try:
                return read(link.remote())
            except ClusterError as problem:
                self._unreadable[link.name] = str(problem)
        return None
