"""The resources of a deployment, a row each."""

from typing import Any

from linkerd_stack.testing import Deployment, Resource
from linkerd_stack.testing.deployment import RELEASE_TYPE


def resource_rows(deployment: Deployment) -> list[dict[str, Any]]:
    return [
        {
            "urn": resource.urn,
            "type": resource.type,
            "kind": resource.kind,
            "name": resource.name,
            "target": _target(resource),
            "protect": resource.protect,
            "retainOnDelete": resource.retain_on_delete,
        }
        for resource in deployment.resources
    ]


def resource_table(rows: list[dict[str, Any]]) -> str:
    width = max((len(row["kind"]) for row in rows), default=0)
    return "\n".join(
        f"  {row['kind']:{width}}  {row['target']}"
        + "  (protected)" * row["protect"]
        + "  (kept on destroy)" * row["retainOnDelete"]
        for row in rows
    )


def _target(resource: Resource) -> str:
    """What a resource is called in the cluster, where it has a name there."""
    inputs = resource.public_inputs
    if resource.type == RELEASE_TYPE:
        return f"{inputs.get('namespace')}/{inputs.get('name')} {inputs.get('version') or inputs['chart']}"
    if resource.type.startswith("kubernetes:") and "name" in (metadata := inputs.get("metadata", {})):
        return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    return resource.name
