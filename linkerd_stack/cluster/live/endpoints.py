"""Feeds the model of access from the cluster. It reads only the namespaces, pods and proxies that it is asked for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig, Proxy
from linkerd_stack.access.pods import (
    Namespace,
    PodGroup,
    Services,
    addresses_of_pod,
    injected_endpoint,
    running_endpoint,
)
from linkerd_stack.access.policies import ROUTES, SERVER_AUTHORIZATION
from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.linked_callers import LinkedClusters
from linkerd_stack.cluster.live.pods import MESHED, controller_of, pod_of, unfinished_pods, workload_name
from linkerd_stack.cluster.live.snapshot import UNFINISHED, ClusterSnapshot
from linkerd_stack.render import external_workload as machine
from linkerd_stack.render.machine_groups import PROXY_PORT_NAME
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.kinds import API_VERSIONS, AUTHORIZATION, GROUP, IDENTITIES, NETWORKS, SERVER
from linkerd_stack.render.values import map_at
from linkerd_stack.settings.declared import workload_types
from linkerd_stack.settings.workload_types import PODSPECABLE

_GATEWAY_API = tuple(f"gateway.networking.k8s.io/{version}" for version in ("v1", "v1beta1", "v1alpha2"))
_POLICY_KINDS = [
    *((kind, API_VERSIONS[kind]) for kind in (SERVER, AUTHORIZATION, IDENTITIES, NETWORKS)),
    (SERVER_AUTHORIZATION, (f"{GROUP}/v1beta1",)),
    (ROUTES[0], (f"{GROUP}/v1beta3",)),
    *((kind, _GATEWAY_API) for kind in ROUTES),
]
_NARROW_LISTS = 8
"""After this many lists of some of a namespace's pods, one list of all of them is cheaper."""


def policy_objects(cluster: ClusterSnapshot) -> list[Object]:
    listed = for_each(lambda kind: cluster.objects_in_any_version(*kind), _POLICY_KINDS)
    return [each for objects in listed for each in objects]


class LiveEndpoints:
    """The `ClusterFacts` of the model. `config` is that of the running control plane."""

    def __init__(self, cluster: ClusterSnapshot, declared: DeclaredAccess, config: MeshConfig) -> None:
        self._cluster, self._declared, self.config = cluster, declared, config
        self._namespaces: dict[str, _NamespacePods] = {}
        self.linked = LinkedClusters(cluster, declared)

    @cached_property
    def policy_objects(self) -> list[Object]:
        return policy_objects(self._cluster)

    def groups(self, namespace: str, labels: Mapping[str, str] | None = None, account: str = "") -> list[PodGroup]:
        if namespace not in self._namespaces:
            self._namespaces[namespace] = _NamespacePods(self._cluster, namespace, self._template_paths, self.config)
        return self._namespaces[namespace].groups(labels or {}, account)

    def meshed_groups(self) -> list[PodGroup]:
        return [group for groups in for_each(self.groups, self._meshed_namespaces) for group in groups]

    @cached_property
    def machine_groups(self) -> list[PodGroup]:
        members = (each.member for each in self._declared.directory.by_name.values())
        return list(filter(None, for_each(self._machine_group, [str(each) for each in members if each.is_machines])))

    def has_machine(self, identity: str) -> bool:
        return identity in self._machine_identities

    def traffic(self, groups: Iterable[PodGroup], *, outbound: bool = False) -> Mapping[str, PodTraffic | Unreadable]:
        if not (places := [(each.next.namespace, pod) for each in groups for pod in each.pods]):
            return {}
        from linkerd_stack.cluster.live.traffic import traffic_of

        pods = for_each(lambda place: self._cluster.client.get(api_path("v1", "pods", *place)), places)
        return traffic_of(self._cluster, self._declared.settings, list(filter(None, pods)), outbound=outbound)

    @cached_property
    def _template_paths(self) -> dict[tuple[str, str], tuple[str, ...]]:
        """By the version and kind of each type of workload that lasts."""
        types = workload_types(self._declared.settings).values()
        return {
            (each.definition_ref.api_version, each.definition_ref.kind): each.pod_template
            for each in types
            if each.has(PODSPECABLE) and not each.has_fixed_template
        }

    @cached_property
    def _meshed_namespaces(self) -> list[str]:
        return sorted({pod["metadata"]["namespace"] for pod in unfinished_pods(self._cluster.client, MESHED)})

    @cached_property
    def _machine_identities(self) -> set[str]:
        every = self._cluster.client.list(api_path(machine.API_VERSION, machine.PLURAL))
        return {map_at(each, ("spec", "meshTLS")).get("identity", "") for each in every}

    def _machine_group(self, name: str) -> PodGroup | None:
        """One machine stands for its group."""
        declared = self._declared.endpoint(name)
        path = api_path(machine.API_VERSION, machine.PLURAL, declared.namespace)
        live = next(iter(self._cluster.client.list(path, labelSelector=_selector(declared.labels), limit=1)), None)
        if not live:
            return None
        config = replace(self.config, skip_inbound="", skip_outbound="", skip_subnets="")
        identity = map_at(live, ("spec", "meshTLS")).get("identity", "")
        ports = {
            each["port"]: each.get("name")
            for each in live["spec"].get("ports", ())
            if each.get("protocol", "TCP") == "TCP" and each.get("name") != PROXY_PORT_NAME
        }
        now = replace(declared, ports=ports, proxy=Proxy.of(identity, live["metadata"].get("annotations", {}), config))
        return PodGroup(name, now, now)


