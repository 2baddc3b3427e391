"""`linkerd-stack link`."""

from datetime import timedelta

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


@click.command()
@stack_option
@config_file_option
@cwd_option
@json_option
@click.option("--to", required=True, metavar="STACK", help="The other stack, of this project.")
@click.option(
    "--one-way/--two-way",
    default=None,
    help="Whether only --stack calls the other. Default: both ways, or as an existing link has it.",
)
@click.option("--remove", is_flag=True, help="Unlink the two, and then stop their trust in each other.")
@click.option("--apply", is_flag=True, help="Take every step: edits, `pulumi up` and restarts.")
@click.option("--dry-run", is_flag=True, help="Print the steps that are left, and change nothing.")
@wave_size_option
@timeout_option
def link(
    stack: str | None,
    config_file: str | None,
    as_json: bool,
    to: str,
    one_way: bool | None,
    remove: bool,
    apply: bool,
    dry_run: bool,
    wave_size: int,
    timeout: timedelta,
) -> None:
    """Write the next safe edit that links two stacks' clusters, or with --apply carry all of it through."""
    if remove and one_way is not None:
        raise click.UsageError("--remove unlinks both ways. To keep one way, give --one-way alone.")

    from linkerd_stack.operations.linking.drive import Linking
    from linkerd_stack.operations.linking.position import Goal
    from linkerd_stack.operations.members import connected

    options = restart_options(wave_size, timeout, as_json)
    with refusals_reported(as_json):
        stacks = [chosen_stack(stack, config_file), chosen_stack(to, None)]
        if stacks[0].file.name == stacks[1].file.name:
            raise click.BadParameter("expected another stack than --stack.", param_hint="--to")
        for in_code in filter(None, (each.in_code for each in stacks)):
            message = "the mesh's settings are in code, and `link` can edit only stack files. See docs/linked-trust.md."
            raise Refused([Finding("settings-in-code", "error", "", message, in_code.file)])
        with connected(stacks, options) as members:
            linking = Linking(
                members[0], members[1], Goal(remove, None if one_way is None else not one_way), options.say
            )
            at = linking.carry_through() if apply and not dry_run else linking.position()
            findings = at.findings
            if at.edits and not dry_run:
                at, findings = linking.write_edits(at), []
            elif not dry_run:
                findings += [not_yet_applied(each, "multicluster") for each in at.unapplied]
                findings += [not_yet_applied(each.stack, "trust") for each in at.copying if each.action == "up"]
    steps, edited = linking.steps(at), [each.stack.file.path for each in members if each.was_edited]
    if steps:
        options.say(f"{steps_left(steps)}\nThis command, with the same flags, writes each edit when its turn comes.")
    else:
        state = "are not linked" if remove else "are linked, and trust each other"
        options.say(f"{stacks[0].name} and {stacks[1].name} {state}. {commit_advice(members)}".rstrip())
    finish(findings, as_json, phase=at.phase, done=not steps, editedFiles=edited, steps=steps)
