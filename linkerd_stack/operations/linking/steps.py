"""The steps of linking and unlinking, in words."""

from linkerd_stack.operations.linking.position import Phase, Position

_EDITS: dict[Phase, str] = {
    "postpone": "Take the link out of linkerd:multicluster until trust holds both ways",
    "trust": "Add each cluster's trust anchors to the other's linkerd:trust",
    "link": "List the link in linkerd:multicluster of both stacks",
    "unmirror": "Set `mirror: false` on the link in both stacks",
    "unlink": "Take the link out of linkerd:multicluster of both stacks",
    "distrust": "Remove each cluster's trust anchors from the other's linkerd:trust",
}
_EFFECTS: dict[Phase, str] = {
    "link": "which passes each cluster's credentials to the other",
    "unmirror": "which removes the mirrored Services",
    "unlink": "which revokes the credentials",
}
_ORDERS: tuple[tuple[Phase, ...], ...] = (("postpone", "trust", "link"), ("unmirror", "unlink", "distrust"))


def remaining_steps(at: Position, source: str, target: str) -> list[str]:
    """From this position on. The first is the next one."""
    phases = next((order[order.index(at.phase) :] for order in _ORDERS if at.phase in order), ())
    steps = []
    for phase in phases:
        is_begun = phase == at.phase and not at.edits
        stacks = [each.name for each in at.unapplied] if is_begun else [source, target]
        steps += [] if is_begun else [_EDITS[phase]]
        if phase in _EFFECTS:
            # The first stack can take the second's credentials only after the second has made them.
            order = [*stacks, source] if phase == "link" and len(stacks) == 2 else stacks
            steps.append(f"Run {', then '.join(f'`pulumi up -s {name}`' for name in order)}, {_EFFECTS[phase]}")
        elif phase == at.phase:
            steps += [step for each in at.copying for step in each.steps[each.action == "edit" :]]
        elif phase != "postpone":
            steps.append("Run `pulumi up` and `linkerd-stack restart` in both stacks")
    return steps
