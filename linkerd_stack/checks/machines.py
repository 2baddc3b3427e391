"""Checks of the machines."""

from collections.abc import Iterator

from linkerd_stack.findings import Finding
from linkerd_stack.settings import MeshSettings


def check(settings: MeshSettings) -> Iterator[Finding]:
    yield from ()
