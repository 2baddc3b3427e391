"""Carries a rotation through, one step at a time, looking at the files and the clusters anew before each.

One stack rotates its own trust anchor. The linked ones follow: they copy the new one, and later drop the old one.
"""

from collections.abc import Sequence
from dataclasses import replace
from threading import Event

from linkerd_stack.checks.guards.linked_trust import SIGNER_NOT_TRUSTED
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, Refused, errors_in
from linkerd_stack.operations.edits import write
from linkerd_stack.operations.members import Member, together
from linkerd_stack.operations.rotation.copies import Copying, Originals
from linkerd_stack.operations.rotation.edits import rotation_edit
from linkerd_stack.operations.rotation.elsewhere import tasks_elsewhere
from linkerd_stack.operations.rotation.follow import copying_of, follow, not_applied
from linkerd_stack.operations.rotation.position import Goal, Position, find_position
from linkerd_stack.operations.rotation.steps import remaining_steps
from linkerd_stack.settings.authorities import Authority, authorities

_POLL_SECONDS = 0.5


class Rotation:
    def __init__(self, members: Sequence[Member], goal: Goal, elsewhere: Sequence[str] = ()) -> None:
        """The first member rotates. `elsewhere` names the linked clusters whose files this project cannot edit."""
        self.members, self._goal, self._elsewhere = members, goal, elsewhere
        self._own, *self._linked = members
        self.behind: list[Copying] = []
        """The linked stacks that have a step to take, as of the last `position`."""

    @property
    def authority(self) -> Authority:
        return authorities(self._own.stack.settings)[self._goal.authority]

    def position(self) -> Position:
        at = find_position(live := self._own.reload(), self._goal)
        originals = self._originals(live, at) if self._linked else Originals("")
        copying = together(self._linked, lambda member: copying_of(member, originals))
        self.behind = [each for each in copying if each.action != "done"]
        if self.behind and (at.action == "done" or (at.is_start and not at.expired and not self._goal.to)):
            at = Position("retire", "follow", None, at.old or at.new)
        elif self.behind and not at.expired and (at.phase, at.action) in (("sign", "edit"), ("trust", "follow")):
            at = replace(at, phase="trust", action="follow")
        if self.behind and at.phase == "trust":
            # Their own steps say what is missing.
            at = replace(at, findings=[each for each in at.findings if each.code != SIGNER_NOT_TRUSTED])
        if self._elsewhere:
            at = replace(at, findings=[*at.findings, *tasks_elsewhere(self._elsewhere, self._originals(live, at), at)])
        return at

    def steps(self, at: Position) -> list[str]:
        return remaining_steps(self._own.stack.settings, self.authority, at, self._own.stack.name, self.behind)

    def write_edits(self, at: Position) -> dict[str, str]:
        """All that are safe now. Returns them in words, by file."""
        done = {}
        if at.action == "edit" and not errors_in(at.findings):
            done[self._own.stack.file.path] = self.steps(at)[0]
            write(rotation_edit(self._own.stack, self.authority, at))
            if self._linked:
                self.position()
        for each in (each for each in self.behind if each.action == "edit"):
            done[each.stack.file.path] = each.steps[0]
            write(each.edit())
        return done

    def carry_through(self) -> Position:
        """Raises Refused at a step that cannot be taken, from where another run goes on."""
        were_killed = together(self.members, lambda member: member.updates.recover())
        unfinished = [member for member, was_killed in zip(self.members, were_killed, strict=True) if was_killed]
        at = self.position()
        # With one root and a killed update, it is the last `up` of a rotation that has to be finished.
        finishing = unfinished and at.is_start and not at.expired and not self._goal.to
        self._goal = replace(self._goal, to=at.old if finishing else self._goal.to or at.new, reverse=False)
        at = self.position() if finishing else at
        if at.is_start and not at.expired and not unfinished and not errors_in(at.findings):
            together(self.members, lambda member: member.updates.refuse_other_changes())
        else:
            # The cluster may be ahead of the state, which still protects the old root or holds its key.
            is_midway = not (at.is_start or at.action == "done")
            own = at.applied and not at.expired and (is_midway or self._own in unfinished)
            busy = {each.stack.name for each in self.behind if each.action != "restart"}
            linked = [each for each in self._linked if each in unfinished and each.stack.name not in busy]
            together([self._own] * own + linked, Member.up)
            at = self.position()
        while at.action != "done":
            self._take_step(at)
            at = self.position()
        return at

    def _take_step(self, at: Position) -> None:
        """Each cluster goes as far as it can without the others."""
        if at.lags and at.action in ("edit", "up"):
            self._own.restart(self._goal.authority, self._findings)
            at = self.position()
        if errors_in(at.findings) and at.action != "restart" and not (self.behind and at.action == "follow"):
            raise Refused(at.findings)
        if at.action == "edit":
            self._own.options.say("\n".join([self.steps(at)[0], *map(str, at.findings)]))
            write(rotation_edit(self._own.stack, self.authority, at, record=True))
            self._own.reload()
        applied = Event()
        together(
            self.members, lambda each: self._lead(at, applied) if each is self._own else self._follow(each, at, applied)
        )

    def _lead(self, at: Position, applied: Event) -> None:
        try:
            if at.action in ("edit", "up"):
                self._own.up()
                at = find_position(self._own.reload(), self._goal)
                if at.action == "up":
                    raise Refused([not_applied(self._own, self.authority.path)])
        finally:
            applied.set()
        if at.lags:
            self._own.restart(self._goal.authority, self._findings)

    def _follow(self, member: Member, at: Position, applied: Event) -> None:
        """Starts as soon as a generated root is in the cluster, which is well before `pulumi up` ends."""
        while True:
            has_ended, originals = applied.is_set(), self._originals(self._own.live(), at)
            if has_ended or not originals.unknown:
                return follow(member, originals)
            applied.wait(_POLL_SECONDS)

    def _findings(self, live: LiveMesh) -> list[Finding]:
        return find_position(live, self._goal).findings

    def _originals(self, live: LiveMesh, at: Position) -> Originals:
        assert self.authority.signer
        return Originals.of(live.settings.multicluster.name or "", live, {at.new, self.authority.signer.name})
