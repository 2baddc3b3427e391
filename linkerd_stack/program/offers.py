"""Takes each linked cluster's offer from its stack, or from the secret setting."""

import pulumi

from linkerd_stack.program.outputs import as_secret
from linkerd_stack.render.links import output_name
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.multicluster import Link


def given_offer(
    name: str, settings: MeshSettings, link: Link, opts: pulumi.ResourceOptions
) -> pulumi.Output[str] | None:
    """As text, which is empty if the other stack has none yet. None if the settings name no source."""
    if link.name in settings.link_credentials:
        return as_secret(settings.link_credentials[link.name])
    if not link.stack:
        return None
    stack = link.stack if "/" in link.stack else f"{pulumi.get_organization()}/{pulumi.get_project()}/{link.stack}"
    outputs = pulumi.StackReference(name, stack, opts).outputs
    key = output_name(str(settings.multicluster.name))
    # Where Pulumi cannot decrypt an output, it gives an empty map in its place.
    return pulumi.Output.secret(outputs.apply(lambda found: (found or {}).get(key) or ""))
