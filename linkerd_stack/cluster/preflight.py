"""Looks at the cluster before `pulumi preview` or `up` changes anything in it."""

from dataclasses import dataclass

from linkerd_stack.cluster.client import Client
from linkerd_stack.cluster.kubeconfig import ClusterError, Target
from linkerd_stack.cluster.prerequisites import missing_prerequisites
from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import AuthorityName


@dataclass(frozen=True)
class Intent:
    """What this run would make of the mesh."""

    settings: MeshSettings
    roots: dict[AuthorityName, dict[str, str | None]]
    """Each root's PEM by its name. None in a preview, for a root that does not exist yet."""
    preview: bool


def preflight(target: Target | None, intent: Intent) -> list[Finding]:
    """`target` is None in the preview of a cluster that the same program has yet to create."""
    try:
        if target is None:
            raise ClusterError("the provider's cluster is not known yet")
        with Client(target) as client:
            return list(missing_prerequisites(client, intent.settings))
    except ClusterError as problem:
        if intent.preview:
            return [warning("cluster-not-checked", "", f"{problem}. Not checked: whether cert-manager runs.")]
        return [error("cluster-unreadable", "", f"{problem}. Nothing was changed.")]
