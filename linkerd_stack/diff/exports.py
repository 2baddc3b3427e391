"""What a change opens to other clusters, or takes from them. To admit callers that no rule names is dangerous."""

from collections import defaultdict
from collections.abc import Iterator

from linkerd_stack.access.declared import DeclaredAccess, PortAccess
from linkerd_stack.access.gate import patterns_for
from linkerd_stack.access.linked import UNDECLARED, LinkedAccess, Opening, trusted_clusters
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.render.traits.exports import DIRECT, mirror_name
from linkerd_stack.render.traits.matching import REST
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.traits import ExportMode

SETTINGS = ()


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    if not any(side.multicluster.enabled or trusted_clusters(side) for side in (before, after)):
        return
    old, new = (LinkedAccess(DeclaredAccess(side)) for side in (before, after))
    yield from _exports(old, new)
    yield from _direct_gains(old, new)
    yield from _gateway_gains(old, new)
    yield from _namesakes(old, new)
    for cluster in sorted(trusted_clusters(after) - trusted_clusters(before)):
        yield from _newly_trusted(new, cluster)


def _exports(old: LinkedAccess, new: LinkedAccess) -> Iterator[Reason]:
    was, now = old.exports, new.exports
    for namespace, service, mode in sorted(was ^ now):
        is_new = (namespace, service, mode) in now
        side, place = new if is_new else old, f"Service {namespace}/{service}"
        name = mirror_name(service, mode, side.declared.settings.multicluster.name or "<name>")
        if is_new and mode == "federated":
            message = f"{place} joins {name}, and takes a share of its requests at once"
            yield Reason(DISRUPTIVE, "access", f"{message}. `pulumi preview` refuses this if it would deny a caller")
        elif is_new:
            yield Reason(SAFE, "access", f"{place} is exported ({mode}) as {name}")
        elif mode == "federated":
            yield Reason(DANGEROUS, "access", f"{place} leaves {name}, whose callers fail unless another member serves")
        else:
            message = f"{place} is no longer exported ({mode}), so calls from other clusters to {name} can fail"
            yield Reason(DANGEROUS if old.clusters else SAFE, "access", message)


def _earlier(old: LinkedAccess, opening: Opening) -> PortAccess:
    """A workload that was not declared may have run all the same, under its namespace's default."""
    if opening.target in old.declared.directory.by_name:
        return old.declared.access(opening.target, opening.port, opening.request)
    return old.default("" if opening.target == UNDECLARED else opening.target.partition("/")[0])


def _was_admitted(old: LinkedAccess, opening: Opening) -> bool:
    return old.gate(_earlier(old, opening), opening.request).addresses_for(opening.identity).covers(opening.addresses)


def _had_a_way(old: LinkedAccess, new: LinkedAccess, opening: Opening, modes: frozenset[ExportMode]) -> bool:
    """Whether each of its Services was exported in one of these modes."""
    member = new.declared.directory.by_name[opening.target].member
    return all(any((member.namespace, each, mode) in old.exports for mode in modes) for each in member.services)


def _place(opening: Opening) -> str:
    if opening.target == UNDECLARED or opening.target.endswith("/*"):
        return opening.target
    port = f"port {opening.port}" if opening.port else "(undeclared ports)"
    return f"{opening.target} {port}" + (f", route {opening.access.route}" if opening.access.route else "")


def _direct_gains(old: LinkedAccess, new: LinkedAccess) -> Iterator[Reason]:
    gains: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for each in (each for each in new.openings if each.cluster):
        if not (each.cluster in old.clusters and _had_a_way(old, new, each, DIRECT) and _was_admitted(old, each)):
            gains[_place(each), each.is_named].append(f"{each.who} of {each.cluster}")
    for (place, is_named), callers in gains.items():
        how = "" if is_named else ", which no rule names with its `cluster`"
        yield Reason(SAFE if is_named else DANGEROUS, "access", f"{place}: opens to {listed(callers)}{how}")


def _gateway_gains(old: LinkedAccess, new: LinkedAccess) -> Iterator[Reason]:
    through = [each for each in new.openings if not each.cluster]
    if new.has_gateway and not old.has_gateway:
        reached = listed(map(_place, through)) or "no port yet, as none admits the gateway"
        message = (
            f"the gateway is turned on, and forwards to any Service. Any meshed pod that reaches it can call {reached}"
        )
        yield Reason(DANGEROUS, "access", message)
        return
    gained = (
        each
        for each in through
        if not _was_admitted(old, each) or (each.names and not _had_a_way(old, new, each, frozenset({"gateway"})))
    )
    for place in dict.fromkeys(map(_place, gained)):
        yield Reason(DANGEROUS, "access", f"{place}: opens to any meshed pod that reaches the gateway")
    for cluster in sorted(set(new.clusters) - set(old.clusters)) if through else ():
        message = f"through the gateway, any meshed pod of {cluster} can call {listed(map(_place, through))}"
        yield Reason(DANGEROUS, "access", message)


def _namesakes(old: LinkedAccess, new: LinkedAccess) -> Iterator[Reason]:
    """A rule for a caller in another cluster admits the pods here that have the same identity."""
    suffix, home = new.declared.config.identity_suffix, new.declared.config.cluster_networks
    for member in (each.member for each in new.declared.directory.by_name.values() if each.member.traits.allow):
        for access, request in new.rows(member):
            local = {identity for grant in access.grants if not grant.cluster for identity in grant.identities}
            for grant in (each for each in access.grants if each.cluster and each.identities[0].endswith(suffix)):
                identity, who = grant.identities[0], grant.caller.removesuffix(f" of {grant.cluster}")
                opening = Opening(str(member), access.port, request, None, identity, home, (), who, False, access)
                if local.isdisjoint(patterns_for(identity)) and not _was_admitted(old, opening):
                    who = "every meshed pod" if who == "*" else who
                    message = f"the rule for {grant.cluster} admits {who} of this cluster too: it has the same identity"
                    yield Reason(DANGEROUS, "access", f"{_place(opening)}: {message}")


def _newly_trusted(new: LinkedAccess, cluster: str) -> Iterator[Reason]:
    """An export is only a name. A pod that has the route and a trusted certificate can do without it."""
    rows = [row for each in new.declared.directory.by_name.values() for row in new.rows(each.member)]
    rows += ((access, REST) for access in new.defaults())
    opened = [
        each
        for access, request in rows
        for each in new.direct(access, request, cluster)
        if not new.gate(access, request).addresses_for(None).covers(each.addresses)
    ]
    if unnamed := [each for each in opened if not each.is_named]:
        message = f"{cluster} is trusted, so wherever its pods have a route they count as meshed callers of"
        yield Reason(DANGEROUS, "access", f"{message} {listed(map(_place, unnamed))}")
    if through := [each for each in new.openings if not each.cluster]:
        message = f"{cluster} is trusted, so through the gateway any meshed pod there can call"
        yield Reason(DANGEROUS, "access", f"{message} {listed(map(_place, through))}")
