"""What a user may write, and reading it."""

from linkerd_stack.settings.mesh import MeshSettings

__all__ = ["MeshSettings"]
