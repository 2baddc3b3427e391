"""Whether a link works, from the metrics of the controllers that use it."""

import re
from dataclasses import dataclass

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import ApiError
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import is_ready
from linkerd_stack.cluster.live.pods import unfinished_pods
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.traffic.proxied_pod import place_of
from linkerd_stack.render.links import CLUSTER_LABEL
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.render.parts.multicluster import CONTROLLER_ADMIN_PORT

_DESTINATION_ADMIN_PORT = 9996
_SECONDS = 15


@dataclass(frozen=True)
class ControllerState:
    has_connected: bool
    """Since it started. It keeps what it has read, even if it loses the other cluster later."""
    gateway_answers: bool | None
    """None until one probe has passed, or three have failed."""


def controller_state(cluster: ClusterSnapshot, namespace: str, name: str) -> ControllerState:
    """Of the pod that leads. The others do nothing."""
    pods = _metrics(cluster, namespace, f"{CLUSTER_LABEL}={name}", CONTROLLER_ADMIN_PORT)
    alive = re.compile(rf'^gateway_alive\{{target_cluster_name="{name}"\}} 1$', re.MULTILINE)
    answers = any(map(alive.search, pods)) if any("\ngateway_probes{" in each for each in pods) else None
    return ControllerState(any(_has_read(each, name) for each in pods), answers)


def destination_has_connected(cluster: ClusterSnapshot, namespace: str, name: str) -> bool:
    """Each pod tries only once, when it starts or the Secret is created."""
    pods = _metrics(cluster, namespace, f"{COMPONENT_LABEL}=destination", _DESTINATION_ADMIN_PORT)
    return bool(pods) and all(_has_read(each, name) for each in pods)


def refuses_the_token(remote: ClusterSnapshot) -> bool:
    """Raises ClusterError if the cluster gives no answer."""
    try:
        remote.client.request("GET", api_path("v1", "services", "default"), limit=1)
    except ApiError as problem:
        if problem.code not in (401, 403):
            raise
        return True
    return False


def _has_read(metrics: str, name: str) -> bool:
    """Every cluster has at least one Service."""
    return bool(re.search(rf'^service_cache_size\{{cluster="{name}"\}} [1-9]', metrics, re.MULTILINE))


def _metrics(cluster: ClusterSnapshot, namespace: str, selector: str, port: int) -> list[str]:
    from linkerd_stack.cluster.client.port_forward import request_in_pod

    found = []
    for pod in unfinished_pods(cluster, selector, namespace, whole=True):
        if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]:
            status, body = request_in_pod(cluster.client, place_of(pod), port, "/metrics", seconds=_SECONDS)
            if status != 200:
                raise ClusterError(f"{place_of(pod)} answered {status} when asked for its metrics")
            found.append(body.decode(errors="replace"))
    return found
