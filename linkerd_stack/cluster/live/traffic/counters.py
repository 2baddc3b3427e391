"""From a proxy's counters to its callers, and to the protocols of its ports."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from linkerd_stack.access.traffic import Flow, PodTraffic
from linkerd_stack.cluster.live.traffic.proxied_pod import admin_port, tcp_probes
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.routing import is_probe_route

REQUESTS = "inbound_http_authz_allow_total"
CONNECTIONS = "inbound_tcp_authz_allow_total"
DETECTED = "inbound_tcp_detect_http_results_total"
"""Since Linkerd 2.18."""
RESPONSES = "response_total"
BYTES = "tcp_read_bytes_total"

NEEDED: dict[str, dict[str, str]] = {
    REQUESTS: {},
    CONNECTIONS: {},
    DETECTED: {},
    RESPONSES: {"direction": "inbound"},
    BYTES: {"direction": "inbound", "peer": "src", "tls": "no_identity"},
}
"""Each metric, with the labels of the series that matter."""
LABELS = (
    *("target_port", "srv_port", "srv_kind", "tls", "client_id"),
    *("route_kind", "route_name", "result", "grpc_status", "error"),
)
"""The only ones that are looked at."""


class Series(NamedTuple):
    metric: str
    labels: Mapping[str, str]
    value: int

    @property
    def port(self) -> int:
        return int(self.labels.get("target_port") or self.labels.get("srv_port") or 0)

    @property
    def identity(self) -> str | None:
        return self.labels.get("client_id") or None

    @property
    def is_http_probe(self) -> bool:
        return (self.labels.get("route_kind"), self.labels.get("route_name")) == ("default", "probe")

    @property
    def route(self) -> str:
        return "" if self.labels.get("route_kind", "default") == "default" else self.labels.get("route_name", "")

    @property
    def is_plain(self) -> bool:
        """With neither the mesh's TLS nor the caller's own."""
        return self.labels.get("tls") == "no_identity"


def pod_traffic(pod: Object, series: Iterable[Series], window: timedelta) -> PodTraffic:
    left_out = (0, admin_port(pod))
    counted = [each for each in series if each.port not in left_out and (each.value or each.metric == BYTES)]
    probed = set(_ports_with_only_probes(pod, counted))
    requests: Counter[tuple[int, str | None, str]] = Counter()
    connections: Counter[tuple[int, str | None, str]] = Counter()
    by_default: Counter[tuple[int, str | None, str]] = Counter()
    for each in counted:
        if each.metric == REQUESTS and not each.is_http_probe and not is_probe_route(each.route):
            requests[each.port, each.identity, each.route] += each.value
            by_default[each.port, each.identity, each.route] += each.value * (each.labels.get("srv_kind") == "default")
        elif each.metric == CONNECTIONS and not (each.is_plain and each.port in probed):
            connections[each.port, each.identity, each.route] += each.value
    callers = sorted({*requests, *connections}, key=lambda caller: (caller[0], caller[1] or "", caller[2]))
    flows = tuple(Flow(*who[:2], requests[who], connections[who], who[2], by_default[who]) for who in callers)
    return PodTraffic(flows, window, frozenset(_protocols(counted, flows)))


def _ports_with_only_probes(pod: Object, series: list[Series]) -> Iterator[int | None]:
    """Those whose plain connections, other than HTTP, all came from `tcpSocket` probes."""
    for port, probe in tcp_probes(pod):
        plain = [each for each in series if each.port == port and each.is_plain]
        sent = [each.value for each in plain if each.metric == BYTES]
        if sent:
            # A probe sends nothing. Where there is HTTP, the bytes are those of its requests.
            if not any(sent) or any(each.metric == REQUESTS for each in plain):
                yield port
        # The proxy forgets the bytes of an idle port, as after a startup probe.
        elif sum(each.value for each in plain if each.metric == CONNECTIONS) <= probe.get("failureThreshold", 3):
            yield port


def _protocols(series: list[Series], flows: tuple[Flow, ...]) -> Iterator[tuple[int, str]]:
    unmeshed = {flow.port for flow in flows if flow.requests and not flow.identity}
    for each in series:
        if each.is_http_probe or each.labels.get("result") == "http/1":
            yield each.port, "HTTP/1"
        elif each.metric == RESPONSES and not each.labels.get("error"):
            yield each.port, "gRPC" if each.labels.get("grpc_status") else "HTTP"
        # Proxies carry HTTP/1 over HTTP/2, so between them HTTP/2 proves nothing.
        elif each.labels.get("result") == "http/2" and each.port in unmeshed:
            yield each.port, "HTTP/2"
    with_http = {each.port for each in series if each.metric == REQUESTS}
    yield from ((flow.port, "opaque") for flow in flows if flow.port not in with_http)
