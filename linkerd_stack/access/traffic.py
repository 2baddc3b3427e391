"""What a proxy has counted of its callers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

FAILS_UNDER = {"HTTP/1": ("HTTP/2", "opaque"), "HTTP/2": ("HTTP/1", "opaque"), "gRPC": ("HTTP/1", "HTTP", "opaque")}
"""The traffic that breaks when a Server names each protocol, which the proxy then no longer detects."""
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


@dataclass(frozen=True)
class Flow:
    """One caller that a proxy has admitted to one container port. Probes and scrapes are left out."""

    port: int
    identity: str | None
    """None stands for all callers with no identity together: no counter has a caller's address."""
    requests: int = 0
    connections: int = 0
    """Those that did not carry HTTP."""
    route: str = ""
    """The name of the HTTPRoute that the requests took, if the port had routes then."""
    by_default: int = field(default=0, compare=False)
    """How many of the requests came while the proxy knew of no Server for the port."""


@dataclass(frozen=True)
class PodTraffic:
    flows: tuple[Flow, ...]
    window: timedelta
    """How far back the counts reach."""
    protocols: frozenset[tuple[int, str]] = frozenset()
    """Each port with what it was seen to carry. To judge a declared protocol, use `clashes`.

    Requests are `gRPC`, or else `HTTP`. `HTTP/1` and `HTTP/2` are the version on the wire, which shows only for
    probes and callers with no proxy. `opaque` is a port with connections and no requests.
    """
    destinations: frozenset[tuple[str, int]] = frozenset()
    """Each address and port with no identity that it has lately connected to. Prometheus does not give these."""
    service_ports: frozenset[tuple[str, int]] = frozenset()
    """Each Service, as namespace/name, and port that it has lately connected to. Nor does Prometheus give these."""

    @property
    def services(self) -> set[str]:
        return {service for service, _ in self.service_ports}

    def clashes(self, port: int, declared: str | None) -> list[str]:
        """What the port has carried that would fail if its Server had this `proxyProtocol`."""
        return [seen for seen in FAILS_UNDER.get(declared or "", ()) if (port, seen) in self.protocols]


@dataclass(frozen=True)
class Unreadable:
    why: str
    """With the permission that is missing, if that is the cause."""


def combined(pods: Iterable[PodTraffic]) -> PodTraffic:
    """What several proxies have counted together."""
    every, alike = list(pods), defaultdict[tuple[int, str, str], list[Flow]](list)
    for flow in (flow for each in every for flow in each.flows):
        alike[flow.port, flow.identity or "", flow.route].append(flow)
    flows = tuple(replace(total(alike[key]), route=key[2]) for key in sorted(alike))
    window = max((each.window for each in every), default=timedelta())
    protocols = frozenset(protocol for each in every for protocol in each.protocols)
    return PodTraffic(flows, window, protocols)


def total(flows: Sequence[Flow]) -> Flow:
    """Of one caller on one port, over all routes."""
    requests, connections = sum(each.requests for each in flows), sum(each.connections for each in flows)
    return Flow(flows[0].port, flows[0].identity, requests, connections, "", sum(each.by_default for each in flows))


def volume(flow: Flow, window: timedelta) -> str:
    """Such as "47 requests in 12 minutes"."""
    counts = [
        _counted(count, unit) for count, unit in ((flow.requests, "request"), (flow.connections, "connection")) if count
    ]
    seconds = max(int(window.total_seconds()), 1)
    size, unit = next((size, unit) for size, unit in _UNITS if seconds >= 2 * size or size == 1)
    return f"{' and '.join(counts) or 'calls'} in {_counted(seconds // size, unit)}"


def _counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"
