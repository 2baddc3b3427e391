"""What the commands that work on a running mesh share."""

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from linkerd_stack.cli.options import chosen_file, read_project
from linkerd_stack.settings.types import parse_duration

if TYPE_CHECKING:
    from linkerd_stack.operations.stack import Stack


def duration(value: object) -> timedelta:
    """A type for click, which takes its name for the help."""
    return parse_duration(value)


wave_size_option = click.option(
    "--wave-size", type=click.IntRange(min=1), default=5, show_default=True, help="Workloads that restart at once."
)
timeout_option = click.option(
    "--timeout", type=duration, default="10m", show_default=True, help="How long a wave may take to become healthy."
)


def chosen_stack(stack: str | None, config_file: str | None) -> "Stack":
    from linkerd_stack.operations.stack import load_stack

    return load_stack(chosen_file(stack, config_file), read_project, stack)


def progress(as_json: bool) -> Callable[[str], None]:
    """Beside JSON, it goes to standard error."""
    return lambda line: click.echo(line, err=as_json)
