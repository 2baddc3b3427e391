"""Which callers of a federated Service a new member would deny. It takes a share of their requests at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from linkerd_stack.access.endpoints import Endpoint
from linkerd_stack.access.pods import PodGroup, Services
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import gate_of, reach
from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.matching import REST, Request


@dataclass
class Member:
    """One cluster's Service in a federation."""

    service: Object
    pods: Sequence[Endpoint]
    policies: Policies

    def requests(self, dialled: int) -> set[Request]:
        ports = ((pod, port) for pod, ports in self._ports if (port := ports.get(dialled)))
        gates = (gate_of(self.policies, pod, port, through_the_mesh=True) for pod, port in ports)
        return {request for gate in gates for request in gate.requests}

    def denials(self, caller: Endpoint, dialled: int, request: Request) -> Iterator[str | None]:
        """For each kind of pod: why the request fails there, or None."""
        for pod, ports in self._ports:
            # For a port that the Service lacks, Linkerd tries the same number on the pods.
            port = ports.get(dialled, dialled if dialled in pod.ports else None)
            if port is None:
                yield f"there is no port {dialled}"
            else:
                answer = reach(self.policies, caller, pod, port, dialled, request)
                yield None if answer.allowed else answer.why

    @cached_property
    def _ports(self) -> list[tuple[Endpoint, dict[int, int]]]:
        """Each pod with its own port for each of the Service's."""
        services = Services([self.service])
        return [
            (pod, {way: port for port, ways in services.ports_of(pod.labels, pod.ports).items() for way in ways})
            for pod in self.pods
        ]


@dataclass(frozen=True)
class Denial:
    port: int
    why: str
    is_certain: bool
    """False if it depends on the path, which no counter shows, or if the new member could not be read."""


@dataclass
class Join:
    """A member comes to the federated Service of one cluster."""

    subject: str
    """Names the new member."""
    federated: Object
    home: str | None
    """The cluster that has this federated Service and its callers. None stands for this one."""
    new: Member | Unreadable
    present: Sequence[Member] | None
    """None if one of them could not be read."""

    @property
    def place(self) -> str:
        return "{namespace}/{name}".format(**self.federated["metadata"])

    def denials(self, caller: Endpoint) -> Iterator[Denial]:
        """Only of requests that get through today."""
        for port in (each["port"] for each in self.federated["spec"].get("ports", ())):
            members = [each for each in (self.new, *(self.present or ())) if isinstance(each, Member)]
            requests = {REST}.union(*(each.requests(port) for each in members))
            served = [each for each in requests if self._is_served(caller, port, each)]
            if isinstance(self.new, Unreadable):
                yield from [Denial(port, f"the rules are not known: {self.new.why}", False)] if served else ()
                continue
            whys = [next(filter(None, self.new.denials(caller, port, each)), None) for each in served]
            if any(whys):
                yield Denial(port, min(filter(None, whys)), all(whys))

    def _is_served(self, caller: Endpoint, port: int, request: Request) -> bool:
        return self.present is None or any(None in each.denials(caller, port, request) for each in self.present)


@dataclass(frozen=True)
class Turnaway:
    subject: str
    text: str
    is_certain: bool


def at_risk(join: Join, groups: Sequence[PodGroup]) -> dict[PodGroup, list[Denial]]:
    """The meshed callers that would lose requests if they called."""
    found = {each: list(join.denials(each.now)) for each in groups if each.now and each.now.proxy}
    return {group: denials for group, denials in found.items() if denials}


def turned_away(
    join: Join, caller: PodGroup, denials: Sequence[Denial], counts: Sequence[PodTraffic | Unreadable]
) -> Iterator[Turnaway]:
    """`counts` are those of the caller's own proxies."""
    who = f"{caller.name} of {join.home}" if join.home else caller.name
    called = {call for each in counts if isinstance(each, PodTraffic) for call in each.service_ports}
    unreadable = next((each.why for each in counts if isinstance(each, Unreadable)), None)
    for each in denials:
        text = f"{who} -> {join.place} port {each.port}. At {join.subject}, {each.why}"
        if (join.place, each.port) in called:
            yield Turnaway(join.subject, text, each.is_certain)
        elif unreadable:
            yield Turnaway(join.subject, f"{text} (its calls are not known: {unreadable})", False)
