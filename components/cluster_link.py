"""Links two meshes of one program."""

import pulumi

from linkerd_stack.findings import Finding, error
from linkerd_stack.program import Refusal

from .mesh import LinkerdMesh
from .multicluster import Multicluster


class ClusterLink(pulumi.ComponentResource):
    """Gives each mesh the other's credentials, so one `pulumi up` links them. Each must list the other in its links."""

    def __init__(
        self,
        name: str,
        one: LinkerdMesh | Multicluster,
        other: LinkerdMesh | Multicluster,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        ends = [_extension(one), _extension(other)]
        if problems := [problem for pair in (ends, ends[::-1]) if (problem := _problem(*pair))]:
            raise Refusal(problems)
        super().__init__("linkerd:index:ClusterLink", name, None, opts)
        for source, target in (ends, ends[::-1]):
            if (offer := target.offers.get(_cluster(source))) is not None:
                source.take_offer(_cluster(target), offer)
        self.register_outputs({})


def _extension(mesh: LinkerdMesh | Multicluster) -> Multicluster:
    extension = mesh.multicluster if isinstance(mesh, LinkerdMesh) else mesh
    if not extension or not extension.enabled:
        raise Refusal([error("missing-setting", "multicluster.enabled", f"set this to true in `{mesh.name}`.")])
    return extension


def _cluster(extension: Multicluster) -> str:
    return extension.settings.multicluster.name or "its name"


def _problem(source: Multicluster, target: Multicluster) -> Finding | None:
    settings, name = source.settings, _cluster(target)
    link = next((each for each in settings.multicluster.links if each.name == name), None)
    if not link:
        message = f"`{source.name}` does not list the other mesh. Add {{name: {name}}}."
        return error("link-name-mismatch", "multicluster.links", message)
    if link.stack or name in settings.link_credentials:
        message = f"`{source.name}` takes this link's credentials from a stack or a setting too. Remove that."
        return error("conflicting-settings", "multicluster.links", message)
    return None
