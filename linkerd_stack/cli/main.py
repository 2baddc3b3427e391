"""The entry point. A command's module is imported only when it runs, which keeps `check` quick."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from linkerd_stack import __version__
from linkerd_stack.cli.options import cwd_option

COMMANDS = ("init", "plan", "check", "diff", "status", "rotate", "link", "restart", "adopt", "discover", "machine")


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Settings and imports are many small objects that all stay, so collecting often, and at exit, only costs time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"linkerd_stack.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group("linkerd-stack", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="linkerd-stack", message="%(prog)s %(version)s")
@cwd_option
def main() -> None:
    """Run the Linkerd service mesh from code.

    Exits 0 when all is well, 1 on an error finding or a refusal, and 2 on a wrong call.
    """
