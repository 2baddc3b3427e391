"""A Kubernetes object as a Pulumi resource."""

from typing import Any

import pulumi
from pulumi_kubernetes import _utilities

from linkerd_stack.render.objects import Object


class KubernetesObject(pulumi.CustomResource):
    """Has the same type and inputs as the SDK's class for its kind, which is slow to import and takes no manifest."""

    metadata: pulumi.Output[dict[str, Any]]

    def __init__(self, name: str, manifest: Object, opts: pulumi.ResourceOptions | None = None) -> None:
        self.manifest = manifest
        api_version, kind = manifest["apiVersion"], manifest["kind"]
        defaults = pulumi.ResourceOptions(
            version=_utilities.get_version(),  # type: ignore[no-untyped-call]
            additional_secret_outputs=["data", "stringData"] if kind == "Secret" else None,
        )
        module = api_version if "/" in api_version else f"core/{api_version}"
        super().__init__(
            f"kubernetes:{module}:{kind}", name, dict(manifest), pulumi.ResourceOptions.merge(defaults, opts)
        )
