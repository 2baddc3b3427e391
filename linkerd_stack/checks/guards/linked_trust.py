"""Trust between linked clusters, against what the proxies on both sides trust and hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, listed
from linkerd_stack.checks.changes.old_roots import OldRootHolders
from linkerd_stack.checks.changes.snapshots import Anchor, TrustSnapshot, names
from linkerd_stack.checks.changes.trust_change import TrustChange

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.mesh import LiveMesh

SIGNER_NOT_TRUSTED, ROOT_IN_USE = "linked-signer-not-trusted", "linked-root-in-use"
LINK_NOT_TRUSTED = "link-not-trusted"


@dataclass
class Linked:
    """What the linked clusters show about a change of this cluster's trust."""

    objections: list[Objection] = field(default_factory=list)
    machines: list[str] = field(default_factory=list)
    """Theirs, which must trust a new signer too."""
    unseen: list[str] = field(default_factory=list)
    """The clusters that could not be read, each with the reason."""


def look_at_linked(live: "LiveMesh", change: TrustChange) -> Linked:
    leaving = [anchor for anchor in change.leaving if not anchor.has_expired(change.now)]
    found = Linked()
    unseen: dict[str, str] = {}
    if change.moves_signer:
        answers = live.linked.ask(lambda mesh: mesh.not_trusting(change.after.signing[0]))
        if behind := {name: workloads for name, workloads in answers.given.items() if workloads}:
            found.objections.append(_signer_not_trusted(change, behind))
        machines = live.linked.ask(lambda mesh: list(mesh.cluster.machines))
        found.machines = [f"{each} of {name}" for name, every in machines.given.items() for each in every]
        unseen |= machines.missing | answers.missing
    if leaving:
        # A cluster that has dropped a trust anchor has already shown that it holds nothing under it.
        holding = live.linked.ask(
            lambda mesh: mesh.old_root_holders("identity", [each for each in leaving if each.id in mesh.anchors])
        )
        if holders := {name: each for name, each in holding.given.items() if each.pods}:
            found.objections.append(_root_in_use(change, leaving, holders))
        unseen |= holding.missing
    found.unseen = [f"{name} ({why})" for name, why in unseen.items()]
    if (change.moves_signer or leaving) and not live.settings.multicluster.enabled:
        # The stack's own extension has an account for each cluster that calls in. Another's shows none of them.
        found.unseen += [f"any that calls in through {each}" for each in live.cluster.multicluster_namespaces]
    return found


def _signer_not_trusted(change: TrustChange, behind: dict[str, list[str]]) -> Objection:
    where = "; ".join(f"in {name}: {listed(workloads)}" for name, workloads in behind.items())
    message = (
        f"linked clusters do not trust {names(change.after.signers)} yet, and would reject what it signs ({where}). "
        "Add it to `trust.roots` there, and run `pulumi up` and `linkerd-stack restart` there. `linkerd-stack rotate` "
        "takes these steps in order."
    )
    return change.objection(SIGNER_NOT_TRUSTED, "signer", change.signer_change, message)


def _root_in_use(change: TrustChange, leaving: Sequence[Anchor], holders: dict[str, OldRootHolders]) -> Objection:
    where = "; ".join(f"in {name}: {listed(pod.workload for pod in each.pods)}" for name, each in holders.items())
    ends = [each.until for each in holders.values() if each.until]
    fix = (
        f"Run `linkerd-stack restart` there, or wait until {max(ends):%Y-%m-%d %H:%M:%S} UTC."
        if len(ends) == len(holders)
        else "It still signs there. Rotate it in that stack, or unlink first: `linkerd-stack link --remove`."
    )
    # A cluster knows a copy only by the name that its own cluster gave it, which a root here may have too.
    message = (
        f"this removes {names(leaving)} of {listed(holders)}, where certificates may still chain to it ({where}). {fix}"
    )
    return change.objection(ROOT_IN_USE, "roots", change.removal, message)


def _new_links(change: Change) -> Iterator[Objection]:
    """A federated Service sends requests to a linked cluster at once, so trust must hold before the link is made."""
    live, after, links = change.live, change.after.trust.get("identity"), change.settings.multicluster.active_links
    if not (change.linked and after and links):
        return
    mirrors = {link.name: link.mirror for link in links}
    new = [
        link
        for link in change.linked.with_offers(change.offers)
        if link.name in mirrors and (not link.secret or (mirrors[link.name] and not link.link))
    ]
    reachable = [link for link in new if link.offer or link.secret]
    answers = change.linked.ask(lambda mesh: trust_gaps(live, mesh) if live else _first_gaps(after, mesh), reachable)
    for index, name in enumerate(mirrors):
        path = f"multicluster.links[{index}]"
        if name in answers.missing:
            message = (
                f"{name} cannot be read from here ({answers.missing[name]}). Make sure that the proxies of each "
                "cluster trust the other's signer."
            )
            yield Objection("clusters-unconfirmed", path, f"link {name}", message)
        elif any(link.name == name for link in new) and (gaps := answers.given.get(name, _own_gaps(live, after, name))):
            message = (
                f"requests between this cluster and {name} would fail, because {', and '.join(gaps)}. Leave the link "
                "out until both clusters trust each other and have restarted: `linkerd-stack link` does that in order."
            )
            yield Objection(LINK_NOT_TRUSTED, path, f"link {name}", message)


def trust_gaps(own: "LiveMesh", other: "LiveMesh", *, surely: bool = False) -> list[str]:
    """In words. `surely` leaves out the proxies whose bundle cannot be seen."""
    return _in_words(own.rejecting(other, surely=surely), other.rejecting(own, surely=surely))


def _first_gaps(after: TrustSnapshot, other: "LiveMesh") -> list[str]:
    """Of a mesh that this update installs."""
    return _in_words(["every proxy"] * after.ids.isdisjoint(other.signing), other.not_trusting(after.signing[0]))


def _in_words(here: Sequence[str], there: Sequence[str] = ()) -> list[str]:
    return [
        *[f"these here do not trust its certificates: {listed(here)}"] * bool(here),
        *[f"these there do not trust this cluster's: {listed(there)}"] * bool(there),
    ]


def _own_gaps(live: "LiveMesh | None", after: TrustSnapshot, name: str) -> list[str]:
    """Before the other cluster has made its offer. It checks its own proxies before it does."""
    theirs = frozenset(anchor.id for anchor in after.anchors if anchor.cluster == name)
    return _in_words(live.not_trusting(theirs) if live and theirs else [])


GUARD = Guard(_new_links, (LINK_NOT_TRUSTED,))
