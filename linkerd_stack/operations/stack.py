"""A stack's file, and the way from it to its cluster and its Pulumi state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from threading import Lock

from linkerd_stack.automation import PulumiStack
from linkerd_stack.checks.expiry import ROOT_EXPIRING
from linkerd_stack.checks.review import InCode, review_stack_file
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.operations.own_cluster import require_own_cluster
from linkerd_stack.own_program.review import only_mesh
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.files import ReadFile
from linkerd_stack.settings.parse import SECRET_SETTINGS
from linkerd_stack.settings.stack_file import StackFile
from linkerd_stack.settings.trust import ENCRYPTED

# These commands are how a root's end is noticed and mended.
_TOLERATED = (ROOT_EXPIRING, "signer-expired")
_RUNNING_THE_PROGRAM = Lock()
_CLUSTER_KEYS = [f"kubernetes:{field.name}" for field in fields(ClusterConfig)]


@dataclass(frozen=True)
class Stack:
    name: str
    """As Pulumi takes it, which may be organization/project/stack."""
    file: StackFile
    settings: MeshSettings
    in_code: InCode | None = None
    has_own_cluster: bool = False

    def pulumi(self) -> PulumiStack:
        return PulumiStack(self.name, self.file.path)

    def target(self) -> ClusterConfig:
        """Asks Pulumi only for what the file cannot show: a secret, or an environment's settings."""
        self.pulumi().enter_environment(self.file.environment)
        is_hidden = _hides_its_cluster(self.file) and not self.has_own_cluster
        values = (self.pulumi().config() if is_hidden else self.file.config).values
        return ClusterConfig(*(values.get(key) or None for key in _CLUSTER_KEYS))

    @contextmanager
    def connect(self) -> Iterator[Client]:
        """Refuses any cluster but the stack's own. A failure of the cluster within the block is raised as Refused."""
        try:
            with Client(self.target()) as client:
                require_own_cluster(client, self.pulumi(), self.settings.control_plane.namespace)
                yield client
        except ClusterError as problem:
            raise Refused([problem.finding()]) from None


def load_stack(path: str, read: ReadFile, name: str | None = None) -> Stack:
    """With the settings that its program really uses. Raises Refused if they have errors, or cannot be known."""
    of_file = review_stack_file(path, read, chart_folders=False)
    with _RUNNING_THE_PROGRAM:
        review, file = only_mesh(of_file), of_file.stack_file
    if file and review is not of_file and review.stack_file and _hides_its_cluster(review.stack_file):
        config = PulumiStack(name or file.name, path).config()
        with _RUNNING_THE_PROGRAM:
            review = only_mesh(replace(of_file, stack_file=replace(file, config=config)))
    errors = [finding for finding in review.errors if finding.code not in _TOLERATED]
    if errors or not review.stack_file:
        raise Refused(errors)
    if not review.settings.enabled:
        raise Refused([review.stack_file.locate(error("mesh-disabled", "enabled", "this stack has no mesh."))])
    if review.in_code and (unknown := [each for each in review.in_code.outputs if not _is_unread(each)]):
        message = (
            f"only Pulumi's engine knows the Outputs in {', '.join(unknown)}, and this command needs the real "
            "settings. Give plain values there."
        )
        raise Refused([Finding("settings-unknown", "error", "", message, review.in_code.file)])
    file = review.stack_file
    return Stack(name or file.name, file, review.settings, review.in_code, review.has_own_cluster)


def _hides_its_cluster(file: StackFile) -> bool:
    return file.imports_environment or any(file.config.values.get(key) == ENCRYPTED for key in _CLUSTER_KEYS)


def _is_unread(path: str) -> bool:
    """Whether it is a setting that only Pulumi and Helm use."""
    return path.partition(".")[0] in (*SECRET_SETTINGS, "charts", "helm")
