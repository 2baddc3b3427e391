"""The ExternalWorkloadCrd component."""

import pulumi

from linkerd_stack.program import SettingsInput

from .base import MeshComponent


class ExternalWorkloadCrd(MeshComponent):
    def __init__(self, name: str, settings: SettingsInput = None, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("ExternalWorkloadCrd", name, settings, opts)
        self.register_outputs({})
