"""Applies the guards to the cluster. A guard reads what it needs only if this run changes what it guards."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, judge, stale_entries
from linkerd_stack.checks.changes.snapshots import RootPems, snapshot_of
from linkerd_stack.checks.guards import GUARDS
from linkerd_stack.cluster.live.access import access_change
from linkerd_stack.cluster.live.federations import Federations
from linkerd_stack.cluster.live.gateway_api import GatewayApi
from linkerd_stack.cluster.live.link_use import LinkUse
from linkerd_stack.cluster.live.mesh import LiveMesh, linked_meshes
from linkerd_stack.cluster.live.platform import Platform
from linkerd_stack.cluster.live.release_owners import releases_elsewhere
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import DeclaredWorkloads
from linkerd_stack.cluster.preflight.prerequisites import missing_prerequisites
from linkerd_stack.findings import Finding, not_known, warning
from linkerd_stack.render.links import Offer
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority, authorities
from linkerd_stack.settings.model import is_deferred
from linkerd_stack.settings.watched import NotKnownYet


def preflight(
    cluster: ClusterSnapshot,
    settings: MeshSettings,
    roots: RootPems,
    workloads: DeclaredWorkloads,
    offers: Mapping[str, Offer] | None = None,
) -> list[Finding]:
    """For a whole mesh. In a preview, `roots` has None for a root that does not exist yet."""
    missing = list(missing_prerequisites(cluster, settings))
    after, live = snapshot_of(settings, roots), LiveMesh.find(cluster, settings)
    unknown = {name: each for name, each in authorities(settings).items() if live and _has_unknown_root(each, roots)}
    after = replace(after, trust={name: trust for name, trust in after.trust.items() if name not in unknown})
    before, access = live.snapshot if live else None, access_change(cluster, live, workloads)
    change = Change(settings, after, before, None, cluster, live, workloads.survey(cluster), access)
    change = replace(change, platform=Platform(cluster), gateway_api=GatewayApi(cluster, settings))
    change = replace(change, releases_elsewhere=releases_elsewhere(cluster, settings))
    change = replace(change, link_use=LinkUse(cluster, settings, access.update.exports), offers=offers or {})
    change = replace(change, linked=live.linked if live else linked_meshes(cluster, settings))
    change = replace(change, federations=Federations(cluster, access, change.offers))
    message = "a trust anchor is not known in this preview, so only `pulumi up` can compare it with the mesh's."
    unchecked = [warning("cluster-not-checked", f"{authority.path}.roots", message) for authority in unknown.values()]
    guards = [guard for guard in GUARDS if not guard.of_machines]
    return [*missing, *judged(change, guards, is_complete=not unknown), *unchecked]


def workloads_preflight(cluster: ClusterSnapshot, workloads: DeclaredWorkloads) -> list[Finding]:
    """For the Workloads component used alone."""
    settings = workloads.settings
    access = access_change(cluster, LiveMesh.find(cluster, settings), workloads, sets_the_mesh=False)
    change = Change(settings, snapshot_of(settings), None, None, cluster, None, workloads.survey(cluster), access)
    change = replace(change, federations=Federations(cluster, access, None))
    return judged(change, [guard for guard in GUARDS if guard.of_workloads])


def judged(change: Change, guards: Sequence[Guard], *, is_complete: bool = True) -> list[Finding]:
    entries = change.settings.acknowledge
    found: list[Objection] = []
    unknown: dict[str, str] = {}
    for guard in guards:
        try:
            found.extend(guard.objections(change))
        except NotKnownYet as setting:
            unknown |= dict.fromkeys(guard.codes, str(setting))
    codes = {code for guard in guards if is_complete for code in guard.codes} - unknown.keys()
    unchecked = [not_known(sorted(set(unknown.values())), list(unknown))] if unknown else []
    return [*judge(found, entries), *stale_entries(found, entries, codes), *unchecked]


def _has_unknown_root(authority: Authority, roots: RootPems) -> bool:
    """A root that is yet to be generated is surely new, but one from an Output could be any."""
    known = roots.get(authority.name, {})
    return any(is_deferred(root.pem) and not known.get(root.name) for root in authority.trust.roots)
