"""What traits and namespace settings change on workloads, Services and namespaces, apart from access."""

from collections.abc import Iterator, Mapping

from linkerd_stack.diff.objects import by_name, changed_fields
from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.findings import shown
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.annotations import ResolvedWorkload, resolved_workloads
from linkerd_stack.render.traits.desired import Desired
from linkerd_stack.render.traits.kinds import EGRESS, RATE_LIMIT, ROUTE_KINDS, SERVER
from linkerd_stack.render.traits.names import LABEL
from linkerd_stack.render.traits.patches import PatchTarget, workload_target
from linkerd_stack.settings import MeshSettings

SETTINGS = ("namespaces", "workloads", "workloads_file", "workload_types", "traits")

_HARMLESS = ("retry.linkerd.io/",)


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    members = resolved_workloads(before), resolved_workloads(after)
    old, new = Desired.of(before, members[0]), Desired.of(after, members[1])
    for name in sorted(set(new.namespaces) - set(old.namespaces)):
        yield Reason(SAFE, "objects", f"Namespace {name} is created, if it is not there")
    for name in sorted(set(old.namespaces) - set(new.namespaces)):
        yield Reason(SAFE, "objects", f"the stack lets go of Namespace {name}, which stays")
    rolling = _rolling([*members[0], *members[1]])
    for target in sorted(old.patches.keys() | new.patches.keys()):
        # Labels export a Service, and that is told under access.
        was, now = ({k: v for k, v in side.patches.get(target, {}).items() if LABEL not in k} for side in (old, new))
        if changes := annotation_changes(was, now):
            yield _patched(target, changes, target in rolling)
    yield from _policy_objects(old, new)


def annotation_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"{key}={shown(new[key], key)}" if key in new else f"{key} removed"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]


def _rolling(members: list[ResolvedWorkload]) -> set[PatchTarget]:
    """The workloads whose pods are replaced when their template changes."""
    return {workload_target(each.member) for each in members if each.member.type.keeps_running}


def _patched(target: PatchTarget, changes: list[str], rolls: bool) -> Reason:
    what = ", ".join(changes)
    if rolls:
        return Reason(DISRUPTIVE, "restarts now", f"{target.place} ({target.kind}), for {what}", target.place)
    if target.template or target.kind == "Namespace":
        return Reason(DISRUPTIVE, "at the next restart", f"new pods of {target} get {what}")
    verdict = SAFE if all(change.startswith(_HARMLESS) for change in changes) else DISRUPTIVE
    return Reason(verdict, "objects", f"{target} gets {what}, at once and with no restart")


def _policy_objects(before: Desired, after: Desired) -> Iterator[Reason]:
    """Who they admit is told under access. Here is what else they do."""
    old, new = by_name(before.objects), by_name(after.objects)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name) and (reason := _steering(name, old.get(name), new.get(name))):
            yield reason
        elif name not in new:
            yield Reason(SAFE, "deleted or replaced", f"{name} is deleted", name)
        elif name not in old:
            yield Reason(DISRUPTIVE if new[name]["kind"] == RATE_LIMIT else SAFE, "objects", f"{name} is created")
        elif old[name] != new[name]:
            kind, fields = new[name]["kind"], changed_fields(old[name], new[name])
            reshaped = kind == SERVER and set(fields) - {"spec.accessPolicy", "apiVersion"}
            verdict = DISRUPTIVE if kind == RATE_LIMIT or reshaped else SAFE
            yield Reason(verdict, "objects", f"{name} changes in {', '.join(fields)}")


def _steering(name: str, old: Object | None, new: Object | None) -> Reason | None:
    """For the objects that act in the callers' proxies."""
    manifest = new or old or {}
    parent = manifest["spec"]["parentRefs"][0]["kind"] if manifest["kind"] in ROUTE_KINDS else manifest["kind"]
    verb = "changes" if old and new else "is created" if new else "is deleted"
    if parent == "Service":
        backends = (new or {"spec": {"rules": [{}]}})["spec"]["rules"][0].get("backendRefs", ())
        shares = ", ".join(f"{each['name']} {each['weight']}" for each in backends)
        return Reason(DISRUPTIVE, "objects", f"{name} {verb}, at once{shares and f', with the weights {shares}'}")
    if parent != EGRESS:
        return None
    hosts = [set(each["spec"].get("hostnames", ["*"])) if each else set() for each in (old, new)]
    if manifest["kind"] != EGRESS:
        gained, lost = (", ".join(sorted(one - other)) for one, other in (hosts[::-1], hosts))
        change = "; ".join(filter(None, (gained and f"allows {gained}", lost and f"no longer allows {lost}")))
        return Reason(DISRUPTIVE if lost else SAFE, "access", f"egress: {name} {change}")
    was, now = (each["spec"]["trafficPolicy"] if each else None for each in (old, new))
    opens = was == "Deny" and "networks" not in manifest["spec"]
    allows = "all calls are allowed" if now or opens else "the namespace's other rules apply"
    effect = "calls that no rule allows are denied" if now == "Deny" else allows
    return Reason(DANGEROUS if opens else DISRUPTIVE, "access", f"egress: {name} {verb}: {effect}")
