"""Which of the calls that proxies have seen an update would cut off."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from linkerd_stack.access.addresses import EVERYWHERE, Addresses
from linkerd_stack.access.change import AccessChange, Outcome
from linkerd_stack.access.endpoints import Endpoint
from linkerd_stack.access.gate import Gate
from linkerd_stack.access.pods import PodGroup
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import OTHER_PORTS, gate_of, refuser
from linkerd_stack.access.traffic import FAILS_UNDER, Flow, PodTraffic, Unreadable, combined, total
from linkerd_stack.render.traits.matching import HEALTH_CHECK, REST, Request, probe_match
from linkerd_stack.render.traits.ports import is_listed, port_range
from linkerd_stack.render.traits.probes import PodProbe
from linkerd_stack.render.traits.routing import plain_name

UNMESHED = "unmeshed"
_PROBES_AT_START = 5
"""A kubelet probes more often while a pod gets ready."""
_WAIT_FOR_POLICY = timedelta(minutes=1)
"""A new proxy has its policy by then, even on a busy node."""


@dataclass(frozen=True)
class Loss:
    caller: str
    target: str
    flow: Flow
    window: timedelta
    why: str
    is_certain: bool = True
    """False where it depends on the caller's address or on the path, which no counter shows."""


@dataclass
class Losses:
    denied: list[Loss] = field(default_factory=list)
    protocols: list[tuple[str, int, str, str]] = field(default_factory=list)
    """A target and its port, the protocol that it would get, and one that it has carried."""
    probes: list[tuple[str, int, str]] = field(default_factory=list)
    """A target, and the port and path of a probe that would be denied."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The targets that admit less than before and whose traffic is not known, and why."""


def losses_of(change: AccessChange) -> Losses:
    """Reads only the proxies whose ports admit less than before."""
    weakened = [each for each in change.reconfigured if _may_lose_its_identity(change, each)]
    candidates = dict.fromkeys([*change.targets, *(change.cluster.meshed_groups() if weakened else ())])
    candidates |= dict.fromkeys(change.cluster.machine_groups if weakened else ())
    narrowed = [each for each in candidates if each.now and each.now.proxy and _narrows(change, each, weakened)]
    losses, traffic = Losses(), change.cluster.traffic(narrowed)
    for group in narrowed:
        answers = [traffic.get(f"{group.next.namespace}/{pod}") for pod in group.pods]
        if group.next.is_machine:
            answers = [Unreadable("the proxies of machines cannot be reached from here")]
        for each in answers:
            if isinstance(each, Unreadable):
                losses.unreadable[group.name] = each.why
        seen = combined(each for each in answers if isinstance(each, PodTraffic))
        losses.denied += [loss for flow in seen.flows for loss in _lost(change, group, flow, seen)]
        losses.protocols += _wrong_protocols(change, group, seen)
    losses.denied = _by_workload(losses.denied)
    losses.probes = sorted({each for group in change.targets for each in _lost_probes(change, group)})
    losses.unreadable |= {each.name: why for each in change.reconfigured if (why := _closes_unseen(change, each))}
    return losses


def _lost_probes(change: AccessChange, group: PodGroup) -> Iterator[tuple[str, int, str]]:
    for was, now in change.versions(group) if group.now else ():
        for port, path, _ in now.probes:
            request = probe_match(path).sample()
            before, after = gate_of(change.before, was, port, request), gate_of(change.after, now, port, request)
            if before.addresses_for(None) and not after.addresses_for(None):
                yield group.name, port, path


def _closes_unseen(change: AccessChange, group: PodGroup) -> str | None:
    """For a port that gets a proxy in front of it, together with a default policy that would deny callers."""
    if not group.now:
        return None
    cluster = change.update.config.cluster_networks
    for port in group.now.service_ports:
        if not gate_of(change.before, group.now, port).bypass:
            continue
        before, after = list(_gates(change, group, port))[-1]
        if not after.server and before.addresses_for(None).covers(cluster) > after.addresses_for(None).covers(cluster):
            return (
                f"no proxy counts its callers yet, and port {port} would get `{after.default}` with no rule. "
                "Add a rule, or restart its pods under the default policy `audit` first"
            )
    return None


