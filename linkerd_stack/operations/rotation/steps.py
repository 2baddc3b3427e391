"""The steps of a rotation, in words."""

from linkerd_stack.operations.rotation.position import Action, Phase, Position
from linkerd_stack.settings.authorities import Authority


def remaining_steps(authority: Authority, at: Position) -> list[str]:
    """From this position on. The first is the next one."""
    if at.action == "done":
        return []
    path, old, new = f"linkerd:{authority.path}", f"`{at.old}`" if at.old else "the old root", f"`{at.new}`"
    steps: dict[tuple[Phase, Action], str] = {
        ("trust", "edit"): f"Add the root {new} to {path}",
        ("trust", "up"): f"Run `pulumi up`, which puts {new} in the bundle",
        ("trust", "restart"): f"Run `linkerd-stack restart`, so that every proxy trusts {new}",
        ("sign", "edit"): f"Make {new} the signer of {path}",
        ("sign", "up"): f"Run `pulumi up`, which has certificates issued under {new}",
        ("sign", "restart"): f"Run `linkerd-stack restart`, so that no pod holds a certificate under {old}",
        ("retire", "edit"): f"Remove {old} from {path}",
        ("retire", "up"): f"Run `pulumi up`, which takes {old} out of the bundle for good",
        ("retire", "restart"): f"Run `linkerd-stack restart`, so that no proxy trusts {old}",
    }
    left_out: list[tuple[Phase, Action]] = []
    if authority.name != "identity":
        left_out += [("trust", "restart"), ("retire", "restart")]
    if at.expired and at.is_start:
        steps["trust", "edit"] += f" as its signer, since {old} has expired"
        left_out += [("trust", "up"), ("trust", "restart"), ("sign", "edit")]
    order = list(steps)
    first, *later = order[order.index((at.phase, at.action)) :]
    return [steps[first], *(steps[step] for step in later if step not in left_out)]
