"""Where the stack file at the other end of a link is."""

from contextlib import suppress
from pathlib import PurePosixPath

from linkerd_stack.settings.multicluster import Link
from linkerd_stack.settings.stack_file import StackFile


def linked_file(file: StackFile, link: Link) -> str | None:
    """Its path, if this project has it."""
    for ending in ("yaml", "yml") if is_in_this_project(file, link) else ():
        path = str(PurePosixPath(file.path).with_name(f"Pulumi.{str(link.stack).rpartition('/')[2]}.{ending}"))
        with suppress(OSError):
            file.read(path)
            return path
    return None


def is_in_this_project(file: StackFile, link: Link) -> bool:
    """A stack's name is `stack`, `organization/stack` or `organization/project/stack`."""
    return bool(link.stack) and str(link.stack).split("/")[1:-1] in ([], [file.project])