class _NamespacePods:
    def __init__(
        self, cluster: ClusterSnapshot, name: str, paths: Mapping[tuple[str, str], tuple[str, ...]], config: MeshConfig
    ) -> None:
        self._cluster, self._config = cluster, config
        self._groups: dict[Any, PodGroup] = {}
        self._answers: dict[Any, list[PodGroup]] = {}
        kinds = [("v1", "Service"), *paths]
        services, *workloads = for_each(lambda kind: cluster.objects(*kind, name), kinds)
        metadata = cluster.namespaces.get(name, {})
        self._namespace = Namespace(
            name, metadata.get("labels", {}), metadata.get("annotations", {}), Services(services)
        )
        self._templates = {
            Reference.to(each): template
            for kind, listed in zip(paths, workloads, strict=True)
            for each in listed
            if "deletionTimestamp" not in each["metadata"] and (template := map_at(each, paths[kind]))
        }

    def groups(self, labels: Mapping[str, str], account: str) -> list[PodGroup]:
        key = frozenset(labels.items()), account
        if key not in self._answers:
            is_narrow = len(self._answers) < _NARROW_LISTS and (frozenset(), "") not in self._answers
            self._answers[key] = (
                self._list(labels, account) if is_narrow or not any(key) else self._search(labels, account)
            )
        return self._answers[key]

    def _list(self, labels: Mapping[str, str], account: str) -> list[PodGroup]:
        """Whole pods are large, so they pass by a page at a time."""
        fields = f"{UNFINISHED},spec.serviceAccountName={account}" if account else UNFINISHED
        path = api_path("v1", "pods", self._namespace.name)
        pods = self._cluster.client.list(path, labelSelector=_selector(labels) or None, fieldSelector=fields)
        running = list(dict.fromkeys(self._group_of(pod) for pod in pods if "deletionTimestamp" not in pod["metadata"]))
        idle = (self._idle_group(owner) for owner in self._matching(labels, account) - {each.owner for each in running})
        return [*running, *sorted(idle, key=lambda each: each.workload)]

    def _matching(self, labels: Mapping[str, str], account: str) -> set[Reference]:
        return {
            owner
            for owner, template in self._templates.items()
            if labels.items() <= map_at(template, ("metadata", "labels")).items()
            and account in ("", map_at(template, ("spec",)).get("serviceAccountName") or "default")
        }

    def _search(self, labels: Mapping[str, str], account: str) -> list[PodGroup]:
        wanted = [*labels.items(), *([account] if account else ())]
        fewest = min((self._index.get(each, []) for each in wanted), key=len)
        return [group for group in fewest if any(set(wanted) <= set(keys) for keys in _keys_of(group))]

    @cached_property
    def _index(self) -> dict[Any, list[PodGroup]]:
        index: dict[Any, list[PodGroup]] = defaultdict(list)
        for group in self.groups({}, ""):
            for key in {key for keys in _keys_of(group) for key in keys}:
                index[key].append(group)
        return index

    def _group_of(self, pod: Object) -> PodGroup:
        metadata = pod["metadata"]
        linkerds = frozenset(item for item in metadata.get("annotations", {}).items() if "linkerd.io/" in item[0])
        key = controller_of(metadata) or metadata["name"], frozenset(metadata.get("labels", {}).items()), linkerds
        if not (group := self._groups.get(key)):
            group = self._groups[key] = self._new_group(pod)
        elif group.now and metadata["name"] not in group.pods and (own := addresses_of_pod(pod)):
            known = [own] if group.now.addresses == self._config.cluster_networks else [own, group.now.addresses]
            addresses = Addresses.union(known)
            group.now, group.next = replace(group.now, addresses=addresses), replace(group.next, addresses=addresses)
        if metadata["name"] not in group.pods:
            group.pods.append(metadata["name"])
        return group

    def _new_group(self, pod: Object) -> PodGroup:
        owner, template = self._template_of(pod["metadata"])
        workload = workload_name(owner.namespace, owner.kind, owner.name) if owner else pod_of(pod["metadata"]).workload
        name = f"{self._namespace.name}/{workload.rpartition('/')[2]}"
        now = coming = running_endpoint(name, pod, self._namespace, self._config)
        if template:
            coming = replace(injected_endpoint(name, template, self._namespace, self._config), addresses=now.addresses)
            now = replace(now, why_no_proxy=coming.why_no_proxy) if not now.proxy and not coming.proxy else now
        return PodGroup(workload, now, coming, [], owner, template, self._namespace)

    def _idle_group(self, owner: Reference) -> PodGroup:
        if owner not in self._groups:
            template, workload = self._templates[owner], workload_name(owner.namespace, owner.kind, owner.name)
            coming = injected_endpoint(owner.place, template, self._namespace, self._config)
            self._groups[owner] = PodGroup(workload, None, coming, [], owner, template, self._namespace)
        return self._groups[owner]

    def _template_of(self, metadata: Object) -> tuple[Reference | None, Object | None]:
        """That of the object which would replace this pod. A Job or a ReplicaSet may stand between the two."""
        if not (controller := controller_of(metadata)):
            return None, None
        owner = Reference(controller.api_version, controller.kind, self._namespace.name, controller.name)
        if owner.kind == "ReplicaSet" and "pod-template-hash" in metadata.get("labels", {}):
            deployment = replace(owner, kind="Deployment", name=owner.name.rpartition("-")[0])
            owner = deployment if deployment in self._templates else owner
        if owner in self._templates:
            return owner, self._templates[owner]
        if owner.kind not in ("Job", "ReplicaSet") or not (between := self._cluster.find(owner)):
            return None, None
        higher = self._template_of(between["metadata"])
        return higher if higher[0] else (owner, between["spec"]["template"])


def _keys_of(group: PodGroup) -> list[list[Any]]:
    """Its labels and service account, as its pods have them and as its template has."""
    return [[*each.labels.items(), each.service_account] for each in (group.now, group.next) if each]


def _selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
