"""`linkerd-stack discover`."""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

import click

from linkerd_stack.cli.options import (
    chosen_file,
    config_file_option,
    cwd_option,
    json_option,
    read_project,
    stack_option,
)
from linkerd_stack.cli.report import finish
from linkerd_stack.findings import Finding, Refused, error, warning
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.files import LoadedFile, listing, load_file
from linkerd_stack.settings.stack_file import PROJECT_FILE, stack_files

if TYPE_CHECKING:
    from linkerd_stack.operations.stack import Stack

_MANIFESTS = click.Path(exists=True, allow_dash=True)


@click.command()
@click.argument("more_paths", nargs=-1, type=_MANIFESTS, metavar="")
@click.option(
    "--from",
    "paths",
    multiple=True,
    type=_MANIFESTS,
    metavar="PATH...",
    help="Read these files and folders, or - for standard input, and no cluster.",
)
@click.option(
    "--namespace",
    "-n",
    "namespaces",
    multiple=True,
    help="Only here. Repeatable. Manifests that name no namespace are in the first.",
)
@click.option("--write", type=click.Path(dir_okay=False), help="Add what is new to this workloads file.")
@click.option("--no-traffic", is_flag=True, help="Read no proxies, and so write no rules from traffic.")
@stack_option
@config_file_option
@cwd_option
@json_option
def discover(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    namespaces: tuple[str, ...],
    write: str | None,
    no_traffic: bool,
    stack: str | None,
    config_file: str | None,
    as_json: bool,
) -> None:
    """Write the workloads and their rules, from manifests or from what runs."""
    if more_paths and not paths:
        raise click.UsageError(f"to read manifests, write --from {more_paths[0]}.")
    paths = (*paths, *more_paths)
    if write and not config_file and (project := _project_around(write)):
        # The result must fit the stacks that read the file.
        paths = tuple(each if each == "-" else os.path.relpath(each, project) for each in paths)
        write = os.path.relpath(write, project)
        click.get_current_context().with_resource(chdir(project))
    try:
        file = _file_to_extend(write) if write else None
        stacks = len(stack_files(Path(), read_project))
        has_stack = stack or config_file or not paths or stacks == 1 or (write and stacks)
        chosen = _stack(stack, config_file, file) if has_stack else None
        flag = stack if stacks > 1 else None
        _run(list(paths), namespaces, file, chosen, flag, reads_traffic=not no_traffic, as_json=as_json)
    except Refused as refused:
        if as_json:
            finish(refused.findings, as_json)
        # Standard output may be on its way into a file.
        click.secho(str(refused), fg="red", err=True)
        raise SystemExit(1) from None


def _run(
    paths: list[str],
    namespaces: tuple[str, ...],
    file: LoadedFile | None,
    stack: "Stack | None",
    stack_flag: str | None,
    *,
    reads_traffic: bool,
    as_json: bool,
) -> None:
    from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
    from linkerd_stack.discover import discovery, sources, steps, workloads_file

    settings, findings, context = stack.settings if stack else MeshSettings(), list[Finding](), None
    written = workloads_file.entries_in(file) if file else None
    if paths:
        source, findings = sources.from_manifests(paths, settings, namespaces)
    else:
        assert stack
        context = stack.target().context
        with stack.connect() as client:
            progress = _show_progress if reads_traffic else None
            source = sources.from_cluster(ClusterSnapshot(client), settings, namespaces, progress)
    found = discovery.discover(source, settings, written)
    findings, drafts = list(dict.fromkeys([*findings, *found.findings])), list(found.drafts.values())
    if paths and not found.seen:
        message = "these manifests have no workload to declare"
        message += f" in {', '.join(namespaces)}." if namespaces else "."
        raise Refused([*findings, error("no-workloads", "", message)])
    if file and stack and not any(_is_same(file.path, each.path) for each in settings.workloads_file):
        message = f"the stack {stack.name} does not read {file.path}. Add it to linkerd:workloadsFile."
        findings.append(warning("file-not-used", "", message))
    if file and stack:
        findings += map(stack.file.locate, discovery.news_elsewhere(source, settings, found))
    told = list(steps.Steps(settings, source.is_live, _home_of_settings(stack), stack_flag, context).after(found))
    is_changed = _save(file, workloads_file.extended(file, drafts)) if file else False
    if as_json:
        finish(findings, as_json, workloads=[each.entry for each in drafts], steps=told, changed=is_changed)
    if file:
        new = len(drafts) - len(written or ())
        grown = sum(draft.entry != entry for draft, entry in zip(drafts, written or (), strict=False))
        click.echo(f"{file.path}: {f'{new} added, {grown} extended' if is_changed else 'nothing is new'}.")
    else:
        click.echo(workloads_file.printed(drafts), nl=False)
    for finding in findings:
        click.secho(str(finding), fg="yellow", err=True)
    click.echo("".join(f"\n{each}\n" for each in told), err=True, nl=False)


def _project_around(file: str) -> Path | None:
    """None if the command runs in a project already."""
    if Path(PROJECT_FILE).exists() or any(Path().glob("Pulumi.*.y*ml")):
        return None
    return next((each for each in Path(file).resolve().parents if (each / PROJECT_FILE).is_file()), None)


def _home_of_settings(stack: "Stack | None") -> str:
    """The file that names the workloads files, because every stack that reads those needs the same namespaces."""
    if not stack or stack.in_code:
        return stack.in_code.file if stack and stack.in_code else "the stack file"
    return stack.file.locate(warning("", "workloadsFile", "")).file or stack.file.path


def _file_to_extend(path: str) -> LoadedFile:
    try:
        return load_file(path, read_project) if Path(path).exists() else LoadedFile(path, b"")
    except ValueError as problem:
        raise Refused([Finding("unreadable-file", "error", "", f"{problem}.", path)]) from None


def _stack(name: str | None, config_file: str | None, file: LoadedFile | None) -> "Stack":
    """The stack may already name the file that this run is about to make, or have a pattern for it."""
    from linkerd_stack.discover.workloads_file import entries_in
    from linkerd_stack.operations.stack import load_stack

    def read(path: str) -> bytes:
        if file and not Path(file.path).exists() and path.endswith("/") and _is_same(path, str(Path(file.path).parent)):
            there = read_project(path).split(b"\0") if Path(path).is_dir() else []
            return listing((name, False) for name in [*filter(None, there), os.fsencode(Path(file.path).name)])
        return b"[]" if file and _is_same(path, file.path) and not entries_in(file) else read_project(path)

    return load_stack(chosen_file(name, config_file), read, name)


def _is_same(one: str, other: str) -> bool:
    return Path(one).resolve() == Path(other).resolve()


def _show_progress(done: int, proxies: int) -> None:
    click.echo(f"Read {min(done, proxies):,} of {proxies:,} proxies.", err=True)


def _save(file: LoadedFile, content: bytes) -> bool:
    """All at once, so that a failure leaves the file whole."""
    if content == file.content:
        return False
    path = Path(file.path).resolve()
    beside = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if _file_to_extend(file.path) != file:
            raise Refused([Finding("cannot-edit", "error", "", "it has changed meanwhile. Run again.", file.path)])
        path.parent.mkdir(parents=True, exist_ok=True)
        beside.write_bytes(content)
        if path.exists():
            shutil.copymode(path, beside)
        beside.replace(path)
    except OSError as problem:
        raise Refused([Finding("cannot-edit", "error", "", f"{problem.strerror}.", file.path)]) from None
    return True
