"""`linkerd-stack status --access`: as a table, as JSON and as a graph."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NoReturn

import click

from linkerd_stack.access.traffic import volume
from linkerd_stack.access.usage import Permission, PortUsage, port_usage
from linkerd_stack.cli.report import finish, table
from linkerd_stack.findings import did_you_mean, errors_in
from linkerd_stack.operations.access import Enforcement
from linkerd_stack.operations.stack import Stack
from linkerd_stack.operations.staleness import running_mesh
from linkerd_stack.plan.graph import flowchart


def show_access(stack: Stack, namespaces: Sequence[str], *, as_json: bool, as_graph: bool) -> NoReturn:
    with stack.connect() as client:
        live = running_mesh(client, stack.settings)
        for name in (name for name in namespaces if name not in live.cluster.namespaces):
            hint = did_you_mean(name, live.cluster.namespaces)
            raise click.BadParameter(f"the cluster has no namespace `{name}`.{hint}", param_hint="--namespace")
        enforcement = Enforcement(live)
        findings, rows = enforcement.findings(), port_usage(enforcement.change, enforcement.groups_in(namespaces))
    if as_graph:
        click.echo(_graph(rows), nl=False)
        click.echo("".join(f"{each}\n" for each in findings), err=True, nl=False)
        raise SystemExit(1 if errors_in(findings) else 0)
    if not as_json:
        click.echo("\n".join(table([("TARGET", "PORT", "CAN CALL", "HAS CALLED"), *_rows(rows)])) + "\n")
    finish(findings, as_json, stack=stack.name, access=list(map(_as_data, rows)))


def _rows(ports: Sequence[PortUsage]) -> Iterator[tuple[str, str, str, str]]:
    for each in ports:
        permitted = list(map(_permitted, each.permissions)) or ["nobody"]
        calls = [
            f"{call.caller}: {volume(call.flow, each.window)}{'' if call.is_allowed else ' (no rule admits it)'}"
            for call in each.calls
        ]
        calls += [f"not known: {each.unknown}"] if each.unknown else [] if calls else ["nobody"]
        for line, (can, has) in enumerate(zip_longest(permitted, calls, fillvalue="")):
            yield ("", "", can, has) if line else (each.target, _place(each), can, has)


def _permitted(permission: Permission) -> str:
    note = " (under audit)" if permission.is_audit else " (unused)" * (permission.is_used is False)
    return permission.callers + note


def _place(port: PortUsage) -> str:
    return f"{port.port} {port.route}" if port.route else str(port.port)


def _as_data(port: PortUsage) -> dict[str, Any]:
    return {
        "target": port.target,
        "port": port.port,
        "route": port.route,
        "openToAll": port.is_open,
        "grants": [{"callers": each.callers, "source": each.source, "used": each.is_used} for each in port.permissions],
        "calls": [
            {
                "caller": each.caller,
                "identity": each.flow.identity,
                "requests": each.flow.requests,
                "connections": each.flow.connections,
                "allowed": each.is_allowed,
            }
            for each in port.calls
        ],
        "windowSeconds": int(port.window.total_seconds()),
        "trafficUnknown": port.unknown,
    }


def _graph(ports: Sequence[PortUsage]) -> str:
    """A solid arrow is traffic. A dotted one is a grant that no traffic is known to use."""
    arrows: dict[tuple[str, str, str], list[str]] = {}
    for each in ports:
        for call in each.calls:
            arrows.setdefault((call.caller, "-->", each.target), []).append(
                f"{_place(each)}: {volume(call.flow, each.window)}"
            )
        for grant in (one for one in each.permissions if not one.is_used):
            label = f"{_place(each)}{': unused' * (grant.is_used is False)}"
            arrows.setdefault((grant.callers, "-.->", each.target), []).append(label)
    return flowchart(arrows, sorted({each.target for each in ports}))
