"""What the trait `export` writes on a Service, and what other clusters then call that Service."""

from collections.abc import Iterable, Mapping

from linkerd_stack.render.traits.names import LABEL
from linkerd_stack.settings.traits import ExportMode

EXPORTED, FEDERATED = "mirror.linkerd.io/exported", "mirror.linkerd.io/federated"
LABELS: dict[ExportMode, tuple[str, str]] = {
    "flat": (EXPORTED, "remote-discovery"),
    "federated": (FEDERATED, "member"),
    "gateway": (EXPORTED, "true"),
}
DIRECT: frozenset[ExportMode] = frozenset({"flat", "federated"})
"""The modes in which a caller connects to the pods itself, with its own identity and address."""


def export_patch(modes: Iterable[ExportMode]) -> dict[str, str]:
    return {f"{LABEL}{key}": value for key, value in map(LABELS.__getitem__, modes)}


def modes_in(marks: Mapping[str, str], prefix: str = LABEL) -> set[ExportMode]:
    """Of a patch, or with no prefix, of a Service's labels."""
    return {mode for mode, (key, value) in LABELS.items() if marks.get(prefix + key) == value}


def mirror_name(service: str, mode: ExportMode, cluster: str | None) -> str:
    """`cluster` is the name of the one that exports it."""
    return f"{service}-{'federated' if mode == 'federated' else cluster}"
