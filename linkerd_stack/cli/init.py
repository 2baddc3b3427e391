"""`linkerd-stack init`."""

import os
import re
import shlex
from pathlib import Path

import click

from linkerd_stack.cli.options import cwd_option, json_option
from linkerd_stack.cli.report import finish, refusals_reported
from linkerd_stack.init.package import source_of
from linkerd_stack.init.project import write_project
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.stack_file import stack_files

_NEXT = """
Next, set kubernetes:context in each stack file, and run:
  cd {folder}
  python3 -m venv venv && source venv/bin/activate
  pip install -r requirements.txt
  linkerd-stack check
  pulumi stack init {stack}
  linkerd-stack discover -s {stack} --write teams/platform.yaml    # finds your workloads, and prints the next steps
  pulumi up"""


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--stack", "-s", "stacks", multiple=True, help="An environment. Repeatable. Default: dev and prod.")
@click.option("--source", help="A git URL or a wheel of this package. Default: where this copy came from.")
@cwd_option
@json_option
def init(folder: Path, stacks: tuple[str, ...], source: str | None, as_json: bool) -> None:
    """Write a project for your own repository. No file is ever overwritten."""
    # Pulumi also takes organization/project/stack.
    names = [stack.rpartition("/")[2] for stack in stacks]
    if not all(re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII) for name in names):
        message = "expected at most 100 letters, digits, hyphens, underscores and dots. Repeat --stack for each name."
        raise click.BadParameter(message, param_hint="--stack")
    with refusals_reported(as_json):
        names = names or list(stack_files(folder, files_in(folder))) or ["dev", "prod"]
        outcome = write_project(folder, names, source_of(source))
    if not as_json:
        for verb, paths in (("Wrote", outcome.written), ("Kept ", outcome.kept)):
            click.echo("".join(f"{verb} {os.path.normpath(folder / path)}\n" for path in paths), nl=False)
        if outcome.written:
            click.echo(_NEXT.format(folder=shlex.quote(str(folder)), stack=names[0]))
    finish(outcome.findings, as_json, written=outcome.written, kept=outcome.kept)
