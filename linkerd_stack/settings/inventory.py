"""The machines of a group, whether the stack file lists them or an inventory file."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.settings.files import LoadedFile
from linkerd_stack.settings.machines import Machine, MachineGroup, too_many
from linkerd_stack.settings.model import is_deferred
from linkerd_stack.settings.parse import parse_settings
from linkerd_stack.settings.yaml_reader import Document, read_yaml

# Each mistake makes the parser copy the map that it is in, so a file full of them is parsed in parts.
_PART_SIZE = 250


@dataclass
class Inventory:
    machines: dict[str, Machine] = field(default_factory=dict)
    """In a user's own program, a machine or its addresses may still be Outputs."""
    findings: list[Finding] = field(default_factory=list)
    """Their paths start at the setting that holds the machines."""
    document: Document | None = None

    def locate(self, finding: Finding, *location: str | int) -> Finding:
        """With the file and line of a machine, if it is in a file."""
        if not self.document:
            return finding
        return replace(finding, file=self.document.file, line=self.document.line_of(location))


def inventory_of(group: MachineGroup) -> Inventory:
    if group.machines_file:
        return _read(group.machines_file)
    return Inventory({} if is_deferred(group.machines) else group.machines or {})


@lru_cache(maxsize=1024)
def _read(file: LoadedFile) -> Inventory:
    try:
        document = read_yaml(file)
    except Refused as refused:
        return Inventory(findings=refused.findings)
    inventory, entries = Inventory(document=document), document.data
    if problem := _whole_file_problem(entries):
        inventory.findings.append(inventory.locate(problem))
        return inventory
    names = list(entries)
    for start in range(0, len(names), _PART_SIZE):
        _add(inventory, {name: entries[name] for name in names[start : start + _PART_SIZE]})
    return inventory


def _whole_file_problem(entries: object) -> Finding | None:
    if not entries:
        message = "this file lists no machines. To remove every one, write `machines: {}` in place of `machinesFile`."
        return error("empty-inventory", "", message)
    if not isinstance(entries, dict):
        message = "expected a map of each machine's name to its address, in lines such as `billing-1: 192.0.2.10`."
        return error("invalid-value", "", message)
    if list(entries) == ["machines"] and isinstance(entries["machines"], dict):
        return error("invalid-value", "", "expected the machines at the top of the file; remove the key `machines`.")
    if excess := too_many(len(entries)):
        return error("too-many-machines", "", f"{excess}.")
    return None


def _add(inventory: Inventory, entries: dict[str, object]) -> None:
    group = {"name": "any", "namespace": "any", "ports": (), "machines": entries}
    parsed = parse_settings({"externalWorkloads": [group]}, snake_case=False)
    inventory.machines |= parsed.settings.external_workloads[0].machines or {}
    for finding in parsed.findings:
        path = finding.path.removeprefix("externalWorkloads[0].machines")
        # A machine's name may have dots in it.
        name = max((name for name in entries if f"{path}.".startswith((f".{name}.", f".{name}["))), key=len)
        keys = re.findall(r"[^.\[\]]+", path[len(name) + 1 :])
        inventory.findings.append(inventory.locate(replace(finding, path=path), name, *keys))
