"""Where linking or unlinking stands. As in a rotation, that follows from the two files and the two clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from linkerd_stack.cluster.live.links import credential_secrets, link_objects
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.operations.edits import Edit, after, load_edited
from linkerd_stack.operations.linking.entries import End, cluster_name
from linkerd_stack.operations.rotation.copies import Copying, Originals, find_copying
from linkerd_stack.operations.stack import Stack
from linkerd_stack.render.links import credentials_name

Phase = Literal["postpone", "trust", "link", "unmirror", "unlink", "distrust", "done"]


@dataclass(frozen=True)
class Goal:
    remove: bool = False
    both_ways: bool | None = None
    """Whether the target mirrors the source too. None keeps what its file says, and means yes for a new link."""


@dataclass(frozen=True)
class Position:
    """The step that comes next: edits, or else updates, or else what `copying` says."""

    phase: Phase
    edits: Sequence[Edit] = ()
    unapplied: Sequence[Stack] = ()
    copying: Sequence[Copying] = ()

    @property
    def findings(self) -> list[Finding]:
        return [finding for each in self.copying for finding in each.findings]


@dataclass(frozen=True)
class Side(End):
    live: LiveMesh = field(kw_only=True)

    @property
    def has_credentials(self) -> bool:
        secrets = credential_secrets(self.live.cluster, self.stack.settings.multicluster.namespace)
        return credentials_name(cluster_name(self.other)) in secrets

    @property
    def is_mirroring(self) -> bool:
        return any(each["metadata"]["name"] == cluster_name(self.other) for each in link_objects(self.live.cluster))

    def originals(self, goal: Goal) -> Originals:
        if goal.remove:
            return Originals(cluster_name(self.stack))
        originals = Originals.of(cluster_name(self.stack), self.live)
        if originals.unknown:
            message = f"the cluster does not have all of these trust anchors yet. Run `pulumi up -s {self.stack.name}`."
            raise Refused([self.stack.file.locate(error("not-applied", "trust.roots", message))])
        return originals


def find_position(source: Side, target: Side, goal: Goal) -> Position:
    pairs = (source, target), (target, source)
    if goal.remove and (at := _unlinking([source, target])):
        return at
    copying = [find_copying(side.stack, side.live, other.originals(goal)) for side, other in pairs]
    behind = [each for each in copying if each.action != "done"]
    edits = [each.edit() for each in behind if each.action == "edit"]
    if goal.remove:
        return Position("distrust" if behind else "done", edits, (), behind)
    mirrors = ((source, None if goal.both_ways is None else True), (target, goal.both_ways))
    if behind:
        if early := [_postponed(*each) for each in mirrors if each[0].entry and not each[0].has_credentials]:
            return Position("postpone", early)
        if edits:
            # A link that cannot work is refused now, before every pod has been restarted for it.
            after(
                *(
                    side.put(side.wanted_entry(mirror), each.edit())
                    for (side, mirror), each in zip(mirrors, copying, strict=True)
                )
            )
        return Position("trust", edits, (), behind)
    wanted = [(side, side.wanted_entry(mirror)) for side, mirror in mirrors]
    if edits := [side.put(entry) for side, entry in wanted if not side.is_linked_with(entry)]:
        return Position("link", edits)
    unapplied = [
        each.stack for each in (source, target) if not each.has_credentials or each.is_mirroring != each.mirrors
    ]
    return Position("link" if unapplied else "done", (), unapplied)


def _postponed(side: Side, mirror: bool | None) -> Edit:
    """`pulumi up` would refuse the link, and with it the trust that has to come first."""
    plain = side.new_entry(mirror)
    if "stack" not in plain or side.entry not in (plain, plain | {"mirror": mirror is not False}):
        message = (
            f"the link to {cluster_name(side.other)} can be made only after both clusters trust each other. Take its "
            "entry out of both files and run this again. Then put your own options back."
        )
        raise Refused([side.stack.file.locate(error("link-too-early", "multicluster.links", message))])
    return side.put(None)


def _refuse_if_needed(sides: Sequence[Side]) -> None:
    """Only once nothing is mirrored: until then, to remove a rule would cut off its callers."""
    findings = []
    for side in sides:
        contents = {side.stack.file.path: side.put(None).content()}
        try:
            load_edited(side.stack, contents)
        except Refused as refused:
            message = (
                f"this needs the link to {cluster_name(side.other)}, which mirrors nothing any more. Remove it, run "
                f"`pulumi up -s {side.stack.name}`, and then run this command again."
            )
            # Not with their own lines, which are those of the edited file.
            own = (
                replace(each, file=None, line=None) if each.file == side.stack.file.path else each
                for each in refused.findings
            )
            findings += [side.stack.file.locate(replace(each, code="link-needed", message=message)) for each in own]
    if findings:
        raise Refused(findings)


def _unlinking(sides: Sequence[Side]) -> Position | None:
    """Each cluster stops mirroring while it can still reach the other. Only then are the tokens revoked."""
    if edits := [side.put(side.wanted_entry(False)) for side in sides if side.mirrors]:
        return Position("unmirror", edits)
    if unapplied := [side.stack for side in sides if side.is_mirroring]:
        return Position("unmirror", (), unapplied)
    _refuse_if_needed([side for side in sides if side.entry])
    if edits := [side.put(None) for side in sides if side.entry]:
        return Position("unlink", edits)
    if unapplied := [side.stack for side in sides if side.has_credentials]:
        return Position("unlink", (), unapplied)
    return None
