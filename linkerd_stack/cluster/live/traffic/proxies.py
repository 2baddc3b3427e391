"""Reads each pod's counters from its own proxy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.client.port_forward import request_in_pod
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.traffic.counters import NEEDED, Series, pod_traffic
from linkerd_stack.cluster.live.traffic.proxied_pod import admin_port, place_of, proxy_start
from linkerd_stack.render.objects import Object

SECONDS = 15
_NO_TRAFFIC = PodTraffic((), timedelta())
_NEEDED_LINE = re.compile(rf"\n((?:{'|'.join(NEEDED)})\{{(?!direction=\"outbound\").*)")
_DESTINATION = re.compile(r'\ntcp_open_total\{direction="outbound",peer="dst",.*target_addr="\[?([^"\]]+)]?:(\d+)"(.*)')
_SERVICE = re.compile(
    r'\ntcp_open_total\{direction="outbound",peer="dst",authority="([^."]+)\.([^."]+)\.svc\.[^":]*:(\d+)'
)


def read_proxies(cluster: ClusterSnapshot, pods: Sequence[Object]) -> dict[str, PodTraffic | Unreadable]:
    def read(pod: Object) -> PodTraffic | Unreadable:
        return cluster.once(("traffic", place_of(pod)), lambda: _read_twice(cluster.client, pod))

    return dict(zip(map(place_of, pods), for_each(read, pods), strict=True))


def series_in(metrics: str) -> Iterator[Series]:
    """The parser is slow, and few of the lines matter."""
    for family in text_string_to_metric_families("\n".join(_NEEDED_LINE.findall(f"\n{metrics}"))):
        for sample in family.samples:
            if NEEDED[sample.name].items() <= sample.labels.items():
                yield Series(sample.name, sample.labels, round(sample.value))


def destinations_in(metrics: str) -> frozenset[tuple[str, int]]:
    found = _DESTINATION.findall(f"\n{metrics}")
    return frozenset((address, int(port)) for address, port, labels in found if 'tls="true"' not in labels)


def services_in(metrics: str) -> frozenset[tuple[str, int]]:
    return frozenset((f"{namespace}/{name}", int(port)) for name, namespace, port in _SERVICE.findall(f"\n{metrics}"))


def _read_twice(client: Client, pod: Object) -> PodTraffic | Unreadable:
    """After a failure the pod is fetched again, since it may have gone. That also renews a token that has expired."""
    try:
        return _read(client, pod)
    except ClusterError as problem:
        failure = Unreadable(str(problem))
    with suppress(ClusterError):
        now = client.get(api_path("v1", "pods", pod["metadata"]["namespace"], pod["metadata"]["name"]))
        # The proxy of a pod that is being deleted stops before the pod's status says so.
        return _read(client, now) if now and "deletionTimestamp" not in now["metadata"] else _NO_TRAFFIC
    return failure


def _read(client: Client, pod: Object) -> PodTraffic:
    if not (start := proxy_start(pod)):
        return _NO_TRAFFIC
    place, port = place_of(pod), admin_port(pod)
    status, body = request_in_pod(client, place, port, "/metrics", seconds=SECONDS)
    if status != 200:
        raise ClusterError(f"the proxy of {place} answered {status} when asked for its metrics")
    with suppress(ValueError):
        # A proxy counts the request for its metrics too, so there is always a series.
        if series := list(series_in(metrics := body.decode())):
            inbound = pod_traffic(pod, series, max(datetime.now(UTC) - start, timedelta()))
            return replace(inbound, destinations=destinations_in(metrics), service_ports=services_in(metrics))
    raise ClusterError(f"what port {port} of {place} sent is not a proxy's metrics")
