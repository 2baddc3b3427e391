"""The ExternalWorkloads component."""

import pulumi

from linkerd_stack.program import SettingsInput
from linkerd_stack.program.objects import KubernetesObject

from .base import MeshComponent


class ExternalWorkloads(MeshComponent):
    def __init__(
        self,
        name: str,
        settings: SettingsInput = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        witness: KubernetesObject | None = None,
    ) -> None:
        super().__init__("ExternalWorkloads", name, settings, opts)
        self.register_outputs({})
