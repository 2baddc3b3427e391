"""What the chosen Linkerd version can do."""

from collections.abc import Iterator

from linkerd_stack.findings import Finding, warning
from linkerd_stack.settings import MeshSettings


def check(settings: MeshSettings) -> Iterator[Finding]:
    version = settings.version
    if not version.tested:
        message = f"{version.tag} is untested. It is treated as Linkerd {version.name}, and its images may differ."
        yield warning("untested-version", "version", message)
