"""Who gets in from other clusters, as a table and as rows of JSON."""

from collections import defaultdict
from typing import Any

from linkerd_stack.access.linked import UNDECLARED, LinkedAccess, Opening
from linkerd_stack.plan.access import port_label


def linked_table(linked: LinkedAccess) -> str:
    """Empty for a mesh that has no link, export or gateway."""
    directory, callers = linked.declared.directory, defaultdict[tuple[str, str, str], list[str]](list)
    for each in linked.openings:
        port = "" if each.target == UNDECLARED or each.target.endswith("/*") else port_label(each.access)
        callers[each.target, port, _way(each)].append(f"{each.who} of {each.cluster}" if each.cluster else each.who)
    reached = {each.target for each in linked.openings if each.names}
    for member in (each.member for each in directory.by_name.values()):
        if member.exports and str(member) not in reached:
            callers[str(member), "", f"exported ({', '.join(member.exports)})"].append("nobody")
    if not callers and not linked.clusters:
        return ""
    widths = [max((len(key[column]) for key in callers), default=0) for column in range(3)]
    rows = [
        "  " + "  ".join([*map(str.ljust, key, widths), ", ".join(callers[key])])
        for key in sorted(callers, key=lambda key: (key[0] == UNDECLARED, key[0]))
    ]
    notes = []
    if alike := [each for each in linked.clusters if directory.suffix_of(each) == directory.suffix_of(None)]:
        notes.append(f"An identity names no cluster: a rule for one admits it from here and from {', '.join(alike)}.")
    if linked.has_gateway:
        notes.append("The gateway admits any meshed pod that reaches it, and forwards to any Service, exported or not.")
    return "\n\n".join(
        filter(None, ["From other clusters", "\n".join(rows) or "  nobody", "\n".join(f"  {note}" for note in notes)])
    )


def _way(opening: Opening) -> str:
    called = f"as {', '.join(opening.names)}" if opening.names else "not exported"
    return called if opening.cluster else f"through the gateway, {called}"


def linked_rows(linked: LinkedAccess) -> list[dict[str, Any]]:
    return [
        {
            "target": each.target,
            "port": each.port,
            "route": each.access.route,
            "cluster": each.cluster,
            "throughGateway": each.cluster is None,
            "services": each.names,
            "callers": each.who,
            "identity": each.identity,
            "addresses": list(each.addresses.networks()),
        }
        for each in linked.openings
    ]
