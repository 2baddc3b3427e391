"""Pods as the model sees them: as they run, and as the injector would make them from their template."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.access.endpoints import Endpoint, MeshConfig, Proxy
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.exports import DIRECT, modes_in
from linkerd_stack.render.traits.names import INJECT, PROXY
from linkerd_stack.render.traits.probes import application_containers, probes_in
from linkerd_stack.settings.selector import selects

_INJECTING = ("enabled", "ingress")
_SKIP_FLAGS = {
    "--inbound-ports-to-ignore": "skip_inbound",
    "--outbound-ports-to-ignore": "skip_outbound",
    "--subnets-to-ignore": "skip_subnets",
}


class Services:
    """Those of one namespace. Each is filed under one of its labels, so that a pod need not try them all."""

    def __init__(self, services: Iterable[Object] = ()) -> None:
        self._by_label: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._exported: list[Object] = []
        for service in (each for each in services if each["spec"].get("selector")):
            spec = service["spec"]
            if DIRECT & modes_in(service.get("metadata", {}).get("labels") or {}, ""):
                self._exported.append(spec["selector"])
            self._by_label[min(spec["selector"].items(), key=lambda label: len(self._by_label[label]))].append(spec)

    def exports(self, labels: Mapping[str, str]) -> bool:
        """Whether pods of other clusters can call a pod directly."""
        return any(selector.items() <= labels.items() for selector in self._exported)

    def ports_of(self, labels: Mapping[str, str], ports: Mapping[int, str | None]) -> dict[int, tuple[int, ...]]:
        """For each port of a pod, the ports that callers dial to reach it."""
        numbers = {name: port for port, name in ports.items()}
        found: dict[int, tuple[int, ...]] = defaultdict(tuple)
        for spec in (spec for label in labels.items() for spec in self._by_label.get(label, ())):
            for each in spec.get("ports", ()) if spec["selector"].items() <= labels.items() else ():
                target = each.get("targetPort") or each["port"]
                port = target if isinstance(target, int) else numbers.get(target)
                if port and each.get("protocol", "TCP") == "TCP":
                    # A headless Service gives out the pods' own addresses.
                    found[port] += (port if spec.get("clusterIP") == "None" else each["port"],)
        return dict(found)


@dataclass(frozen=True)
class Namespace:
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    services: Services


@dataclass(eq=False)
class PodGroup:
    """Pods of one workload that behave alike. A workload with no pod, or a group of machines, is one too."""

    workload: str
    """Such as `shop/deployment/web`."""
    now: Endpoint | None
    """None if no pod runs."""
    next: Endpoint
    """As a pod would be if it started now. For a pod that nothing would replace, the same as `now`."""
    pods: list[str] = field(default_factory=list)
    owner: Reference | None = None
    """The object that has its `template`."""
    template: Object | None = None
    namespace: Namespace | None = None

    @property
    def name(self) -> str:
        return self.next.name

    @property
    def is_exported(self) -> bool:
        return bool(self.now and self.namespace and self.namespace.services.exports(self.now.labels))

    @property
    def identities(self) -> set[str]:
        return {each.proxy.identity for each in (self.now, self.next) if each and each.proxy}


def running_endpoint(name: str, pod: Object, namespace: Namespace, config: MeshConfig) -> Endpoint:
    spec = pod["spec"]
    containers = {each["name"]: each for each in [*spec.get("initContainers", ()), *spec.get("containers", ())]}
    if PROXY not in containers:
        return _endpoint(name, pod, namespace, config, None, "its pods started without one")
    # The mesh's values may have changed since the pod started. Without the CNI, the pod shows its own.
    arguments = containers.get("linkerd-init", {}).get("args", [])
    started = {_SKIP_FLAGS[flag]: ports for flag, ports in pairwise(arguments) if flag in _SKIP_FLAGS}
    if "skip_inbound" in started:
        # The first two are the proxy's own ports, where policy still applies.
        started["skip_inbound"] = ",".join(started["skip_inbound"].split(",")[2:])
    user = (containers[PROXY].get("securityContext") or {}).get("runAsUser", config.proxy_uid)
    config = replace(config, proxy_uid=str(user), **started)
    return _endpoint(name, pod, namespace, config, pod["metadata"].get("annotations", {}))


def injected_endpoint(name: str, template: Object, namespace: Namespace, config: MeshConfig) -> Endpoint:
    """A pod that starts from this template."""
    spec, own = template.get("spec", {}), template.get("metadata", {}).get("annotations") or {}
    inherited = namespace.annotations
    if any(each["name"] == PROXY for each in [*spec.get("initContainers", ()), *spec.get("containers", ())]):
        return running_endpoint(name, {"metadata": {}, **template}, namespace, config)
    why_not = _why_not_injected(spec, own.get(INJECT), inherited.get(INJECT), namespace, config)
    return _endpoint(name, template, namespace, config, None if why_not else {**inherited, **own}, why_not)


def _why_not_injected(
    spec: Object, own: str | None, inherited: str | None, namespace: Namespace, config: MeshConfig
) -> str:
    if spec.get("hostNetwork"):
        return "it uses the node's network (hostNetwork)"
    if not selects(config.injected_namespaces, namespace.labels):
        return f"Linkerd never injects pods in {namespace.name}"
    for value in filter(None, (inherited, own)):
        if value not in (*_INJECTING, "disabled"):
            return f"Linkerd does not know the value `{value}` of {INJECT}"
    if own == "disabled":
        return f"its pod template has {INJECT}: disabled"
    return "" if own or inherited in _INJECTING else "neither its pod template nor its namespace asks for one"


def _endpoint(
    name: str,
    pod: Object,
    namespace: Namespace,
    config: MeshConfig,
    annotations: Mapping[str, str] | None,
    why_no_proxy: str = "",
) -> Endpoint:
    """`annotations` are those that its proxy starts with, or None if it has no proxy."""
    spec, labels = pod.get("spec", {}), pod.get("metadata", {}).get("labels") or {}
    account = spec.get("serviceAccountName") or "default"
    identity = config.identity(namespace.name, account)
    ports = {
        each["containerPort"]: each.get("name")
        for container in application_containers(spec)
        for each in container.get("ports") or ()
        if each.get("protocol", "TCP") == "TCP"
    }
    return Endpoint(
        name=name,
        namespace=namespace.name,
        addresses=addresses_of_pod(pod) or config.cluster_networks,
        proxy=None if annotations is None else Proxy.of(identity, annotations, config, spec),
        why_no_proxy=why_no_proxy,
        labels=labels,
        ports=ports,
        service_ports=namespace.services.ports_of(labels, ports),
        probes=tuple(probes_in(spec)),
        service_account=account,
    )


def addresses_of_pod(pod: Object) -> Addresses:
    return Addresses.of([pod.get("status", {}).get("podIP", "")])
