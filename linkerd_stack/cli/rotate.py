"""`linkerd-stack rotate`."""

import re
from datetime import timedelta
from typing import get_args

import click

from linkerd_stack.cli.operating import (
    chosen_stack,
    commit_advice,
    not_yet_applied,
    restart_options,
    steps_left,
    timeout_option,
    wave_size_option,
)
from linkerd_stack.cli.options import config_file_option, cwd_option, json_option, stack_option
from linkerd_stack.cli.report import finish, refusals_reported
from linkerd_stack.findings import Finding, Refused
from linkerd_stack.settings.authorities import AuthorityName, authorities
from linkerd_stack.settings.types import DNS_LABEL


@click.command()
@stack_option
@config_file_option
@cwd_option
@json_option
@click.option("--authority", type=click.Choice(get_args(AuthorityName)), default="identity", show_default=True)
@click.option("--to", metavar="NAME", help="The root to end up with. Default: the newer of two, or root-<today>.")
@click.option("--reverse", is_flag=True, help="Go back to the old root, and remove the new one.")
@click.option("--apply", is_flag=True, help="Take every step: edits, `pulumi up` and restarts.")
@click.option("--dry-run", is_flag=True, help="Print the steps that are left, and change nothing.")
@wave_size_option
@timeout_option
def rotate(
    stack: str | None,
    config_file: str | None,
    as_json: bool,
    authority: AuthorityName,
    to: str | None,
    reverse: bool,
    apply: bool,
    dry_run: bool,
    wave_size: int,
    timeout: timedelta,
) -> None:
    """Write the next safe edit of a root's rotation, or with --apply carry all of it through."""
    if to is not None and reverse:
        raise click.UsageError("--to and --reverse both choose the root to keep; give one of them.")
    if to is not None and not re.fullmatch(DNS_LABEL, to):
        raise click.BadParameter("expected at most 63 lower-case letters, digits and inner hyphens.", param_hint="--to")

    from linkerd_stack.operations.members import connected
    from linkerd_stack.operations.rotation.drive import Rotation
    from linkerd_stack.operations.rotation.elsewhere import linked_stacks
    from linkerd_stack.operations.rotation.position import Goal

    options = restart_options(wave_size, timeout, as_json)
    with refusals_reported(as_json):
        chosen = chosen_stack(stack, config_file)
        if authority not in authorities(chosen.settings):
            raise click.BadParameter(f"{authority} is not enabled in {chosen.file.path}.", param_hint="--authority")
        if chosen.in_code and not dry_run:
            message = (
                "the mesh's settings are in code, and `rotate` can edit only a stack file. Run it with --dry-run, "
                "take the next step that it prints yourself, and repeat."
            )
            raise Refused([Finding("settings-in-code", "error", "", message, chosen.in_code.file)])
        linked, elsewhere = linked_stacks(chosen) if authority == "identity" else ([], [])
        with connected([chosen, *linked], options) as members:
            rotation = Rotation(members, Goal(authority, to, reverse), elsewhere)
            at = rotation.carry_through() if apply and not dry_run else rotation.position()
            steps = rotation.steps(at)
            findings = [*at.findings, *(finding for each in rotation.behind for finding in each.findings)]
            edits = {} if dry_run or at.action == "done" else rotation.write_edits(at)
            if edits and linked:
                steps = rotation.steps(rotation.position())
            elif edits:
                del steps[0]
    for file, edit in edits.items():
        options.say(f"Edited {file}: {edit}.")
    if edits:
        # What held this cluster's own step back is among the steps left.
        findings = [each for each in findings if each.severity != "error"]
    elif not dry_run:
        behind = [members[0].stack] * (at.action == "up") + [
            each.stack for each in rotation.behind if each.action == "up"
        ]
        findings += [not_yet_applied(each, rotation.authority.path) for each in behind]
    if at.action == "done":
        advice = commit_advice(members) or "To start one, name a new root with --to."
        options.say(f"`{at.new}` is the signer, and no rotation is under way. {advice}")
    else:
        options.say(steps_left(steps))
    place = {"authority": authority, "phase": at.phase, "old": at.old, "new": at.new, "done": at.action == "done"}
    files = {"edited": next(iter(edits), None), "editedFiles": list(edits)}
    finish(list(map(members[0].stack.file.locate, findings)), as_json, **place, **files, steps=steps)