def _may_lose_its_identity(change: AccessChange, group: PodGroup) -> bool:
    def as_a_caller(each: Endpoint) -> object:
        proxy = each.proxy
        return proxy and (proxy.identity, proxy.skip_outbound, proxy.shares_user)

    return any(was.proxy and as_a_caller(was) != as_a_caller(now) for was, now in change.versions(group))


def _gates(
    change: AccessChange, group: PodGroup, port: int, request: Request = REST, *, meshed: bool = False
) -> Iterator[tuple[Gate, Gate]]:
    for was, now in change.versions(group):
        yield (
            gate_of(change.before, was, port, request, through_the_mesh=meshed),
            gate_of(change.after, now, port, request, through_the_mesh=meshed),
        )


def _narrows(change: AccessChange, group: PodGroup, weakened: Sequence[PodGroup]) -> bool:
    for port in _ports_that_differ(change, group):
        for request in change.requests(group, port):
            gates = list(_gates(change, group, port, request))
            for before, after in (*gates, *_gates(change, group, port, request, meshed=True)):
                if not after.covers(before) or (after.protocol != before.protocol and after.protocol in FAILS_UNDER):
                    return True
            callers = weakened if any(not after.is_open for _, after in gates) else ()
            if any(_failures(change, caller, group, port, request) for caller in callers):
                return True
    return False


def _failures(change: AccessChange, caller: PodGroup, target: PodGroup, port: int, request: Request) -> list[Outcome]:
    """No counter says which port a caller dials. So each Service counts, or the pod's own port if it skips them all."""
    ways = target.next.service_ports.get(port, ())
    skipped = caller.now.proxy.skip_outbound if caller.now and caller.now.proxy else ""
    if all(is_listed(each, skipped) for each in ways):
        ways = (*ways, port)
    return [each for way in ways for each in change.outcomes(caller, target, port, request, way) if each.is_loss]


def _ports_that_differ(change: AccessChange, group: PodGroup) -> set[int]:
    """One of each kind: any other port behaves as one of these does."""
    ports = {OTHER_PORTS}
    for endpoint in (each for versions in change.versions(group) for each in versions):
        ports |= {*endpoint.ports, *endpoint.service_ports}
        ports |= change.before.served_ports(endpoint) | change.after.served_ports(endpoint)
        if proxy := endpoint.proxy:
            ranges = filter(None, map(port_range, f"{proxy.skip_inbound},{proxy.require_identity}".split(",")))
            ports |= {port for each in ranges for port in (each[0], each[-1])}
    return ports


def _lost(change: AccessChange, target: PodGroup, flow: Flow, seen: PodTraffic) -> Iterator[Loss]:
    """The counters do not show paths. So a loss is certain only if every request that the flow may hold is denied."""
    assert target.now
    if is_only_probes(change.before, target.now, len(target.pods), flow, seen.window):
        return
    requests, is_superseded = _possible_requests(change, target, flow, seen)
    for caller, denials in _denials(change, target, flow, requests):
        is_certain = len(denials) == len(requests) and all(certain for _, certain in denials)
        if denials and (is_certain or not is_superseded):
            yield Loss(caller, target.name, flow, seen.window, denials[-1][0], is_certain)


def _possible_requests(
    change: AccessChange, target: PodGroup, flow: Flow, seen: PodTraffic
) -> tuple[list[Request], bool]:
    """With whether newer counts, by today's routes, say more about this caller."""
    assert target.now
    every, running = change.requests(target, flow.port), target.now
    # The stack names a Server after its routes. If it stays, the update only repairs them, and the counts are by those.
    was, now = (
        gate_of(each, running, flow.port, through_the_mesh=True).server for each in (change.before, change.after)
    )
    counted_by = change.after if now and was == now and plain_name(now.name) != now.name else change.before
    taken = {each: gate_of(counted_by, running, flow.port, each, through_the_mesh=True).route for each in every}
    current = {route.name if route else "" for route in taken.values()}
    if flow.route in current:
        return [each for each, route in taken.items() if (route.name if route else "") == flow.route], False
    # The port had other routes then. Only what it still admits can be lost.
    admitted = [each for each in every if gate_of(change.before, running, flow.port, each).addresses_for(flow.identity)]
    newer = (each for each in seen.flows if (each.port, each.identity) == (flow.port, flow.identity))
    return admitted, any(each.route in current for each in newer)


