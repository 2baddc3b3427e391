"""Every trait: where it applies and what it annotates. The user's own take the same form as the built-in ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from linkerd_stack.render.traits import names
from linkerd_stack.render.traits.exports import export_patch
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.names import MACHINE, POD, SERVICE
from linkerd_stack.render.traits.parameters import annotations_of
from linkerd_stack.render.traits.ports import default_opaque_ports, is_listed, port_list, port_range
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.model import Model
from linkerd_stack.settings.selector import LabelSelector
from linkerd_stack.settings.trait_definitions import AppliesTo, Place, TraitDefinition
from linkerd_stack.settings.traits import GracefulShutdown, SkipPorts
from linkerd_stack.settings.types import format_duration
from linkerd_stack.settings.workload_types import DAEMONIZED, EXPOSED, PODSPECABLE, REPLICABLE

Annotate = Callable[[MeshSettings, TraitTarget, Place, Any], Mapping[str, str]]
"""A trait's annotations for one place of one member, from its parameters."""


@dataclass(frozen=True)
class Trait:
    definition: TraitDefinition
    places: tuple[Place, ...] = ()
    annotate: Annotate = lambda *_: {}
    objects: str = ""
    """What it writes beside annotations, for the docs."""


def traits(settings: MeshSettings) -> dict[str, Trait]:
    built_in = built_in_traits()
    return built_in | {name: _users(own) for name, own in settings.traits.items() if name not in built_in}


def written_by(definition: TraitDefinition) -> dict[Place, dict[str, str]]:
    return {
        POD: definition.pod_annotations,
        SERVICE: definition.service_annotations,
        MACHINE: definition.machine_annotations,
    }


def _users(definition: TraitDefinition) -> Trait:
    written = written_by(definition)
    return Trait(definition, tuple(filter(written.get, written)), lambda _s, _m, place, _on: written[place])


def _single(key: str) -> Annotate:
    return lambda _settings, _member, _place, value: {key: value}


def _each_parameter(prefix: str) -> Annotate:
    return lambda _settings, _member, _place, parameters: annotations_of(prefix, parameters)


def _circuit_breaker(_settings: MeshSettings, _member: TraitTarget, _place: Place, given: Model) -> dict[str, str]:
    return {names.FAILURE_ACCRUAL: "consecutive", **annotations_of(f"{names.FAILURE_ACCRUAL}-consecutive-", given)}


def _skip_ports(settings: MeshSettings, _member: TraitTarget, _place: Place, skip: SkipPorts) -> dict[str, str]:
    # The annotation replaces the mesh's own list, so it repeats it.
    lists = {
        names.SKIP_INBOUND: (skip.inbound, settings.proxy.skip_inbound_ports),
        names.SKIP_OUTBOUND: (skip.outbound, settings.proxy.skip_outbound_ports),
    }
    return {key: port_list([*own, *everywhere]) for key, (own, everywhere) in lists.items() if own}


def _opaque_ports(
    settings: MeshSettings, member: TraitTarget, place: Place, references: tuple[str, ...]
) -> dict[str, str]:
    # The annotation replaces Linkerd's own list, so it repeats the ports from it that this workload uses.
    default = default_opaque_ports(settings)
    ports = port_list(
        [
            *(port.port for port in member.ports_in(references)),
            *(port.port for port in member.ports if port.protocol == "opaque"),
            *(port.port for port in member.ports if not port.protocol and is_listed(port.port, default)),
            *filter(port_range, references),
        ]
    )
    if place == SERVICE:
        declared = {str(port.port) for port in member.ports}
        undeclared = [part for part in ports.split(",") if part and part not in declared]
        ports = port_list([*undeclared, *(own for own, target in member.service_ports if is_listed(target, ports))])
    return {names.OPAQUE_PORTS: ports} if ports else {}


def _graceful_shutdown(
    _settings: MeshSettings, _member: TraitTarget, _place: Place, given: GracefulShutdown
) -> dict[str, str]:
    annotations = {names.GRACE_PERIOD: format_duration(given.grace_period)} if given.grace_period else {}
    if given.wait_before_exit is not None:
        annotations[names.WAIT_BEFORE_EXIT] = str(int(given.wait_before_exit.total_seconds()))
    return annotations


def _having(*characteristics: str) -> AppliesTo:
    selector = LabelSelector.model_construct(match_labels=dict.fromkeys(characteristics, "true"))
    return AppliesTo.model_construct(label_selector=selector)


def _trait(description: str, *applies_to: AppliesTo, places: tuple[Place, ...] = (), **more: Any) -> Trait:
    fields: dict[str, Any] = {"description": description, "applies_to": applies_to, "restarts_pods": POD in places}
    return Trait(TraitDefinition.model_construct(**fields), places, **more)


@cache
def built_in_traits() -> dict[str, Trait]:
    pods, exposed = _having(PODSPECABLE), _having(EXPOSED)
    machines = _having().model_copy(update={"group": "workload.linkerd.io", "kinds": ("ExternalWorkload",)})
    return {
        "inject": _trait("Adds the proxy, or leaves it out.", pods, places=(POD,), annotate=_single(names.INJECT)),
        "proxy-resources": _trait(
            "Sets the proxy's requests and limits.",
            pods,
            places=(POD,),
            annotate=_each_parameter(f"{names.CONFIG}proxy-"),
        ),
        "skip-ports": _trait("Lets ports bypass the proxy.", pods, places=(POD,), annotate=_skip_ports),
        "opaque-ports": _trait(
            "Proxies ports as plain TCP, with no protocol detection.",
            pods,
            machines,
            places=(POD, SERVICE, MACHINE),
            annotate=_opaque_ports,
        ),
        "inbound-policy": _trait(
            "Says who may call the ports that `allow` does not name.",
            pods,
            machines,
            places=(POD, MACHINE),
            annotate=_single(names.INBOUND_POLICY),
        ),
        "graceful-shutdown": _trait(
            "Keeps the proxy running while the application drains.",
            _having(PODSPECABLE, DAEMONIZED),
            places=(POD,),
            annotate=_graceful_shutdown,
        ),
        "allow": _trait(
            "Says who may call a port.", pods, machines, objects="Server, AuthorizationPolicy, authentications"
        ),
        "rate-limit": _trait("Limits requests per second.", exposed, objects="Server, HTTPLocalRateLimitPolicy"),
        "retries": _trait(
            "Makes meshed callers retry.", exposed, places=(SERVICE,), annotate=_each_parameter(names.RETRY)
        ),
        "timeouts": _trait(
            "Sets timeouts for meshed callers.",
            exposed,
            places=(SERVICE,),
            annotate=_each_parameter(names.TIMEOUT),
        ),
        "split": _trait("Shares its Service's HTTP requests among Services.", exposed, places=(SERVICE,)),
        "circuit-breaker": _trait(
            "Makes meshed callers avoid a pod that keeps failing.",
            exposed,
            places=(SERVICE,),
            annotate=_circuit_breaker,
        ),
        "disruption-budget": _trait(
            "Limits evictions.", _having(PODSPECABLE, REPLICABLE, DAEMONIZED), objects="PodDisruptionBudget"
        ),
        "export": _trait(
            "Offers its Services to linked clusters.",
            _having(EXPOSED, PODSPECABLE),
            places=(SERVICE,),
            annotate=lambda _settings, _member, _place, modes: export_patch(modes),
        ),
    }
