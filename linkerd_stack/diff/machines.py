"""Machines that are added, drained, changed and removed."""

from collections.abc import Iterator
from typing import Any

from linkerd_stack.diff.machine_moves import Moves
from linkerd_stack.diff.objects import by_name, changed_fields, object_reasons
from linkerd_stack.diff.reasons import DISRUPTIVE, SAFE, Reason, Verdict
from linkerd_stack.render.external_workload import MachineSpec
from linkerd_stack.render.machines import group_service, group_template, machines_of
from linkerd_stack.settings import MeshSettings

SETTINGS = ("external_workloads",)

Fleet = dict[str, dict[str, MachineSpec]]
"""Machines by their group, as namespace/name, and then by their own name."""


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = _fleet(before), _fleet(after)
    old_homes, new_homes = _homes(old), _homes(new)
    moves = Moves(before, after)
    for group in sorted(old.keys() | new.keys()):
        was, now, namespace = old.get(group, {}), new.get(group, {}), group.partition("/")[0]
        events: dict[tuple[Verdict, str], list[str]] = {}
        for name in sorted(was.keys() | now.keys()):
            moved_to = new_homes.get((namespace, name))
            if name not in was and (namespace, name) in old_homes:
                continue
            if event := _event(was.get(name), now.get(name), moved_to):
                events.setdefault(event, []).append(name)
        for (verdict, what), names in events.items():
            yield Reason(verdict, "machines", f"{group}: {len(names)} {what}: {', '.join(names)}")
        moved = {new_homes[namespace, name] for name in was.keys() - now.keys() if (namespace, name) in new_homes}
        for home in sorted(moved):
            yield from moves.reasons(group, home)
    yield from _shared(before, after)


def _fleet(settings: MeshSettings) -> Fleet:
    return {f"{group.namespace}/{group.name}": machines_of(group) for group in settings.external_workloads}


def _homes(fleet: Fleet) -> dict[tuple[str, str], str]:
    return {(group.partition("/")[0], name): group for group, members in fleet.items() for name in members}


def _event(was: MachineSpec | None, now: MachineSpec | None, moved_to: str | None) -> tuple[Verdict, str] | None:
    if was is None:
        return SAFE, "added"
    if now is None and moved_to:
        return DISRUPTIVE, f"moved to {moved_to}"
    if now is None:
        return (SAFE, "removed after draining") if was.ready is False else (DISRUPTIVE, "removed without draining")
    if set(was.addresses) != set(now.addresses):
        return DISRUPTIVE, "given other addresses"
    if was.labels != now.labels:
        return DISRUPTIVE, "relabelled"
    if was.ready != now.ready:
        return SAFE, {True: "made ready", False: "drained", None: "left to a health checker"}[now.ready]
    return None


def _shared(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    """What a group's machines have in common, and its Service."""
    old, new = (
        {
            f"{group.namespace}/{group.name}": _unordered(dict(group_template(side, group)))
            for group in side.external_workloads
        }
        for side in (before, after)
    )
    for group in sorted(old.keys() & new.keys()):
        if fields := changed_fields(old[group], new[group]):
            needs_files = any(old[group][key] != new[group][key] for key in ("ports", "meshTLS"))
            task = "; give each new files from `linkerd-stack machine`" if needs_files else ""
            yield Reason(DISRUPTIVE, "machines", f"{group}: every machine changes in {', '.join(fields)}{task}")
    was, now = (
        by_name([_unordered(service) for group in side.external_workloads if (service := group_service(side, group))])
        for side in (before, after)
    )
    yield from object_reasons(was, now)


def _unordered(data: Any) -> Any:
    """The order of ports means nothing."""
    if isinstance(data, dict):
        return {key: _unordered(value) for key, value in data.items()}
    return sorted(data, key=str) if isinstance(data, list) else data
