"""A cluster's access before and after an update, for pods as they run and as they will be after a restart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Protocol

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import Endpoint, MeshConfig
from linkerd_stack.access.pods import PodGroup, injected_endpoint
from linkerd_stack.access.policies import Policies, is_for_machines, selector_of
from linkerd_stack.access.reach import Answer, gate_of, reach
from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.matching import REST, Request
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings.traits import ExportMode

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.linked_callers import LinkedClusters


@dataclass(frozen=True)
class LinkedCaller:
    """The pods of another cluster that have one identity."""

    cluster: str
    addresses: Addresses
    unreadable: str | None = None
    """Why it is not known whether there are any."""

    def described(self, who: str) -> str:
        return f"{who} of {self.cluster}" + (f" (not checked there: {self.unreadable})" if self.unreadable else "")


@dataclass(frozen=True)
class GatewayMove:
    what: str
    is_certain: bool = True
    """False if it depends on the callers' addresses, which no counter shows."""


@dataclass(frozen=True)
class ExportChange:
    namespace: str
    service: str
    selector: Mapping[str, str]
    before: set[ExportMode]
    after: set[ExportMode]
    move: GatewayMove | None = None
    """Set if the export stays, and only the way to it is lost."""


class ClusterFacts(Protocol):
    """What the model needs of a cluster. Each is read only when asked for."""

    config: MeshConfig

    @property
    def policy_objects(self) -> Sequence[Object]: ...

    @property
    def linked(self) -> "LinkedClusters": ...

    @property
    def machine_groups(self) -> Sequence[PodGroup]:
        """Those of the settings that have a machine in the cluster."""

    def groups(self, namespace: str, labels: Mapping[str, str] | None = None, account: str = "") -> list[PodGroup]:
        """All of the namespace's, or those with these labels, or with this service account."""

    def meshed_groups(self) -> list[PodGroup]:
        """All in each namespace that has a meshed pod."""

    def has_machine(self, identity: str) -> bool: ...

    def traffic(self, groups: Iterable[PodGroup], *, outbound: bool = False) -> Mapping[str, PodTraffic | Unreadable]:
        """Of their pods, by namespace/name. With `outbound`, it has their destinations too."""


