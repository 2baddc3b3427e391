"""The cluster as one run sees it, with the facts about it that need no mesh."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from linkerd_stack.cluster.client.cache import CachedReads
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.paths import api_path, crd_path
from linkerd_stack.cluster.live.fields import is_ready
from linkerd_stack.render.external_workload import API_VERSION, KIND
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.versions import CRDS_CHART

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""A field selector for pods."""


class ClusterSnapshot(CachedReads):
    """Fetches each thing at most once, and only when asked. To see a change, make a new one."""

    @property
    def kubernetes_version(self) -> tuple[int, int]:
        # Vendors add to it: v1.31.4-eks-2d5f260.
        if not (match := re.search(r"(\d+)\.(\d+)", (self.get("/version") or {}).get("gitVersion", ""))):
            raise ClusterError("the API server does not give its version")
        return int(match[1]), int(match[2])

    @property
    def nodes(self) -> list[Object]:
        return self.list(api_path("v1", "nodes"))

    @property
    def address_ranges(self) -> Iterator[str]:
        """Those that the API shows. Some CNIs give nodes no range, and before Kubernetes 1.33 Services' is hidden."""
        for node in self.nodes:
            yield from node.get("spec", {}).get("podCIDRs", [])
        for service_range in self.list(api_path("networking.k8s.io/v1", "servicecidrs")):
            yield from service_range["spec"]["cidrs"]
        api_service = self.get(api_path("v1", "services", "default", "kubernetes")) or {}
        yield from api_service.get("spec", {}).get("clusterIPs", [])

    @cached_property
    def namespaces(self) -> dict[str, Object]:
        """Their metadata, by name."""
        return {
            each["metadata"]["name"]: each["metadata"] for each in self.list(api_path("v1", "namespaces"), whole=False)
        }

    def config_map(self, namespace: str, name: str) -> dict[str, str]:
        return dict((self.get(api_path("v1", "configmaps", namespace, name)) or {}).get("data", {}))

    def crd(self, name: str) -> Object | None:
        """Its metadata."""
        return self.metadata(crd_path(name))

    @property
    def crds_version(self) -> str | None:
        """Of the chart that installed Linkerd's CRDs."""
        chart = (self.crd("servers.policy.linkerd.io") or {}).get("labels", {}).get("helm.sh/chart", "")
        return str(chart).removeprefix(f"{CRDS_CHART}-") or None

    def selected(self, namespace: str, labels: Mapping[str, str], *, machines: bool = False) -> Iterator[Object]:
        """The metadata of the running pods, or of the machines, that have these labels."""
        if machines:
            every = self.objects(API_VERSION, KIND, namespace, whole=False)
        else:
            every = self.objects("v1", "Pod", namespace, whole=False, fieldSelector=UNFINISHED)
        for metadata in (each["metadata"] for each in every):
            if "deletionTimestamp" not in metadata and labels.items() <= metadata.get("labels", {}).items():
                yield metadata

    def has_ready_endpoint(self, namespace: str, service: str) -> bool:
        path = api_path("discovery.k8s.io/v1", "endpointslices", namespace)
        slices = self.list(path, labelSelector=f"kubernetes.io/service-name={service}")
        return any(each["conditions"].get("ready") for part in slices for each in part.get("endpoints") or ())

    @cached_property
    def machines(self) -> dict[str, bool]:
        """Whether each ExternalWorkload is ready, by namespace/name, whoever made it."""
        path = self._served("workload.linkerd.io", "externalworkloads")
        # A page at a time: there may be 20,000.
        every = self.client.list(path) if path else ()
        return {Reference.to(each).place: is_ready(each) for each in every}

    @property
    def multicluster_namespaces(self) -> list[str]:
        extensions = self.list(api_path("v1", "namespaces"), labelSelector="linkerd.io/extension=multicluster")
        return [each["metadata"]["name"] for each in extensions]

    def _served(self, group: str, plural: str) -> str | None:
        found = self.get(f"/apis/{group}")
        return api_path(found["preferredVersion"]["groupVersion"], plural) if found else None
