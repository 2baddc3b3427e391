"""`linkerd-stack check`."""

from datetime import timedelta

import click

from linkerd_stack.checks.expiry import root_failing_within
from linkerd_stack.checks.review import review_stack_file
from linkerd_stack.cli.github import annotation
from linkerd_stack.cli.options import (
    chosen_files,
    config_file_option,
    cwd_option,
    json_option,
    min_root_days_option,
    read_project,
    stack_option,
)
from linkerd_stack.cli.report import finish, refusals_reported
from linkerd_stack.findings import errors_in
from linkerd_stack.own_program.review import meshes_of, with_linked_stacks


@click.command()
@stack_option
@config_file_option
@cwd_option
@json_option
@min_root_days_option
@click.option("--github", is_flag=True, help="Print annotations for GitHub Actions, on the lines at fault.")
def check(stack: str | None, config_file: str | None, as_json: bool, min_root_days: int, github: bool) -> None:
    """Find what is wrong with one stack file, or with all of them."""
    with refusals_reported(as_json):
        files = chosen_files(stack, config_file)
    with root_failing_within(timedelta(days=min_root_days)):
        reviews = [review_stack_file(file, read_project) for file in files]
        by_stack = [list(meshes_of(review).values()) or [review] for review in reviews]
        meshes = [mesh for each in by_stack for mesh, _ in with_linked_stacks(each)]
    findings = list(dict.fromkeys(finding for mesh in meshes for finding in mesh.findings))
    if not findings and not as_json:
        click.echo(f"No findings in {', '.join(files)}.")
    if github and not as_json:
        click.echo("".join(map(annotation, findings)), nl=False)
        raise SystemExit(1 if errors_in(findings) else 0)
    finish(findings, as_json, files=files)
