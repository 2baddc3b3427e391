"""Which of the calls that proxies have seen may have come by an export that an update ends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from linkerd_stack.access.change import AccessChange, ExportChange
from linkerd_stack.access.reach import gate_of, why_open
from linkerd_stack.access.traffic import PodTraffic, Unreadable, combined, volume
from linkerd_stack.render.traits.exports import mirror_name
from linkerd_stack.settings.traits import ExportMode


@dataclass(frozen=True)
class CutOff:
    export: str
    text: str
    is_certain: bool


def calls_cut_off(change: AccessChange, exports: Iterable[ExportChange]) -> Iterator[CutOff]:
    for each in exports:
        for mode in sorted(each.before - each.after):
            if dependents := list(change.cluster.linked.dependents(each.namespace, each.service, mode)):
                yield from _of_one_export(change, each, mode, dependents)


def _of_one_export(
    change: AccessChange, ended: ExportChange, mode: ExportMode, dependents: list[str | None]
) -> Iterator[CutOff]:
    export = f"{ended.namespace}/{ended.service} {mode}"
    name = mirror_name(ended.service, mode, change.declared.settings.multicluster.name or "<name>")
    if not ended.selector:
        yield CutOff(export, f"{name}: its Service has no selector, so its callers are not known", False)
        return
    groups = [each for each in change.cluster.groups(ended.namespace, ended.selector) if each.now]
    answers = list(change.cluster.traffic(each for each in groups if each.now and each.now.proxy).values())
    for pods in (each.now for each in groups if each.now):
        gates = {port: gate_of(change.before, pods, port, through_the_mesh=True) for port in pods.service_ports}
        answers += (Unreadable(why_open(pods, port, gate)) for port, gate in gates.items() if gate.bypass)
    for why in sorted({each.why for each in answers if isinstance(each, Unreadable)}):
        yield CutOff(export, f"{name}: its callers are not known: {why}", False)
    seen = combined(each for each in answers if isinstance(each, PodTraffic))
    # An unmeshed caller cannot use a mirror.
    for flow in (each for each in seen.flows if each.identity):
        if None in dependents:
            yield from _from_here(change, export, f"{ended.namespace}/{name}", str(flow.identity))
        for caller, is_certain in _senders(change, str(flow.identity), mode, dependents):
            # With two modes, nothing shows by which of them a direct call came.
            has_other_way = mode != "gateway" and bool(ended.before & ended.after - {"gateway"})
            text = f"{caller} -> {name} port {flow.port} ({volume(flow, seen.window)})"
            yield CutOff(export, text, is_certain and not has_other_way)


def _from_here(change: AccessChange, export: str, service: str, identity: str) -> Iterator[CutOff]:
    """A caller's own proxy shows whether it uses the federated Service, or only the plain one."""
    if not (account := change.cluster.config.service_account(identity)):
        return
    groups = (each for each in change.cluster.groups(account[0], account=account[1]) if each.now and each.now.proxy)
    call = f"{'/'.join(account)} of this cluster -> {service.partition('/')[2]}"
    for each in change.cluster.traffic(groups, outbound=True).values():
        if isinstance(each, Unreadable):
            yield CutOff(export, f"{call}: its calls are not known: {each.why}", False)
        elif service in each.services:
            yield CutOff(export, call, True)


def _senders(
    change: AccessChange, identity: str, mode: ExportMode, dependents: list[str | None]
) -> Iterator[tuple[str, bool]]:
    """Who in another cluster may have called with this identity by that export, and whether nobody else can have."""
    is_gateway = identity == change.declared.directory.gateway
    if is_gateway or mode == "gateway":
        yield from [("the gateway", True)] if is_gateway and mode == "gateway" else ()
        return
    account = change.cluster.config.service_account(identity)
    who = "/".join(account or (identity,))
    is_here = bool(account and change.cluster.groups(account[0], account=account[1]))
    for caller in (each for each in change.cluster.linked.callers(identity) if each.cluster in dependents):
        yield caller.described(who), not is_here and not caller.unreadable
