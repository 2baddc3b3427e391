"""The objects that `discover` reads, and the traffic of their pods."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.live.endpoints import LiveEndpoints
from linkerd_stack.cluster.live.pods import MESHED, unfinished_pods
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.traffic import traffic_of
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.kinds import API_VERSIONS, RATE_LIMIT
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import workload_types
from linkerd_stack.settings.selector import selects
from linkerd_stack.settings.workload_types import PODSPECABLE

_OF_A_POD = ("name", "namespace", "labels", "annotations", "ownerReferences", "creationTimestamp")
_PODS_AT_A_TIME = 100


def application_namespaces(cluster: ClusterSnapshot, config: MeshConfig) -> list[str]:
    """Not those of Kubernetes, of Linkerd or of its extensions."""
    return [
        name
        for name, metadata in cluster.namespaces.items()
        for labels in [metadata.get("labels", {})]
        if selects(config.injected_namespaces, labels)
        and not name.startswith("kube-")
        and not labels.keys() & {"linkerd.io/extension", "linkerd.io/is-control-plane"}
    ]


def application_objects(
    cluster: ClusterSnapshot, settings: MeshSettings, config: MeshConfig, namespaces: Collection[str]
) -> list[Object]:
    """Of pods, only the metadata. With no namespaces, those of all. Policies always come from all."""
    types = (each.definition_ref for each in workload_types(settings).values() if each.has(PODSPECABLE))
    kinds = {("v1", "Pod"), ("v1", "Service"), *((each.api_version, each.kind) for each in types)}

    def read(what: tuple[str, str, str | None]) -> list[Object]:
        return list(_pods(cluster, what[2])) if what[1] == "Pod" else cluster.objects(*what)

    homes: Collection[str | None] = namespaces or [None]
    lists = for_each(read, [(*kind, home) for kind in sorted(kinds) for home in homes])
    policies = [
        *LiveEndpoints(cluster, DeclaredAccess(settings), config).policy_objects,
        *cluster.objects_in_any_version(RATE_LIMIT, API_VERSIONS[RATE_LIMIT]),
    ]
    return [
        *({"apiVersion": "v1", "kind": "Namespace", "metadata": each} for each in cluster.namespaces.values()),
        *(each for listed in lists for each in listed if not _is_over(each)),
        *{Reference.to(each): each for each in policies}.values(),
    ]


def application_traffic(
    cluster: ClusterSnapshot, settings: MeshSettings, namespaces: Iterable[str], progress: Callable[[int], None]
) -> dict[str, PodTraffic | Unreadable]:
    """`progress` gets the number of pods read so far. Whole pods are large, so they pass by a few at a time."""
    found: dict[str, PodTraffic | Unreadable] = {}
    lists = (unfinished_pods(cluster.client, MESHED, namespace, whole=True) for namespace in namespaces)
    pods = chain.from_iterable(lists)
    # Prometheus must be asked for all the pods of a workload at once.
    batches = map(list, lists) if settings.metrics.prometheus else iter(lambda: list(islice(pods, _PODS_AT_A_TIME)), [])
    for some in batches:
        found |= traffic_of(cluster, settings, some)
        progress(len(found))
    return found


def _pods(cluster: ClusterSnapshot, namespace: str | None) -> Iterator[Object]:
    for metadata in (each["metadata"] for each in unfinished_pods(cluster.client, None, namespace)):
        if "deletionTimestamp" not in metadata:
            kept = {key: metadata[key] for key in _OF_A_POD if key in metadata}
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": kept}


def _is_over(manifest: Object) -> bool:
    conditions = manifest.get("status", {}).get("conditions", ()) if manifest["kind"] == "Job" else ()
    has_ended = any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)
    return has_ended or "deletionTimestamp" in manifest["metadata"]
