"""A group of machines as Kubernetes objects."""

from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.machines import MachineGroup

GROUP_LABEL = "linkerd-stack/machine-group"


def group_selector(group: MachineGroup) -> dict[str, str]:
    """The labels that select exactly this group, in its namespace."""
    return {GROUP_LABEL: group.name}


def group_identities(settings: MeshSettings, group: MachineGroup) -> list[str]:
    default = f"spiffe://{settings.identity_domain}/{group.namespace}/{group.name}"
    return [default if group.identity is None else group.identity]


def service_name(group: MachineGroup) -> str | None:
    return (group.service.name or group.name) if group.service else None
