"""Whether the files of two linked stacks trust each other's signer."""

from collections.abc import Iterator
from datetime import UTC, datetime

from linkerd_stack.checks.changes.snapshots import Anchor, trust_snapshot
from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import authorities


def missing_trust(path: str, stacks: dict[str, MeshSettings]) -> Iterator[Finding]:
    """`stacks` has the two by their names. Even a one-way link needs both: each proxy verifies the other."""
    source, target = stacks
    for signing, trusting in ((target, source), (source, target)):
        signer = authorities(stacks[signing])["identity"].signer
        copies = _copies(stacks[signing], stacks[trusting])
        if not signer or copies[signer.name]:
            continue
        message = (
            f"{trusting} does not trust `{signer.name}`, which signs in {signing}, so every request between them would "
            f"fail. `linkerd-stack link -s {source} --to {target}` writes the edits in a safe order."
        )
        # An expired signer is replaced at once, and a generated root can be copied only after that.
        is_emergency = any(anchor.has_expired(datetime.now(UTC)) for each in copies.values() for anchor in each)
        yield (warning if is_emergency else error)("missing-trust", path, message)


def _copies(signing: MeshSettings, trusting: MeshSettings) -> dict[str, list[Anchor]]:
    """For each root that one stack can sign with, the other's anchors that stand for it."""
    own, other = authorities(signing)["identity"], authorities(trusting)["identity"]
    anchors, theirs = trust_snapshot(own, {}).anchors, trust_snapshot(other, {}).anchors
    their_roots = {root.name: root for root in other.trust.roots}
    found: dict[str, list[Anchor]] = {}
    for root in filter(own.can_sign, own.trust.roots):
        first = next(anchor for anchor in anchors if anchor.name == root.name)
        found[root.name] = []
        for each in theirs:
            their_root = their_roots[str(each.name)]
            # A generated root is in no file. Its certificate bears its name, and `cluster` says whose it is.
            if root.generated:
                is_same = their_root.cluster == signing.multicluster.name and each.label == root.name
            elif their_root.generated:
                is_same = root.cluster == trusting.multicluster.name and first.label == each.name
            else:
                is_same = each.id == first.id
            found[root.name] += [each] * is_same
    return found
