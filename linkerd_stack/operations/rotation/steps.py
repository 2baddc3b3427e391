"""The steps of a rotation, in words."""

from collections.abc import Sequence

from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.operations.rotation.copies import Copying
from linkerd_stack.operations.rotation.position import Action, Phase, Position
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority


def remaining_steps(
    settings: MeshSettings, authority: Authority, at: Position, stack: str = "", behind: Sequence[Copying] = ()
) -> list[str]:
    """From this position on. The first is the next one. `behind` has the linked stacks with steps to take now."""
    if at.action == "done":
        return []
    path, old, new = f"linkerd:{authority.path}", f"`{at.old}`" if at.old else "the old root", f"`{at.new}`"
    linked = listed(link.name for link in settings.multicluster.active_links if authority.name == "identity")
    up, restart = (
        f"`{each}{f' -s {stack}' if linked and stack else ''}`" for each in ("pulumi up", "linkerd-stack restart")
    )
    there = f"{linked or 'the linked clusters'}, and run `pulumi up` and `linkerd-stack restart` there"
    steps: dict[tuple[Phase, Action], str] = {
        ("trust", "edit"): f"Add the root {new} to {path}",
        ("trust", "up"): f"Run {up}, which puts {new} in the bundle",
        ("trust", "restart"): f"Run {restart}, so that every proxy trusts {new}",
        ("trust", "follow"): f"Add a copy of {new} to {path} of {there}",
        ("sign", "edit"): f"Make {new} the signer of {path}",
        ("sign", "up"): f"Run {up}, which has certificates issued under {new}",
        ("sign", "restart"): f"Run {restart}, so that no pod holds a certificate under {old}",
        ("retire", "edit"): f"Remove {old} from {path}",
        ("retire", "up"): f"Run {up}, which takes {old} out of the bundle for good",
        ("retire", "restart"): f"Run {restart}, so that no proxy trusts {old}",
        ("retire", "follow"): f"Remove the copy of {old} from {path} of {there}",
    }
    left_out: list[tuple[Phase, Action]] = []
    if authority.name != "identity":
        left_out += [("trust", "restart"), ("retire", "restart")]
    if not linked:
        left_out += [("trust", "follow"), ("retire", "follow")]
    if at.expired and at.is_start:
        steps["trust", "edit"] += f" as its signer, since {old} has expired"
        left_out += [("trust", "up"), ("trust", "restart"), ("sign", "edit")]
    if at.shared:
        steps["retire", "edit"] = f"Stop signing with {old}, and keep it only as a trust anchor of {at.shared.cluster}"
        steps["retire", "up"] = f"Run {up}, which takes the key of {old} out of the cluster"
        left_out += [("retire", "restart"), ("retire", "follow")]
    order = list(steps)
    first, *later = order[order.index((at.phase, at.action)) :]
    left = {step: [steps[step]] for step in (first, *(step for step in later if step not in left_out))}
    if behind:
        # In place of the general words. While the signer moves, they come right after this cluster's next step.
        exact = [step for each in behind for step in each.steps]
        place = (at.phase, "follow")
        left |= {place: exact} if place in left else {first: [*left[first], *exact]}
    return [step for group in left.values() for step in group]
