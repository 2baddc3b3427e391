"""The Linkerd mesh that this stack's Pulumi.<stack>.yaml describes."""

import pulumi

from components import LinkerdMesh
from linkerd_stack.program import stack_settings

checked = stack_settings()
if checked.settings.enabled:
    mesh = LinkerdMesh("linkerd", checked)
    for name, value in mesh.outputs.items():
        pulumi.export(name, value)