@dataclass(frozen=True)
class Update:
    """What an update writes. With nothing, the change is from the cluster to itself."""

    config: MeshConfig
    writes: Sequence[Object] = ()
    removals: Sequence[Object] = ()
    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The new annotations of those that change."""
    templates: Mapping[Reference, Object] = field(default_factory=dict)
    """The new metadata of the pod templates that change."""
    exports: Sequence[ExportChange] = ()


@dataclass(frozen=True)
class Outcome:
    """One request, with each end either as it runs or as it will be after a restart."""

    before: Answer
    after: Answer
    is_lasting: bool
    """Whether both ends are as they will stay."""

    @property
    def is_loss(self) -> bool:
        return self.after.is_worse_than(self.before)


class AccessChange:
    def __init__(self, cluster: ClusterFacts, update: Update, declared: DeclaredAccess) -> None:
        self.cluster, self.update, self.declared = cluster, update, declared
        self._settled: dict[PodGroup, Endpoint] = {}

    @cached_property
    def before(self) -> Policies:
        return Policies(self.cluster.policy_objects, self.cluster.config)

    @cached_property
    def after(self) -> Policies:
        objects = {Reference.to(each): each for each in self.cluster.policy_objects}
        for manifest in self.update.writes:
            # A Server keeps its age.
            objects[Reference.to(manifest)] = objects.get(Reference.to(manifest), manifest) | {"spec": manifest["spec"]}
        for live in self.update.removals:
            objects.pop(Reference.to(live), None)
        return Policies(objects.values(), self.update.config)

    @property
    def changes_the_mesh(self) -> bool:
        return self.update.config != self.cluster.config

    @cached_property
    def changed_servers(self) -> dict[Reference, list[Object]]:
        """Those that select or admit something else, each as it was and as it will be."""
        if not self.update.writes and not self.update.removals:
            return {}
        changed = {}
        for name in self.before.servers.keys() | self.after.servers.keys():
            sides = [side for side in (self.before, self.after) if name in side.servers]
            described = [(side.servers[name]["spec"], side.gate(name)) for side in sides]
            if len(sides) == 1 or described[0] != described[1]:
                changed[name] = [side.servers[name] for side in sides]
        return changed

    @cached_property
    def reconfigured(self) -> list[PodGroup]:
        """The groups whose pods the update restarts, or gives other settings."""
        groups = self.cluster.meshed_groups() if self.changes_the_mesh else []
        for namespace in self.update.namespaces:
            groups += self.cluster.groups(namespace)
        for owner, metadata in self.update.templates.items():
            groups += [
                each for each in self.cluster.groups(owner.namespace, metadata.get("labels")) if each.owner == owner
            ]
        return list(dict.fromkeys(groups))

    @cached_property
    def targets(self) -> list[PodGroup]:
        """The groups whose ports may admit other callers than before."""
        groups = [*self.reconfigured]
        for name, versions in self.changed_servers.items():
            for server in (each for each in versions if not is_for_machines(each)):
                groups += self.cluster.groups(name.namespace, selector_of(server).get("matchLabels"))
        for each in self.cluster.machine_groups:
            was, now = ((end.proxy, end.ports.keys()) for end in (each.next, self.settled(each)))
            if self.changed_servers or self.changes_the_mesh or was != now:
                groups.append(each)
        return list(dict.fromkeys(groups))

    def groups_of(self, member: TraitTarget) -> list[PodGroup]:
        """Those that a declared workload's selector covers."""
        if member.is_machines:
            return [each for each in self.cluster.machine_groups if each.name == str(member)]
        groups = self.cluster.groups(member.namespace, member.selector)
        return groups if member.selector else [each for each in groups if each.name == str(member)]

    def settled(self, group: PodGroup) -> Endpoint:
        """As its pods will be once they have restarted after the update."""
        if group not in self._settled:
            self._settled[group] = self._settle(group)
        return self._settled[group]

    def versions(self, group: PodGroup) -> list[tuple[Endpoint, Endpoint]]:
        """Each way that the group can be after the update, beside the way that it would be without it.

        The last one lasts. Any pod can restart at any time, and those of a changed template restart at once.
        """
        if group.next.is_machine:
            settled = self.settled(group)
            # Until it has its new files, a machine still sends a removed port to its proxy.
            with_old_files = replace(settled, ports={**group.next.ports, **settled.ports})
            return [(group.next, with_old_files), (group.next, settled)]
        if not group.now:
            return [(group.next, self.settled(group))]
        restarts = group.owner in self.update.templates
        return [(group.now, group.now), (group.now if restarts else group.next, self.settled(group))]

    def requests(self, group: PodGroup, port: int) -> list[Request]:
        """One of each kind that the port tells apart, before or after."""
        gates = (
            gate_of(policies, each, port, through_the_mesh=True)
            for versions in self.versions(group)
            for policies, each in zip((self.before, self.after), versions, strict=True)
        )
        return list({request: None for gate in gates for request in gate.requests})

    def outcomes(
        self, caller: PodGroup, target: PodGroup, port: int, request: Request = REST, dialled: int | None = None
    ) -> Iterator[Outcome]:
        callers, targets = self.versions(caller), self.versions(target)
        for source, destination in product(callers, targets):
            before = reach(self.before, source[0], destination[0], port, dialled, request)
            after = reach(self.after, source[1], destination[1], port, dialled, request)
            yield Outcome(before, after, source is callers[-1] and destination is targets[-1])

    def _settle(self, group: PodGroup) -> Endpoint:
        if group.next.is_machine:
            return replace(self.declared.endpoint(group.name), addresses=group.next.addresses)
        if not group.template or not (namespace := group.namespace):
            return group.next
        template, metadata = group.template, self.update.templates.get(group.owner) if group.owner else None
        if not metadata and namespace.name not in self.update.namespaces and not self.changes_the_mesh:
            return group.next
        if namespace.name in self.update.namespaces:
            namespace = replace(namespace, annotations=self.update.namespaces[namespace.name])
        template = template | {"metadata": metadata} if metadata else template
        settled = injected_endpoint(group.name, template, namespace, self.update.config)
        return replace(settled, addresses=group.next.addresses)
