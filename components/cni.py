"""linkerd-cni, which redirects each pod's traffic so that no pod needs privileges for it."""

import pulumi

from linkerd_stack.program import SettingsInput
from linkerd_stack.render.cni import cni_namespace, cni_network_policies, cni_priority_quota, cni_release

from .base import MeshComponent


class Cni(MeshComponent):
    def __init__(self, name: str, settings: SettingsInput = None, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Cni", name, settings, opts)
        protect = self.settings.protect
        self.namespace = self.quota = None
        if self.settings.cni.create_namespace:
            # Protected with the release, which would go down with it.
            self.namespace = self._object("namespace", cni_namespace(self.settings), self._child(protect=protect))
        if quota := cni_priority_quota(self.settings):
            self.quota = self._object("quota", quota, self._child(self.namespace))
        self.network_policies = self._in_order(cni_network_policies(self.settings), self.namespace)
        self.release = self._release(
            cni_release(self.settings), self._child(self.namespace, self.quota, protect=protect)
        )
        self.register_outputs({})
