"""Brings one stack's copies of a linked cluster's trust anchors up to date, in its file and in its proxies."""

from linkerd_stack.findings import Finding, Refused, error, errors_in
from linkerd_stack.operations.edits import write
from linkerd_stack.operations.members import Member, lag_in
from linkerd_stack.operations.rotation.copies import Copying, Originals, find_copying


def copying_of(member: Member, originals: Originals) -> Copying:
    live = member.reload()
    return find_copying(member.stack, live, originals)


def follow(member: Member, originals: Originals) -> None:
    """Raises Refused at a step that cannot be taken."""
    at = copying_of(member, originals)
    must_apply = at.action in ("edit", "up")
    if at.action == "edit":
        member.options.say(at.steps[0])
        write(at.edit())
    if must_apply:
        _catch_up(member, originals)
        member.up()
    if _catch_up(member, originals).action != "done":
        raise Refused([not_applied(member, "trust")])


def _catch_up(member: Member, originals: Originals) -> Copying:
    at = copying_of(member, originals)
    if lag_in(at.findings):
        member.restart("identity", lambda live: find_copying(member.stack, live, originals).findings)
        at = copying_of(member, originals)
    if errors_in(at.findings):
        raise Refused(at.findings)
    return at


def not_applied(member: Member, path: str) -> Finding:
    message = (
        f"after `pulumi up` the cluster still differs from {member.stack.file.path}. Run `pulumi up --refresh`, "
        "and check that the program deploys this file's settings to this cluster."
    )
    return error("not-applied", path, message)
