"""Traits as annotations and policy objects."""

from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.machines import MachineGroup


def machine_annotations(settings: MeshSettings, group: MachineGroup) -> dict[str, str]:
    return {}


def service_annotations(settings: MeshSettings, group: MachineGroup) -> dict[str, str]:
    return {}
