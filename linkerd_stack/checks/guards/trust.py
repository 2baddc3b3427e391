"""A change of trust anchors or of the signer, against what the running proxies trust and hold."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines, listed
from linkerd_stack.checks.changes.old_roots import OldRootHolders
from linkerd_stack.checks.changes.snapshots import TrustSnapshot, labels, names
from linkerd_stack.checks.changes.trust_change import TrustChange
from linkerd_stack.checks.guards.linked_trust import ROOT_IN_USE, SIGNER_NOT_TRUSTED, look_at_linked
from linkerd_stack.settings.authorities import AuthorityName, already_retired

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.mesh import LiveMesh

_RESTART = "Run `linkerd-stack restart`"


def _objections(change: Change) -> Iterator[Objection]:
    for name, after in change.after.trust.items():
        if change.live:
            yield from trust_objections(change.live, name, after)
        elif change.before and name in change.before.trust:
            # Only the cluster can say whether that is true, and every `preview` and `up` asks it.
            if change.earlier and already_retired(change.earlier, change.settings, name):
                continue
            yield from TrustChange(change.before.trust[name], after, datetime.now(UTC)).objections()


def trust_objections(live: "LiveMesh", name: AuthorityName, after: TrustSnapshot) -> list[Objection]:
    if not (before := live.authorities[name].snapshot):
        return []
    change = TrustChange(before, after, live.now)
    if change.replaces_expired_signer or not (change.moves_signer or change.leaving):
        return []
    found = list(change.objections())
    codes = {each.code for each in found}
    if "roots-swapped" in codes:
        return found
    if change.moves_signer and "signer-not-trusted" not in codes:
        found += _untrusted_signer(live, name, change)
    if change.leaving and "root-in-use" not in codes:
        found += _root_in_use(change, live.old_root_holders(name, change.leaving))
    if name == "identity":
        linked = look_at_linked(live, change)
        found += [*linked.objections, *_unconfirmed(change, [*live.cluster.machines, *linked.machines], linked.unseen)]
    return found


def _untrusted_signer(live: "LiveMesh", name: AuthorityName, change: TrustChange) -> Iterator[Objection]:
    needed = change.after.signing[0] & change.before.ids
    if name == "identity":
        untrusting = listed(pod.workload for pod in live.proxies if not needed <= pod.trusts)
        fix = f"{_RESTART} first."
    else:
        behind = (each.issued.name for each in live.authorities[name].rooted if not needed <= each.trusted)
        untrusting = listed(f"the caBundle for {server}" for server in behind)
        fix = "Run `pulumi up` with the old signer first."
    if untrusting:
        message = f"these do not trust {names(change.after.signers)} yet, and would reject what it signs: {untrusting}."
        yield change.objection("signer-not-trusted", "signer", change.signer_change, f"{message} {fix}")


def _root_in_use(change: TrustChange, holders: OldRootHolders) -> Iterator[Objection]:
    if holders.pods:
        wait = f", or wait until {holders.until:%Y-%m-%d %H:%M:%S} UTC" if holders.until else ""
        message = (
            f"these may still hold a certificate that chains to {names(change.leaving)}: "
            f"{listed(pod.workload for pod in holders.pods)}. {_RESTART}{wait}."
        )
        yield change.objection("root-in-use", "roots", change.removal, message)


def _unconfirmed(change: TrustChange, machines: Sequence[str], clusters: Sequence[str]) -> Iterator[Objection]:
    """Machines, and linked clusters that cannot be read, must take the same steps. Nothing shows whether they have."""
    steps, tasks = [], []
    if change.moves_signer:
        steps.append(change.signer_change)
        tasks.append(f"trusts {names(change.after.signers)}")
    if leaving := [anchor for anchor in change.leaving if not anchor.has_expired(change.now)]:
        steps.append(f"remove {labels(leaving)}")
        tasks.append(f"holds no certificate that chains to {names(leaving)}")
    setting, step, task = "signer" if change.moves_signer else "roots", ", ".join(steps), " and ".join(tasks)
    if steps and machines:
        message = f"machines cannot be observed from here. Make sure that each of these {task}: {listed(machines)}."
        yield change.objection("machines-unconfirmed", setting, step, message)
    if steps and clusters:
        message = (
            f"these linked clusters cannot be read from here:{lines(clusters)}Mend that, or make sure that each {task}."
        )
        yield change.objection("clusters-unconfirmed", setting, step, message)


GUARD = Guard(
    _objections,
    (
        "roots-swapped",
        "root-replaced",
        "signer-not-trusted",
        "root-in-use",
        SIGNER_NOT_TRUSTED,
        ROOT_IN_USE,
        "machines-unconfirmed",
        "clusters-unconfirmed",
    ),
)
