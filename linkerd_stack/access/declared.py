"""Feeds the model from the settings: the mesh as it is once every pod has started under them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from linkerd_stack.access.endpoints import Endpoint, MeshConfig, Proxy
from linkerd_stack.access.gate import Gate
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import OTHER_PORTS, gate_of
from linkerd_stack.render.traits.annotations import ResolvedWorkload, namespace_annotations, resolved_workloads
from linkerd_stack.render.traits.callers import Directory, Grant
from linkerd_stack.render.traits.desired import Desired
from linkerd_stack.render.traits.matching import REST, Request, matches_of, probe_match
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.names import MACHINE, POD
from linkerd_stack.render.traits.policies import policy_objects
from linkerd_stack.render.traits.probes import PodProbe, Probes, declared_probes
from linkerd_stack.render.traits.routing import declared_name
from linkerd_stack.render.traits.rules import rules_of
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.traits import AllowRule
from linkerd_stack.settings.workloads import WorkloadPort

_NOT_INJECTED = "the settings do not inject it"


@dataclass(frozen=True)
class PortAccess:
    target: str
    """A workload or a machine group, as namespace/name."""
    port: int | None
    """None stands for every port that is not declared."""
    gate: Gate
    grants: tuple[Grant, ...] = ()
    """The callers that its rules name."""
    port_name: str | None = field(default=None, compare=False)
    route: str | None = None
    """The route or probe that it is about. None for the whole port, or for what its routes leave."""

    @property
    def open_to_all(self) -> bool:
        return self.gate.is_open

    @property
    def reason(self) -> str:
        """`allow`, `default`, or why no proxy stands in front of it."""
        has_rules = self.gate.server and (self.grants or self.gate.default in ("deny", "audit"))
        return self.gate.bypass or ("allow" if has_rules else "default")

    @property
    def identities(self) -> list[str]:
        return sorted({identity for grant in self.grants for identity in grant.identities})


class DeclaredAccess:
    def __init__(self, settings: MeshSettings, everyone: Sequence[ResolvedWorkload] | None = None) -> None:
        self.settings, self.config = settings, MeshConfig.declared(settings)
        self._everyone = resolved_workloads(settings) if everyone is None else everyone
        self.directory = Directory(settings, self._everyone)
        self._endpoints: dict[str, Endpoint] = {}

    @cached_property
    def policies(self) -> Policies:
        desired = Desired(
            objects=policy_objects(self.settings, self._everyone), probes=Probes.of(self.settings, self._everyone)
        )
        return Policies(desired.completed(), self.config)

    def endpoint(self, name: str) -> Endpoint:
        if name not in self._endpoints:
            self._endpoints[name] = self._endpoint(self.directory.by_name[name])
        return self._endpoints[name]

    def undeclared(self, namespace: str, identity: str = "") -> Endpoint:
        """A meshed pod of that namespace for which the settings have no entry."""
        proxy = Proxy.of(identity, self._inherited(namespace), self.config)
        return Endpoint(f"{namespace}/*", namespace, self.config.cluster_networks, proxy)

    def ports(self, name: str) -> dict[int | None, PortAccess]:
        """For the requests that no route singles out."""
        numbers = [port.port for port in self.directory.by_name[name].member.ports]
        return {port: self.access(name, port) for port in (*numbers, None)}

    def access(self, name: str, port: int | None, request: Request = REST) -> PortAccess:
        each = self.directory.by_name[name]
        gate, own = (
            gate_of(self.policies, self.endpoint(name), port or OTHER_PORTS, request),
            each.member.port(str(port)),
        )
        route = declared_name(gate.route.name) if gate.route else None
        grants = rules_of(each, own, self.directory, route).grants if own and not gate.bypass else ()
        return PortAccess(name, port, gate, grants, own.name if own else None, route)

    def singled_out(self, access: PortAccess) -> list[PortAccess]:
        """The routes and declared probes of a port."""
        name, port = access.target, access.port
        routes = {route: self.access(name, port, request) for request, route in access.gate.requests.items() if route}
        probes = [each.path for each in self.endpoint(name).probes if each.port == port and not access.open_to_all]
        return [
            *routes.values(),
            *(
                replace(self.access(name, port, probe_match(path).sample()), grants=(), route=f"probe {path}")
                for path in probes
            ),
        ]

    def _inherited(self, namespace: str) -> dict[str, str]:
        own = self.settings.namespaces.get(namespace)
        return namespace_annotations(own) if own else {}

    def _endpoint(self, each: ResolvedWorkload) -> Endpoint:
        member = each.member
        annotations = self._inherited(member.namespace) | each.at[MACHINE if member.is_machines else POD]
        config = replace(self.config, skip_inbound="", skip_outbound="") if member.is_machines else self.config
        proxy = Proxy.of(self.directory.identities(member)[0], annotations, config) if each.meshed else None
        service_ports: dict[int, tuple[int, ...]] = defaultdict(tuple)
        for dialled, port in member.service_ports:
            service_ports[port] += (dialled,)
        return Endpoint(
            name=str(member),
            namespace=member.namespace,
            addresses=self.config.cluster_networks,
            proxy=proxy,
            why_no_proxy=_NOT_INJECTED,
            labels=member.selector,
            ports={port.port: port.name for port in member.ports},
            service_ports=dict(service_ports),
            probes=tuple(PodProbe(int(port), str(path)) for port, path in declared_probes(member)),
            is_machine=member.is_machines,
        )


def requests_of(member: TraitTarget, port: WorkloadPort, rule: AllowRule) -> list[Request]:
    """One for each route that a rule names, or one for the rest of the port."""
    routes = member.routes_on(port)
    return (
        [next(matches_of(routes[name])).sample() for name in rule.routes if name in routes] if rule.routes else [REST]
    )


def effective_access(settings: MeshSettings) -> list[PortAccess]:
    declared = DeclaredAccess(settings)
    ports = (access for name in declared.directory.by_name for access in declared.ports(name).values())
    return [each for access in ports for each in (*declared.singled_out(access), access)]
