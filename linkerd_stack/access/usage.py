"""Who can reach each port of the running pods, beside who really calls it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from linkerd_stack.access.addresses import EVERYWHERE
from linkerd_stack.access.change import AccessChange
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.access.gate import ANY_MESHED_POD, Authorization, Gate, patterns_for
from linkerd_stack.access.losses import UNMESHED
from linkerd_stack.access.pods import PodGroup
from linkerd_stack.access.reach import gate_of
from linkerd_stack.access.traffic import Flow, PodTraffic, Unreadable, combined, total
from linkerd_stack.render.traits.matching import probe_match
from linkerd_stack.render.traits.routing import declared_name

_PROBE = "probe "


@dataclass(frozen=True)
class Permission:
    callers: str
    source: str
    is_used: bool | None
    """None if the traffic is not known."""
    is_audit: bool


@dataclass(frozen=True)
class Call:
    caller: str
    flow: Flow
    is_allowed: bool
    """Whether the port still admits it. Under `audit`: whether it would without."""


@dataclass(frozen=True)
class PortUsage:
    target: str
    port: int
    route: str | None
    """None for the whole port, or for what its routes leave."""
    is_open: bool
    permissions: list[Permission]
    calls: list[Call]
    window: timedelta
    unknown: str | None
    """Why its traffic is not known."""


def port_usage(change: AccessChange, groups: list[PodGroup]) -> list[PortUsage]:
    traffic = change.cluster.traffic(each for each in groups if each.now and each.now.proxy)
    alike: dict[tuple[str, int, str | None, Gate], list[PodTraffic | Unreadable]] = defaultdict(list)
    for group in groups:
        if not group.now:
            continue
        answers = [traffic[place] for pod in group.pods if (place := f"{group.now.namespace}/{pod}") in traffic]
        if group.now.is_machine:
            answers = [Unreadable("it runs outside the cluster")]
        seen = {flow.port for each in answers if isinstance(each, PodTraffic) for flow in each.flows}
        for port in {*group.now.ports, *group.now.service_ports, *seen}:
            rest = gate_of(change.before, group.now, port)
            requests = {name: request for request, name in rest.requests.items()}
            probes = (each.path for each in group.now.probes if each.port == port and not rest.is_open)
            requests |= {f"{_PROBE}{path}": probe_match(path).sample() for path in probes}
            for name, request in requests.items():
                gate = gate_of(change.before, group.now, port, request)
                why_not = gate.bypass or ("probes are not counted" if name and name.startswith(_PROBE) else None)
                alike[group.name, port, name, gate] += [Unreadable(why_not)] if why_not else answers
    rows = [_usage(*key, answers, change.cluster.config) for key, answers in alike.items()]
    return sorted(rows, key=lambda row: (row.target, row.port))


def _usage(
    target: str, port: int, route: str | None, gate: Gate, answers: list[PodTraffic | Unreadable], config: MeshConfig
) -> PortUsage:
    seen = combined(each for each in answers if isinstance(each, PodTraffic))
    unknown = next((each.why for each in answers if isinstance(each, Unreadable)), None)
    by_caller: dict[str | None, list[Flow]] = defaultdict(list)
    for flow in seen.flows:
        # What came before the port had routes counts with the rest.
        if flow.port == port and (declared_name(flow.route) or None) == route:
            by_caller[flow.identity].append(flow)
    flows = list(map(total, by_caller.values()))
    used = {pattern for flow in flows for pattern in (None, *patterns_for(flow.identity))}
    permissions = [
        Permission(
            name, gate.bypass or str(each), pattern in used or (None if unknown else False), each.source == "audit"
        )
        for each in gate.authorizations
        for pattern, name in _callers(each, config)
    ]
    rules = [each for each in gate.authorizations if not gate.server or each.source != "audit"]
    calls = [
        Call(_name(flow.identity, config), flow, any(each.accepts(flow.identity) for each in rules)) for flow in flows
    ]
    return PortUsage(target, port, route, gate.is_open, permissions, calls, seen.window, unknown)


def _callers(authorization: Authorization, config: MeshConfig) -> Iterator[tuple[str | None, str]]:
    networks = authorization.networks
    where = "the cluster's networks" if networks == config.cluster_networks else " ".join(networks.networks())
    limits = "" if networks == EVERYWHERE else f" in {where}"
    if authorization.identities is None:
        yield None, f"anyone{limits}"
    for pattern in sorted(authorization.identities or ()):
        yield pattern, _name(pattern, config) + limits


def _name(identity: str | None, config: MeshConfig) -> str:
    """A pod goes by its namespace and service account."""
    if identity in (None, ANY_MESHED_POD):
        return "any meshed pod" if identity else UNMESHED
    return "/".join(config.service_account(identity or "") or (identity or "",))
