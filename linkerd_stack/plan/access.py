"""Who can reach what, as a table and as rows of JSON."""

from collections.abc import Sequence
from typing import Any

from linkerd_stack.access.declared import PortAccess

_OTHERS = {
    "all-unauthenticated": "anyone",
    "audit": "anyone",
    "cluster-unauthenticated": "anyone in the cluster's networks",
    "all-authenticated": "any meshed pod",
    "cluster-authenticated": "any meshed pod in the cluster's networks",
}


def port_label(access: PortAccess) -> str:
    if access.port is None:
        return "other ports"
    port = f"{access.port_name} ({access.port})" if access.port_name else str(access.port)
    return (
        f"{port} {access.route}" if access.route else f"{port} the rest" if any(access.gate.requests.values()) else port
    )


def others_label(access: PortAccess) -> str | None:
    """Who may call with no grant."""
    if _is_probe(access):
        return "anyone" if access.open_to_all else "the probes' networks"
    return _OTHERS.get(access.gate.default)


def worth_showing(access: Sequence[PortAccess]) -> list[PortAccess]:
    """Leaves out a target's undeclared ports if they are closed and it has another row."""
    listed = {each.target for each in access if each.port}
    return [each for each in access if each.port or others_label(each) or each.target not in listed]


def access_table(access: Sequence[PortAccess]) -> str:
    shown = sorted(worth_showing(access), key=lambda each: each.target)
    sections = {
        "Who can reach what": [(each, _callers(each)) for each in shown if not each.open_to_all],
        "Open to all": [(each, _why_open(each)) for each in shown if each.open_to_all],
    }
    targets, ports = max(len(each.target) for each in shown), max(len(port_label(each)) for each in shown)
    return "\n\n".join(
        f"{title}\n\n"
        + (
            "\n".join(f"  {each.target:{targets}}  {port_label(each):{ports}}  {text}" for each, text in rows)
            or "  none"
        )
        for title, rows in sections.items()
    )


def _granted(access: PortAccess) -> list[str]:
    return [grant.caller + " in clusterNetworks" * bool(grant.within) for grant in access.grants]


def _is_probe(access: PortAccess) -> bool:
    return (access.route or "").startswith("probe ")


def _callers(access: PortAccess) -> str:
    if _is_probe(access):
        return "the probes' networks, and those who may call this path"
    return ", ".join(_granted(access)) or others_label(access) or "nobody"


def _why_open(access: PortAccess) -> str:
    granted = ", ".join(_granted(access))
    if _is_probe(access):
        return "anyone may call a probe's path; probeNetworks narrows that"
    if access.reason == "allow" and access.gate.default == "audit":
        return f"audit: denies nobody; without it, only {granted}" if granted else "audit: denies nobody"
    if access.reason == "allow":
        return f"its rules cover every address: {granted}"
    return f"the default is {access.gate.default}" if access.reason == "default" else access.reason


def access_rows(access: Sequence[PortAccess]) -> list[dict[str, Any]]:
    return [
        {
            "target": each.target,
            "port": each.port,
            "portName": each.port_name,
            "route": each.route,
            "callers": _granted(each),
            "identities": each.identities,
            "others": each.gate.default,
            "openToAll": each.open_to_all,
            "reason": each.reason,
        }
        for each in access
    ]
