"""`linkerd-stack machine`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from linkerd_stack.cli.operating import chosen_stack
from linkerd_stack.cli.options import config_file_option, cwd_option, json_option, stack_option
from linkerd_stack.cli.report import finish, refusals_reported, table
from linkerd_stack.findings import Refused, error

if TYPE_CHECKING:
    from linkerd_stack.operations.stack import Stack


@click.command()
@click.argument("name")
@stack_option
@config_file_option
@cwd_option
@json_option
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write the files to this folder.")
@click.option(
    "--trust-bundle",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="A file with `pulumi stack output trustBundle`, or - for standard input. Default: ask the cluster.",
)
def machine(
    name: str, stack: str | None, config_file: str | None, as_json: bool, out: Path | None, trust_bundle: str | None
) -> None:
    """Print a machine's proxy environment, systemd units and redirection rules.

    NAME is a machine in linkerd:externalWorkloads, or NAMESPACE/NAME.
    """
    from linkerd_stack.checks.machine_files import checked_bundle, chosen_host
    from linkerd_stack.render.machine_files import machine_files, proxy_image
    from linkerd_stack.render.machine_groups import group_identities

    with refusals_reported(as_json):
        chosen = chosen_stack(stack, config_file)
        try:
            host = chosen_host(chosen.settings, name)
            bundle = checked_bundle(chosen.settings, *(_read(trust_bundle) if trust_bundle else _published(chosen)))
        except Refused as refused:
            raise Refused(chosen.file.locate(each) if each.path else each for each in refused.findings) from None
        files = machine_files(host, bundle)
        if out:
            _write(out, files)
    identity, image = group_identities(chosen.settings, host.group)[0], proxy_image(chosen.settings)
    if as_json:
        finish([], as_json, machine=str(host), identity=identity, image=image, files=files)
    if out:
        click.echo(f"Wrote {len(files)} files to {out}. Copy them to /etc/linkerd on {host}.\n")
        click.echo("\n".join(table([("SPIFFE ID", identity), ("Proxy image", image)])))
    else:
        click.echo("\n".join(f"==> /etc/linkerd/{file} <==\n{text}" for file, text in files.items()), nl=False)


def _published(stack: "Stack") -> tuple[str, str]:
    from linkerd_stack.cluster.live.certificates import published_bundle
    from linkerd_stack.cluster.live.snapshot import ClusterSnapshot

    with stack.connect() as client:
        bundle = published_bundle(ClusterSnapshot(client), stack.settings.control_plane.namespace)
    if not bundle:
        raise Refused([error("no-mesh", "", "the cluster has no trust bundle yet. Run `pulumi up` first.")])
    return bundle, "the cluster's trust bundle"


def _read(path: str) -> tuple[str, str]:
    from linkerd_stack.settings.files import MAX_FILE_BYTES

    source = "standard input" if path == "-" else path
    with click.open_file(path, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise Refused([error("invalid-bundle", "", f"{source} is larger than {MAX_FILE_BYTES >> 20} MiB.")])
    # PowerShell's `>` writes UTF-16, which is the same text with a zero beside each byte.
    return content.replace(b"\0", b"").decode(errors="ignore"), source


def _write(out: Path, files: dict[str, str]) -> None:
    """Replaces only files that this command wrote."""
    from linkerd_stack.render.machine_files import MARK

    try:
        for path in (out / name for name in files):
            if path.exists() and not path.read_bytes().startswith(MARK.encode()):
                raise Refused([error("cannot-write", "", f"{path} is not from this command; choose another --out.")])
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (out / name).write_text(text, encoding="utf-8", newline="\n")
    except OSError as problem:
        raise Refused([error("cannot-write", "", f"{problem.filename}: {problem.strerror}.")]) from None
