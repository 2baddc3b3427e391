"""What every component shares."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi_kubernetes.helm import v3 as helm

from linkerd_stack.program import CheckedSettings, SettingsInput
from linkerd_stack.program.objects import KubernetesObject
from linkerd_stack.program.release import helm_release
from linkerd_stack.render.objects import Object
from linkerd_stack.render.release import Release


class MeshComponent(pulumi.ComponentResource):
    """Checks its settings before it exists, and names its children after itself.

    `settings` are those of a whole mesh, in the shape of the stack file; each component reads the part that it needs.
    """

    def __init__(self, kind: str, name: str, settings: SettingsInput, opts: pulumi.ResourceOptions | None) -> None:
        self.checked = CheckedSettings.of(settings)
        self.settings = self.checked.settings
        self.name = name
        super().__init__(f"linkerd:index:{kind}", name, None, opts)

    def _child(self, *after: pulumi.Resource | None, protect: bool = False, **options: Any) -> pulumi.ResourceOptions:
        """Options for a child that comes after those resources. Protection is never taken away from a parent's."""
        depends_on = [resource for resource in after if resource is not None]
        return pulumi.ResourceOptions(parent=self, depends_on=depends_on, protect=protect or None, **options)

    def _gated(self, opts: pulumi.ResourceOptions) -> pulumi.ResourceOptions:
        """Options for a child that changes the cluster, and so waits for every check."""
        gate = pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(self.checked.passed()))
        return pulumi.ResourceOptions.merge(opts, gate)

    def _object(self, role: str, manifest: Object, opts: pulumi.ResourceOptions) -> KubernetesObject:
        return KubernetesObject(f"{self.name}-{role}", manifest, self._gated(opts))

    def _in_order(self, manifests: Mapping[str, Object], *after: pulumi.Resource | None) -> list[KubernetesObject]:
        """Each object after the one before it."""
        objects: list[KubernetesObject] = []
        for role, manifest in manifests.items():
            objects.append(self._object(role, manifest, self._child(*after, *objects[-1:])))
        return objects

    def _release(self, release: Release, opts: pulumi.ResourceOptions) -> helm.Release:
        secret_values = release.path in self.checked.secret_releases
        return helm_release(f"{self.name}-release", release, self._gated(opts), secret_values=secret_values)
