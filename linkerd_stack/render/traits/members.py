"""Workloads and machine groups in one shape, so that a trait is written once for both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from linkerd_stack.render import machine_groups
from linkerd_stack.render.traits.names import MACHINE, POD, SERVICE
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import all_workloads, workload_types
from linkerd_stack.settings.machines import MachineGroup
from linkerd_stack.settings.routes import Probe, Route
from linkerd_stack.settings.trait_definitions import Place
from linkerd_stack.settings.traits import AllowRule, ExportMode, Traits
from linkerd_stack.settings.workload_types import BUILT_IN_TYPES, EXPOSED, EXTERNAL, PODSPECABLE, WorkloadType
from linkerd_stack.settings.workloads import Workload, WorkloadPort


@dataclass(frozen=True, eq=False)
class TraitTarget:
    path: str
    """Its setting, such as `workloads[3]`."""
    declared: Workload | MachineGroup
    type_name: str
    type: WorkloadType
    selector: Mapping[str, str]
    ports: tuple[WorkloadPort, ...]
    """Those that pass through a proxy."""
    services: tuple[str, ...]
    service_ports: tuple[tuple[int, int], ...]
    """Each port of the Service, and the port that it leads to."""

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def namespace(self) -> str:
        return self.declared.namespace

    @property
    def traits(self) -> Traits:
        return self.declared.traits

    @cached_property
    def used_traits(self) -> dict[str, Any]:
        return self.traits.used

    @property
    def exports(self) -> tuple[ExportMode, ...]:
        return self.traits.export or ()

    @property
    def is_machines(self) -> bool:
        return self.type_name == EXTERNAL

    @cached_property
    def places(self) -> list[Place]:
        """What it has that can hold annotations."""
        has = {POD: self.type.has(PODSPECABLE), SERVICE: self.services, MACHINE: self.is_machines}
        return [place for place, present in has.items() if present]

    @property
    def service_account(self) -> str | None:
        return (self.declared.service_account or self.name) if isinstance(self.declared, Workload) else None

    def port(self, reference: str) -> WorkloadPort | None:
        return next((port for port in self.ports if reference in (port.name, str(port.port))), None)

    def ports_in(self, references: Iterable[str] | None) -> list[WorkloadPort]:
        """None means all ports. An unknown port is left out here, and reported by the checks."""
        return list(self.ports) if references is None else [port for port in map(self.port, references) if port]

    def rules_for(self, port: WorkloadPort) -> list[AllowRule]:
        """For the port or for one of its routes. `allow: []` counts as one rule that admits nobody to any port."""
        rules = (AllowRule(),) if self.traits.allow == () else self.traits.allow or ()
        return [rule for rule in rules if port in self.ports_of(rule)]

    def ports_of(self, rule: AllowRule) -> list[WorkloadPort]:
        if rule.routes is None:
            return self.ports_in(rule.ports)
        return [port for port in self.ports if not self.routes_on(port).keys().isdisjoint(rule.routes)]

    def port_of(self, item: Route | Probe) -> WorkloadPort | None:
        """One that names no port is on the only one."""
        return self.port(item.port) if item.port else self.ports[0] if len(self.ports) == 1 else None

    def routes_on(self, port: WorkloadPort) -> dict[str, Route]:
        return self._routes_by_port.get(port.port, {})

    @cached_property
    def _routes_by_port(self) -> dict[int, dict[str, Route]]:
        found: dict[int, dict[str, Route]] = {}
        for name, route in self.declared.routes.items():
            if port := self.port_of(route):
                found.setdefault(port.port, {})[name] = route
        return found

    def guarded_routes(self, port: WorkloadPort) -> dict[str, Route]:
        """Those that a rule names."""
        named = {name for rule in self.traits.allow or () for name in rule.routes or ()}
        return {name: route for name, route in self.routes_on(port).items() if name in named} if named else {}

    def guarded_pages(self, port: WorkloadPort) -> set[str]:
        """The paths that surely serve data, and so must not be a probe's. They have no final slash."""
        return {"", *((each.path or each.path_prefix or "").rstrip("/") for each in self.guarded_routes(port).values())}

    def __str__(self) -> str:
        return f"{self.declared.namespace}/{self.declared.name}"


def members(settings: MeshSettings) -> list[TraitTarget]:
    """Every workload of a known type, then every machine group."""
    types = {name: type_ for name, type_ in workload_types(settings).items() if name != EXTERNAL}
    workloads = all_workloads(settings).items()
    return [
        *(_workload(path, workload, types[workload.type]) for path, workload in workloads if workload.type in types),
        *(group_member(group, f"externalWorkloads[{i}]") for i, group in enumerate(settings.external_workloads)),
    ]


def _workload(path: str, workload: Workload, type_: WorkloadType) -> TraitTarget:
    services = (workload.services or (workload.service or workload.name,)) if type_.has(EXPOSED) else ()
    service_ports = tuple((port.service_port or port.port, port.port) for port in workload.ports)
    return TraitTarget(path, workload, workload.type, type_, workload.selector, workload.ports, services, service_ports)


def group_member(group: MachineGroup, path: str = "externalWorkloads") -> TraitTarget:
    ports = tuple(
        port for port in group.ports if port.transport == "TCP" and port.name != machine_groups.PROXY_PORT_NAME
    )
    service = machine_groups.service_name(group)
    exposed = tuple((number, port.port) for _, number, port in machine_groups.service_ports(group) if port in ports)
    selector = machine_groups.group_selector(group)
    return TraitTarget(
        path, group, EXTERNAL, BUILT_IN_TYPES[EXTERNAL], selector, ports, (service,) if service else (), exposed
    )
