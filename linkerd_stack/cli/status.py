"""`linkerd-stack status`."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from linkerd_stack.cli.operating import chosen_stack, duration
from linkerd_stack.cli.options import config_file_option, cwd_option, json_option, min_root_days_option, stack_option
from linkerd_stack.cli.report import finish, refusals_reported, table

if TYPE_CHECKING:
    from linkerd_stack.operations.status import Status

_MOST_ROWS, _MOST_MIRRORS = 30, 3
_COUNT = click.IntRange(min=0)


@click.command()
@stack_option
@config_file_option
@cwd_option
@json_option
@min_root_days_option
@click.option("--min-issued", type=duration, help="The same for issued certificates. Default: 80% of renewBefore.")
@click.option("--max-stale-pods", type=_COUNT, help="Fail with more. Default: only warn.")
@click.option("--max-unready-machines", type=_COUNT, help="Fail with more. Default: only warn.")
@click.option("--access", is_flag=True, help="Show who can reach each port, beside who really calls it.")
@click.option("--graph", is_flag=True, help="With --access: print a Mermaid graph, and nothing else.")
@click.option("--namespace", "-n", "namespaces", multiple=True, help="With --access: only here. Repeatable.")
def status(
    stack: str | None,
    config_file: str | None,
    as_json: bool,
    min_root_days: int,
    min_issued: timedelta | None,
    max_stale_pods: int | None,
    max_unready_machines: int | None,
    access: bool,
    graph: bool,
    namespaces: tuple[str, ...],
) -> None:
    """Show the mesh's health, certificates, rotations, stale pods, machines and links, and check its access."""
    if (graph or namespaces) and not access:
        raise click.UsageError("--graph and --namespace need --access.")
    if graph and as_json:
        raise click.UsageError("choose --json or --graph.")
    if access:
        from linkerd_stack.cli.status_access import show_access

        with refusals_reported(as_json):
            show_access(chosen_stack(stack, config_file), namespaces, as_json=as_json, as_graph=graph)
    from linkerd_stack.operations.staleness import running_mesh
    from linkerd_stack.operations.status import Status, Thresholds

    thresholds = Thresholds(timedelta(days=min_root_days), min_issued, max_stale_pods, max_unready_machines)
    with refusals_reported(as_json):
        chosen = chosen_stack(stack, config_file)
        with chosen.connect() as client:
            found = Status(running_mesh(client, chosen.settings), thresholds)
    if not as_json:
        click.echo("\n".join(_lines(found)))
    finish(found.findings, as_json, stack=chosen.name, **(_as_data(found) if as_json else {}))


def _as_data(found: "Status") -> dict[str, Any]:
    certificates = [
        asdict(row) | {"expires": row.expires and f"{row.expires:%Y-%m-%dT%H:%M:%SZ}", "verifies": not row.problem}
        for row in found.certificates
    ]
    return {
        "version": found.live.snapshot.version,
        "releases": list(map(asdict, found.health.releases)),
        "certificates": certificates,
        "rotations": list(map(asdict, found.rotations)),
        "pods": {"meshed": len(found.live.proxies), "stale": found.stale_count},
        "staleWorkloads": list(map(vars, found.stale)),
        "machines": {"total": found.machines, "notReady": found.unready_machines},
        "links": [{key: value for key, value in vars(row).items() if key != "findings"} for row in found.links],
    }


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_MIRRORS
    return (", ".join(names[:_MOST_MIRRORS]) or "-") + f" and {more} more" * (more > 0)


def _lines(found: "Status") -> Iterator[str]:
    from linkerd_stack.operations.status import time_left

    live = found.live
    yield f"Linkerd {live.snapshot.version} in the namespace {live.namespace}\n"
    releases = [(row.name, row.namespace, str(row.revision or "-"), row.state) for row in found.health.releases]
    yield from [*table([("RELEASE", "NAMESPACE", "REVISION", "STATE"), *releases]), ""]
    rows = [("AUTHORITY", "KIND", "NAME", "CHAIN ENDS (UTC)", "LEFT", "STATE")]
    for row in found.certificates:
        end, left = (f"{row.expires:%Y-%m-%d %H:%M}", row.expires - live.now) if row.expires else ("-", timedelta())
        healthy = ("signs" if row.signs else "trusted") if row.kind == "root" else "verifies"
        state = row.problem or " under ".join([healthy, *row.roots])
        rows.append((row.authority, row.kind, row.name, end, time_left(left) if left > timedelta() else "-", state))
    yield from table(rows)
    yield ""
    for each in found.rotations:
        heading = f"to `{each.new}`, {len(each.steps)} steps left. Next" if each.new else "unclear"
        yield f"Rotation of {each.authority}: {heading}: {each.steps[0]}"
    if not found.rotations:
        yield "Rotation: none under way"
    yield f"Pods: {len(live.proxies)} meshed, {found.stale_count} stale"
    yield f"Machines: {found.machines}, {len(found.unready_machines)} not ready"
    if found.links:
        links = [(row.name, row.state, row.trust, row.gateway, _some(row.mirrors)) for row in found.links]
        yield from ["", *table([("LINK", "STATE", "TRUST", "GATEWAY", "MIRRORED SERVICES"), *links])]
    if found.stale:
        shown = found.stale[:_MOST_ROWS]
        stale = [(row.workload, str(len(row.pods)), ", ".join(row.reasons), ", ".join(row.versions)) for row in shown]
        yield ""
        yield from table([("WORKLOAD", "PODS", "STALE", "PROXY"), *stale])
        if len(found.stale) > len(shown):
            yield f"and {len(found.stale) - len(shown)} more workloads, which --json lists"
    if found.findings:
        yield ""
