"""A new member of a federated Service must admit those who call that Service."""

from collections.abc import Iterator

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines

_FIRST = "give the new member those ports and callers, and run `pulumi up` in its cluster."


def _objections(change: Change) -> Iterator[Objection]:
    found = list(change.federations.turnaways()) if change.federations else []
    for code, is_certain, verb, advice in (
        ("federation-denies", True, "would", f"Before it joins, {_FIRST}"),
        ("federation-unconfirmed", False, "may", f"To be safe, {_FIRST} Or make sure that they make no such call."),
    ):
        if calls := [each for each in found if each.is_certain is is_certain]:
            message = (
                f"this adds a member to a federated Service, and part of these callers' requests {verb} then fail:"
                f"{lines(each.text for each in calls)}{advice}"
            )
            yield Objection.about(code, "multicluster", (each.subject for each in calls), message)


GUARD = Guard(_objections, ("federation-denies", "federation-unconfirmed"), of_workloads=True)