def _denials(
    change: AccessChange, target: PodGroup, flow: Flow, requests: list[Request]
) -> Iterator[tuple[str, list[tuple[str, bool]]]]:
    """For each caller behind the flow: why each request would be denied, and whether from every address."""
    identity, port = flow.identity, flow.port
    if identity == change.declared.directory.gateway and not change.cluster.linked.may_call:
        return
    account = change.cluster.config.service_account(identity) if identity else None
    abroad = _denials_abroad(change, target, flow, requests) if target.is_exported else []
    yield from abroad
    if account:
        # A caller that no longer exists has no group.
        for caller in change.cluster.groups(account[0], account=account[1]):
            lost = (_failures(change, caller, target, port, request) for request in requests)
            yield caller.name, [(each[-1].after.why, True) for each in lost if each and identity in caller.identities]
        return
    denials = [] if abroad else _denials_from(EVERYWHERE, change, target, flow, requests)
    if denials and not (identity and identity.startswith("spiffe://") and not change.cluster.has_machine(identity)):
        yield identity or UNMESHED, denials


def _denials_abroad(
    change: AccessChange, target: PodGroup, flow: Flow, requests: list[Request]
) -> list[tuple[str, list[tuple[str, bool]]]]:
    """For the pods of linked clusters that have the flow's identity. Those are read only if it could lose."""
    if not flow.identity or not _denials_from(EVERYWHERE, change, target, flow, requests):
        return []
    who = "/".join(change.cluster.config.service_account(flow.identity) or (flow.identity,))
    return [
        (each.described(who), _denials_from(each.addresses, change, target, flow, requests))
        for each in change.cluster.linked.callers(flow.identity)
    ]


def _denials_from(
    addresses: Addresses, change: AccessChange, target: PodGroup, flow: Flow, requests: list[Request]
) -> list[tuple[str, bool]]:
    denials = []
    for request in requests:
        for before, after in _gates(change, target, flow.port, request, meshed=bool(flow.identity)):
            was, now = before.addresses_for(flow.identity) & addresses, after.addresses_for(flow.identity)
            if not now.covers(was):
                how = "admits only some addresses" if was & now else "would not admit it"
                denials.append((f"{refuser(after)} {how}", not was & now))
                break
    return denials


def is_only_probes(policies: Policies, target: Endpoint, pods: int, flow: Flow, window: timedelta) -> bool:
    """Some probes look like any unmeshed caller, and only their number tells them apart.

    Those are gRPC probes, until the port has a route for them, and all that come before a new proxy has its policy.
    """
    if flow.identity or flow.route or flow.connections:
        return False
    probes = [each for each in target.probes if each.port == flow.port]

    def calls(some: Iterable[PodProbe], time: timedelta) -> float:
        return sum(time.total_seconds() / each.seconds + _PROBES_AT_START for each in some) * pods

    expected = calls((each for each in probes if each.path == HEALTH_CHECK), window)
    server = policies.server_for(target, flow.port)
    created = server and policies.servers[server]["metadata"].get("creationTimestamp")
    # Under a Server that is older than the proxy, the default policy counts only what came in its first moments.
    if created and datetime.fromisoformat(created) < datetime.now(UTC) - window:
        expected += min(flow.by_default, calls(probes, _WAIT_FOR_POLICY))
    return flow.requests <= expected


def _wrong_protocols(change: AccessChange, group: PodGroup, seen: PodTraffic) -> Iterator[tuple[str, int, str, str]]:
    for port in sorted({port for port, _ in seen.protocols}):
        for new in {
            after.protocol for before, after in _gates(change, group, port) if after.protocol != before.protocol
        }:
            if carried := seen.clashes(port, new):
                yield group.name, port, new, carried[0]


def _by_workload(losses: list[Loss]) -> list[Loss]:
    """A workload whose pods differ from each other is several groups."""
    alike: dict[tuple[str, int, str], list[Loss]] = defaultdict(list)
    for each in dict.fromkeys(losses):
        alike[each.target, each.flow.port, each.caller].append(each)
    merged = []
    for _, parts in sorted(alike.items()):
        flow, window = total([each.flow for each in parts]), max(each.window for each in parts)
        merged.append(replace(max(parts, key=lambda each: each.is_certain), flow=flow, window=window))
    return merged
