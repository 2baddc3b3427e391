"""A change of egress rules must not cut off a destination that the proxies have lately called."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.access.egress import allowed_hosts, lost_hosts
from linkerd_stack.access.traffic import Unreadable
from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines, listed
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.kinds import EGRESS

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.survey import Survey

_MESSAGES = {
    "egress-denied": "this would cut off destinations that the proxies have lately called:{}Allow each in a rule.",
    "egress-unconfirmed": (
        "this limits these calls to some host names, and the proxies count only addresses:{}"
        "Check that the rules name every host that these pods call."
    ),
    "egress-unreadable": "these could call fewer destinations, and what they call is not known:{}",
}


def _objections(change: Change) -> Iterator[Objection]:
    if not change.access or not (survey := change.survey):
        return
    inside = Addresses.of(change.settings.cluster_networks)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for namespace, before, after in _narrowed(survey):
        groups = [each for each in change.access.cluster.groups(namespace) if each.now and each.now.proxy]
        names = {f"{namespace}/{pod}": each.name for each in groups for pod in each.pods}
        for pod, traffic in change.access.cluster.traffic(groups, outbound=True).items():
            if isinstance(traffic, Unreadable):
                found["egress-unreadable"][names[pod]] = traffic.why
                continue
            for address, port in traffic.destinations:
                kept = allowed_hosts(after, address, port)
                is_outside = not inside.covers(Addresses.of([address]))
                if is_outside and lost_hosts(allowed_hosts(before, address, port), kept):
                    why = f"only as {listed(sorted(kept))}" if kept else "no rule allows it"
                    # Addresses behind a name come and go, so an acknowledgement must not depend on them.
                    call = f"{names[pod]} -> port {port}" if kept else f"{names[pod]} -> {address} port {port}"
                    found["egress-unconfirmed" if kept else "egress-denied"][call] = why
    for code, calls in sorted(found.items()):
        message = _MESSAGES[code].format(lines(f"{call}: {why}" for call, why in sorted(calls.items())))
        yield Objection.about(code, "namespaces", calls, message)


def _narrowed(survey: "Survey") -> Iterator[tuple[str, list[Object], list[Object]]]:
    """Each namespace whose egress objects the update may make stricter, with them before and after."""

    def is_egress(each: Object) -> bool:
        return EGRESS in (each["kind"], *(parent.get("kind") for parent in each["spec"].get("parentRefs", ())))

    written = [write.manifest for write in survey.writes]
    replaced = [*survey.removals, *(write.live for write in survey.writes if write.live)]
    new_networks = [each for each in written if each["kind"] == EGRESS]
    for namespace in sorted({each["metadata"]["namespace"] for each in filter(is_egress, new_networks + replaced)}):
        after, old = (
            [each for each in objects if each["metadata"].get("namespace") == namespace and is_egress(each)]
            for objects in (survey.foreign + survey.objects, replaced)
        )
        if any(each["kind"] == EGRESS and each["spec"]["trafficPolicy"] == "Deny" for each in after):
            yield namespace, [*(each for each in after if each not in written), *old], after


GUARD = Guard(_objections, tuple(_MESSAGES), of_workloads=True)
