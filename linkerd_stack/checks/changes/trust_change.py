"""A change of one authority's roots or signer, and the changes that no state of the cluster makes safe."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from linkerd_stack.checks.changes.objections import Objection
from linkerd_stack.checks.changes.snapshots import Anchor, TrustSnapshot, labels, names

_IN_STEPS = "Add the new root, move `signer`, then remove the old one, each in its own `up`: `linkerd-stack rotate`."


@dataclass(frozen=True)
class TrustChange:
    before: TrustSnapshot
    after: TrustSnapshot
    now: datetime

    @property
    def added(self) -> list[Anchor]:
        return [anchor for anchor in self.after.anchors if anchor.id not in self.before.ids]

    @property
    def leaving(self) -> list[Anchor]:
        return [anchor for anchor in self.before.anchors if anchor.id not in self.after.ids]

    @property
    def moves_signer(self) -> bool:
        return any(ids.isdisjoint(self.after.signing[0]) for ids in self.before.signing)

    @property
    def changes_anything(self) -> bool:
        return bool(self.added or self.leaving or self.moves_signer)

    @property
    def replaces_expired_signer(self) -> bool:
        """Nothing that it signed is valid any more, so no order of steps has anything left to protect."""
        signers = self.before.signers
        return bool(signers) and all(anchor.has_expired(self.now) for anchor in signers)

    @property
    def signer_change(self) -> str:
        return f"signer {labels(self.before.signers)} -> {labels(self.after.signers)}"

    @property
    def removal(self) -> str:
        return f"remove {labels(self.leaving)}"

    def objection(self, code: str, setting: str, change: str, message: str) -> Objection:
        path = self.after.path
        return Objection(code, f"{path}.{setting}", f"{path}: {change}", message, self.before.pin)

    def objections(self) -> Iterator[Objection]:
        if self.replaces_expired_signer:
            return
        before, after = self.before, self.after
        in_date = {str(anchor) for anchor in self.leaving if not anchor.has_expired(self.now)}
        replaced = [anchor for anchor in self.added if anchor.name in in_date]
        if before.ids.isdisjoint(after.own_ids):
            yield self._swap(bool(replaced))
            return
        if replaced:
            message = f"root {names(replaced)} keeps its name but gets another certificate. A new root takes a new "
            yield self.objection(
                "root-replaced", "roots", f"replace {labels(replaced)}", message + f"name. {_IN_STEPS}"
            )
        if self.moves_signer and before.ids.isdisjoint(after.signing[0]):
            message = (
                f"{names(after.signers)} would sign in the same step that adds it to the bundle, so nothing trusts it "
                f"yet. Keep {names(before.signers) or 'the old root'} as the signer for this `up`."
            )
            yield self.objection("signer-not-trusted", "signer", self.signer_change, message)
        if any(ids and ids.isdisjoint(after.ids) for ids in before.signing):
            signers = [anchor for anchor in before.signers if anchor in self.leaving]
            message = (
                f"{names(signers)} signs today, so live certificates chain to it. Keep it in `roots` until an earlier "
                "`up` has moved `signer` and those certificates are gone: `linkerd-stack rotate`."
            )
            yield self.objection("root-in-use", "roots", self.removal, message)

    def _swap(self, same_name: bool) -> Objection:
        before, after = self.before, self.after
        cause = "A root keeps its name but has another certificate. " if same_name else ""
        if before.pin:
            cause += (
                "If the stack file has not changed, the state is new or lost, or this is the wrong cluster: check the "
                "stack and kubernetes:context, restore the state, or list the live root with its `certificate`. "
            )
        message = (
            f"the mesh trusts {names(before.anchors)}, and this would swap every root at once for "
            f"{names(after.anchors)}, so old and new pods would reject each other. {cause}{_IN_STEPS}"
        )
        return self.objection("roots-swapped", "roots", f"{labels(before.anchors)} -> {labels(after.anchors)}", message)
