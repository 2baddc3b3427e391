"""What the commands that work on a running mesh share."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import click

from linkerd_stack.cli.options import chosen_file, read_project
from linkerd_stack.findings import Finding, error
from linkerd_stack.settings.types import parse_duration

if TYPE_CHECKING:
    from linkerd_stack.operations.members import Member
    from linkerd_stack.operations.restart import RestartOptions
    from linkerd_stack.operations.stack import Stack


def duration(value: object) -> timedelta:
    """A type for click, which takes its name for the help."""
    return parse_duration(value)


wave_size_option = click.option(
    "--wave-size",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    help="How many workloads restart at the same time.",
)
timeout_option = click.option(
    "--timeout",
    type=duration,
    default="10m",
    show_default=True,
    help="How long one workload may take to become healthy.",
)


def chosen_stack(stack: str | None, config_file: str | None) -> "Stack":
    from linkerd_stack.operations.stack import load_stack

    return load_stack(chosen_file(stack, config_file), read_project, stack)


def steps_left(steps: Sequence[str]) -> str:
    return "\n".join(["Steps left:", *(f"  {number}. {step}" for number, step in enumerate(steps, start=1))])


def commit_advice(members: Sequence["Member"]) -> str:
    """Names every file, since a run that was killed may have edited the others."""
    files = " and ".join(each.stack.file.path for each in members)
    return f"Commit {files}." if any(each.was_edited for each in members) else ""


def not_yet_applied(stack: "Stack", path: str) -> Finding:
    message = f"the cluster is behind {stack.file.path}. Run `pulumi up -s {stack.name}`, then run this again."
    return stack.file.locate(error("not-applied", path, message))


def restart_options(wave_size: int, timeout: timedelta, as_json: bool) -> "RestartOptions":
    """Beside JSON, progress goes to standard error."""
    from linkerd_stack.operations.restart import RestartOptions

    say = partial(click.echo, err=as_json)
    if not (sys.stderr if as_json else sys.stdout).isatty():
        return RestartOptions(wave_size, timeout, say)
    from linkerd_stack.cli.progress_bar import progress_bar

    return RestartOptions(wave_size, timeout, say, partial(progress_bar, stderr=as_json))
