"""Describes the steps of a trust anchor rotation. The guards refuse a skipped step."""

from collections.abc import Iterator
from datetime import UTC, datetime

from linkerd_stack.checks.changes.snapshots import names, snapshot_of
from linkerd_stack.checks.changes.trust_change import TrustChange
from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority, already_retired, authorities

SETTINGS = ("trust", "webhook_trust", "trust_keys", "webhook_trust_keys", "viz_trust_keys")


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = authorities(before), authorities(after)
    old_sides, new_sides = snapshot_of(before).trust, snapshot_of(after).trust
    for name in (name for name in new if name in old):
        change = TrustChange(old_sides[name], new_sides[name], datetime.now(UTC))
        if retired := already_retired(before, after, name):
            message = (
                f"{new[name].path} records a finished rotation from `{'` and `'.join(retired)}` to "
                f"{names(new_sides[name].signers)}. `pulumi preview` refuses it if the cluster has not had it"
            )
            yield Reason(SAFE, "trust", message)
        else:
            yield from _steps(change, name == "identity")
        yield from _linked_roots(change, [link.name for link in after.multicluster.active_links])
        yield from _generated_roots(old[name], new[name])


def _steps(change: TrustChange, is_identity: bool) -> Iterator[Reason]:
    path = change.after.path
    then = ". Then run `linkerd-stack restart`" if is_identity else ""
    if added := [anchor for anchor in change.added if not anchor.cluster]:
        yield Reason(DISRUPTIVE, "trust", f"{path}, rotation step 1 of 3: {names(added)} joins the bundle{then}")
    if change.moves_signer:
        move = f"the signer moves from {names(change.before.signers)} to {names(change.after.signers)}"
        yield Reason(DISRUPTIVE, "trust", f"{path}, rotation step 2 of 3: {move}, if everything trusts it by now{then}")
    if leaving := [anchor for anchor in change.leaving if not anchor.cluster]:
        leave = f"{names(leaving)} leaves the bundle, if no live certificate chains to it"
        yield Reason(DISRUPTIVE, "trust", f"{path}, rotation step 3 of 3: {leave}{then}")


def _linked_roots(change: TrustChange, linked: list[str]) -> Iterator[Reason]:
    path, then = change.after.path, "Then run `linkerd-stack restart`"
    for anchor in (each for each in change.added if each.cluster):
        message = f"{path}: `{anchor}` joins the bundle, so {anchor.cluster} can vouch for any identity here. {then}"
        yield Reason(DISRUPTIVE, "trust", message)
    for anchor in (each for each in change.leaving if each.cluster):
        leaves, cluster = f"{path}: `{anchor}` leaves the bundle", anchor.cluster
        # A supplied root that has no mark may be that cluster's too.
        others = [each for each in change.after.anchors if each.cluster == cluster or (each.ends and not each.cluster)]
        if cluster in linked and not others and not anchor.has_expired(change.now):
            yield Reason(DANGEROUS, "trust", f"{leaves} while {cluster} is linked, so calls between them would fail")
        else:
            yield Reason(DISRUPTIVE, "trust", f"{leaves}, if no certificate in {cluster} chains to it. {then}")
    earlier = {anchor.id: anchor.cluster for anchor in change.before.anchors}
    for anchor in (
        each for each in change.after.anchors if each.cluster and earlier.get(each.id, each.cluster) != each.cluster
    ):
        yield Reason(
            SAFE, "trust", f"{path}: `{anchor}` stays in the bundle, only as a trust anchor of {anchor.cluster}"
        )


def _generated_roots(before: Authority, after: Authority) -> Iterator[Reason]:
    kept = {root.name: root for root in after.trust.roots if root.generated}
    for root in before.trust.roots:
        if root.generated and root.name not in kept:
            message = f"the generated trust anchor `{root.name}` of {before.path} and its key are deleted permanently"
            yield Reason(DISRUPTIVE, "deleted or replaced", message, f"root {before.name}-{root.name}")
        elif root.generated and root.validity != kept[root.name].validity:
            yield Reason(
                SAFE, "trust", f"{after.path}: `validity` has no effect on `{root.name}`, which exists already"
            )
