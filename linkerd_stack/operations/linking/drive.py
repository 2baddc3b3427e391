"""Links or unlinks two stacks, one step at a time, looking at the files and the clusters anew before each."""

from collections import Counter
from collections.abc import Callable

from linkerd_stack.findings import Refused
from linkerd_stack.operations.edits import write
from linkerd_stack.operations.linking.position import Goal, Position, Side, find_position
from linkerd_stack.operations.linking.steps import remaining_steps
from linkerd_stack.operations.members import Member, together
from linkerd_stack.operations.rotation.follow import follow, not_applied

# One to make each cluster's credentials, and one to take the other's.
_MOST_ROUNDS = 2


class Linking:
    def __init__(self, source: Member, target: Member, goal: Goal, say: Callable[[str], None]) -> None:
        self._members, self._goal, self._say = (source, target), goal, say

    def position(self) -> Position:
        return find_position(*self._sides(), self._goal)

    def steps(self, at: Position) -> list[str]:
        return remaining_steps(at, *(member.stack.name for member in self._members))

    def write_edits(self, at: Position) -> Position:
        """All that are safe with no `pulumi up` between them."""
        return self._write(self._write(at) if at.phase == "postpone" else at)

    def _write(self, at: Position) -> Position:
        if not at.edits:
            return at
        write(*at.edits)
        self._say(f"Edited {' and '.join(each.stack.file.path for each in at.edits)}: {self.steps(at)[0]}.")
        return self.position()

    def carry_through(self) -> Position:
        """Raises Refused at a step that cannot be taken, from where another run goes on."""
        members, rounds = self._members, Counter[str]()
        were_killed = together(members, lambda member: member.updates.recover())
        unapplied = {member.stack.name for member, was_killed in zip(members, were_killed, strict=True) if was_killed}
        at = self.position()
        at = self._write(at) if at.phase == "postpone" else at
        if not unapplied and at.edits and not self._is_midway(at):
            together(members, lambda member: member.updates.refuse_other_changes())
        elif not at.edits or at.phase != "trust":
            at = self._up(unapplied - {each.stack.name for each in at.copying if each.action != "restart"}, at)
        while at.phase != "done":
            unapplied = {each.stack.name for each in at.edits}
            at = self.write_edits(at)
            if at.copying:
                source, target = self._sides()
                originals = dict(
                    zip(members, (target.originals(self._goal), source.originals(self._goal)), strict=True)
                )
                together(members, lambda member: follow(member, originals[member]))  # noqa: B023
                at = self.position()
            elif unapplied := unapplied | {each.name for each in at.unapplied}:
                rounds[at.phase] += 1
                if rounds[at.phase] > _MOST_ROUNDS:
                    raise Refused(
                        [not_applied(each, "multicluster") for each in members if each.stack.name in unapplied]
                    )
                at = self._up(unapplied, at)
        return at

    def _is_midway(self, at: Position) -> bool:
        """Whether an earlier run has edited one file and not the other."""
        return any(each.action == "up" for each in at.copying) or (
            len(at.edits) == 1 and at.phase in ("link", "unlink")
        )

    def _up(self, names: set[str], at: Position) -> Position:
        together([member for member in self._members if member.stack.name in names], Member.up)
        return self.position() if names else at

    def _sides(self) -> tuple[Side, Side]:
        here, there = together(self._members, Member.reload)
        source, target = (member.stack for member in self._members)
        return Side(source, target, live=here), Side(target, source, live=there)
