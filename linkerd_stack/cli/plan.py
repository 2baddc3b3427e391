"""`linkerd-stack plan`."""

from pathlib import Path

import click

from linkerd_stack.checks.review import for_deployment, review_stack_file
from linkerd_stack.cli.options import (
    chosen_file,
    config_file_option,
    cwd_option,
    json_option,
    read_project,
    stack_option,
)
from linkerd_stack.cli.report import finish, refusals_reported
from linkerd_stack.findings import errors_in
from linkerd_stack.own_program.review import meshes_of, with_linked_stacks
from linkerd_stack.redaction import redacted_text
from linkerd_stack.render.parts import enabled_parts


@click.command()
@stack_option
@config_file_option
@cwd_option
@json_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write objects, Helm values and the access graph here.",
)
@click.option("--render", is_flag=True, help="With --out: add what the charts produce. Needs Helm and the charts.")
def plan(stack: str | None, config_file: str | None, as_json: bool, out: Path | None, render: bool) -> None:
    """Run the program with no cluster, and print its resources in order and who can reach what."""
    if render and not out:
        raise click.UsageError("--render needs --out.")
    if not Path("__main__.py").is_file():
        raise click.UsageError(f"there is no __main__.py in {Path.cwd()}; use --cwd.")
    with refusals_reported(as_json):
        of_file = review_stack_file(chosen_file(stack, config_file), read_project)
        with_links = with_linked_stacks(list(meshes_of(of_file).values()) or [of_file])
        meshes = [mesh for mesh, _ in with_links]
        review = meshes[0]
        findings = for_deployment(dict.fromkeys(finding for mesh in meshes for finding in mesh.findings))
        if errors_in(findings) or not of_file.stack_file:
            finish(findings, as_json)

        from linkerd_stack.access.declared import DeclaredAccess, effective_access
        from linkerd_stack.access.linked import LinkedAccess
        from linkerd_stack.plan.access import access_rows, access_table
        from linkerd_stack.plan.files import write_plan
        from linkerd_stack.plan.linked import linked_rows, linked_table
        from linkerd_stack.plan.summary import resource_rows, resource_table
        from linkerd_stack.testing import run_stack

        deployment = run_stack(of_file.stack_file)
        access = [row for mesh in meshes if mesh.settings.enabled for row in effective_access(mesh.settings)]
        abroad = [
            LinkedAccess(DeclaredAccess(mesh.settings), {name: each.settings for name, each in linked.items()})
            for mesh, linked in with_links
            if mesh.settings.enabled and mesh.settings.multicluster.enabled
        ]
        written = write_plan(deployment, review.settings, out, render=render) if out else []
    rows = resource_rows(deployment)
    images = sorted(
        {redacted_text(image) for mesh in meshes for part in enabled_parts(mesh.settings) for image in part.images()}
    )
    if not as_json:
        click.echo(f"Stack {of_file.stack_file.name}: {len(rows)} resources, in this order\n\n{resource_table(rows)}")
        if access:
            click.echo(f"\n{access_table(access)}")
        for table in filter(None, map(linked_table, abroad)):
            click.echo(f"\n{table}")
        if images:
            click.echo("\nImages\n\n" + "\n".join(f"  {image}" for image in images))
        if out:
            click.echo(f"\nWrote {len(written)} files to {out}")
    finish(
        findings,
        as_json,
        stack=of_file.stack_file.name,
        resources=rows,
        access=access_rows(access),
        fromOtherClusters=[row for each in abroad for row in linked_rows(each)],
        images=images,
        files=written,
    )
