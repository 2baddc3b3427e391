"""Which linked stacks a rotation can edit, and what to do by hand in the others."""

from collections.abc import Iterator, Sequence

from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.guards.linked_trust import SIGNER_NOT_TRUSTED
from linkerd_stack.findings import Finding, warning
from linkerd_stack.operations.rotation.copies import Originals, copy_of
from linkerd_stack.operations.rotation.position import Position
from linkerd_stack.operations.stack import Stack, load_stack
from linkerd_stack.settings.linked_files import linked_file
from linkerd_stack.settings.yaml_editor import block_text

_THEN = "Then run `pulumi up` and `linkerd-stack restart` there."


def linked_stacks(stack: Stack) -> tuple[list[Stack], list[str]]:
    """Those whose settings are in a file of this project, and the names of the other linked clusters."""
    here, elsewhere = [], []
    for link in stack.settings.multicluster.active_links:
        path = linked_file(stack.file, link)
        other = load_stack(path, stack.file.read, link.stack) if path else None
        listed_there = [each.name for each in other.settings.multicluster.active_links] if other else []
        # A stack that does not list the link has not agreed to trust this one.
        if other and not other.in_code and stack.settings.multicluster.name in listed_there:
            here.append(other)
        else:
            elsewhere.append(link.name)
    return here, elsewhere


def tasks_elsewhere(clusters: Sequence[str], originals: Originals, at: Position) -> Iterator[Finding]:
    where = f"no stack file of this project has the other end of the link to {listed(clusters)}."
    is_unseen = any(each.code in (SIGNER_NOT_TRUSTED, "clusters-unconfirmed") for each in at.findings)
    if at.phase != "retire" and (is_unseen or at.lags) and (pem := originals.needed.get(at.new)):
        entry = block_text([copy_of(originals.cluster, at.new, pem)], 2)
        yield warning("linked-elsewhere", "trust", f"{where} Add this to `trust.roots` there:{entry}\n{_THEN}")
    elif (at.phase, at.action) == ("retire", "edit") and not at.shared:
        message = (
            f"{where} After this step's `pulumi up`, remove the copy of `{at.old}` from `trust.roots` there. {_THEN}"
        )
        yield warning("linked-elsewhere", "trust", message)
