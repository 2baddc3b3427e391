"""The workloads and types of a mesh, wherever they are declared."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.settings.files import LoadedFile
from linkerd_stack.settings.mesh import MeshSettings
from linkerd_stack.settings.parse import parse_settings
from linkerd_stack.settings.workload_types import BUILT_IN_TYPES, WorkloadType
from linkerd_stack.settings.workloads import Workload
from linkerd_stack.settings.yaml_reader import Document, read_yaml

FILE_SETTING = "workloadsFile"


def workload_types(settings: MeshSettings) -> dict[str, WorkloadType]:
    """The built-in types and the user's, by name."""
    return BUILT_IN_TYPES | {name: own for name, own in settings.workload_types.items() if name not in BUILT_IN_TYPES}


def all_workloads(settings: MeshSettings) -> dict[str, Workload]:
    """Those of `workloads` and of `workloadsFile`, by the path that a finding gives."""
    in_file = read_workloads_file(settings.workloads_file).workloads if settings.workloads_file else ()
    lists = {"workloads": settings.workloads, FILE_SETTING: in_file}
    return {f"{key}[{index}]": each for key, listed in lists.items() for index, each in enumerate(listed)}


@dataclass(frozen=True)
class WorkloadsFile:
    document: Document
    workloads: tuple[Workload, ...] = ()
    findings: list[Finding] = field(default_factory=list)

    def locate(self, finding: Finding) -> Finding:
        """With its file and line, if it is about an entry of this file."""
        if not finding.path.startswith(f"{FILE_SETTING}["):
            return finding
        parts = finding.path.replace("[", ".").replace("]", "").split(".")[1:]
        line = self.document.line_of(tuple(int(part) if part.isdecimal() else part for part in parts))
        return replace(finding, file=self.document.file, line=line)


@lru_cache(maxsize=4)
def read_workloads_file(file: LoadedFile) -> WorkloadsFile:
    try:
        document = read_yaml(file)
    except Refused as refused:
        return WorkloadsFile(Document(file.path), findings=refused.findings)
    entries: Any = document.data
    if not isinstance(entries, list):
        # A file that was cut short must not read as "remove every workload".
        message = f"expected {file.path} to hold a list of workloads and nothing around it; for none, write []."
        return WorkloadsFile(document, findings=[error("invalid-value", FILE_SETTING, message)])
    parsed = parse_settings({"workloads": entries}, snake_case=False)
    read = WorkloadsFile(document, parsed.settings.workloads)
    renamed = (replace(found, path=FILE_SETTING + found.path.removeprefix("workloads")) for found in parsed.findings)
    return replace(read, findings=list(map(read.locate, renamed)))
