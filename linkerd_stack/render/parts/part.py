"""What the stack knows about one part of the mesh. Each part is a subclass, in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from pydantic.alias_generators import to_snake

from linkerd_stack.render.images import ChartImage, mirrored
from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.release import Release, Upstream
from linkerd_stack.render.values import leaves, merge_values, nested, value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import AuthorityName
from linkerd_stack.settings.releases import Values

Bundles = Mapping[AuthorityName, Any]
"""Each authority's trust bundle, which may be an Output. The release leaves out a bundle that is not given."""


@dataclass(frozen=True)
class Part(ABC):
    mesh: MeshSettings = field(repr=False)
    bundles: Bundles = field(default_factory=dict)

    setting: ClassVar[str]
    """Its key in the stack file."""
    switch: ClassVar[str | None] = "enabled"
    """The key under `setting` that turns it on. None if it is always on."""
    title: ClassVar[str]
    """What messages call it."""
    chart: ClassVar[str]
    is_linkerd: ClassVar[bool] = True
    """Its chart follows linkerd:version."""
    since: ClassVar[str] = "2.14"
    """The first Linkerd version with which the stack installs it."""
    is_adopted: ClassVar[bool] = True
    """Whether `adopt` takes over a Linkerd chart's release."""
    is_extension: ClassVar[bool] = False
    """Its pods are meshed, and traffic flows without it."""
    has_namespace: ClassVar[bool] = True
    """False if its release stands in the control plane's namespace."""
    after_release: ClassVar[tuple[str, ...]] = ()
    """The roles of the objects that must wait for the release."""
    loss: ClassVar[str] = ""
    """What is lost when it is uninstalled."""

    owned: ClassVar[Mapping[str, str]] = {}
    """Values that a user may not set, each with the setting to use instead, or a sentence of advice."""
    appended: ClassVar[tuple[str, ...]] = ()
    """Lists in which the user's items follow the stack's instead of replacing them."""
    needed: ClassVar[Mapping[str, str]] = {}
    """Values that break the chart when they are false or 0, and how."""
    pull_secrets_value: ClassVar[str] = "imagePullSecrets"
    injector: ClassVar[tuple[str, str, tuple[str, ...]] | None] = None
    """Its webhook for pods: its value, the value of its failure policy, and the pod labels that it skips by default."""

    # Each pattern covers the keys below it too, and a string holds several. Tests compare them with the real charts.
    restarts: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Patterns of values, and of the workloads that restart when one changes. The first match counts."""
    reaches_new_pods: ClassVar[str] = ""
    """Patterns of values that a meshed pod gets when it next starts. One that begins with ! is an exception."""
    read_only_if: ClassVar[Sequence[tuple[str, str, bool]]] = ()
    """Patterns of values that the chart reads only while another value is true, or false."""

    found_by: ClassVar[tuple[str, str] | None] = None
    """The plural and label selector of a workload, whose annotations name its Helm release in a cluster."""
    adopted_values: ClassVar[tuple[str, ...]] = ()
    """Values that `adopt` turns into settings of the same name."""
    bundle_values: ClassVar[Mapping[AuthorityName, str]] = {}
    """Where `adopt` finds the trust bundle of a webhook's authority."""

    @classmethod
    def component(cls) -> str:
        """The last word of its component's Pulumi type."""
        return cls.setting[0].upper() + cls.setting[1:]

    @property
    def own(self) -> Any:
        """Its own settings."""
        return getattr(self.mesh, to_snake(self.setting))

    @property
    def enabled(self) -> bool:
        return not self.switch or bool(getattr(self.own, self.switch))

    @property
    def namespace(self) -> str:
        return str((self.own if self.has_namespace else self.mesh.control_plane).namespace)

    @property
    def release_name(self) -> str:
        return str(self.own.release_name or self.chart)

    @property
    def wait_seconds(self) -> float:
        """How long `up` waits for its pods. 0 if it does not."""
        flags = self.mesh.helm.overridden_by(self.own.helm)
        return flags.timeout.total_seconds() if flags.wait or flags.atomic else 0

    @property
    def creates_namespace(self) -> bool:
        return self.enabled and self.has_namespace and bool(self.own.create_namespace)

    @property
    def retained(self) -> bool:
        """Whether its release stays in the cluster when the stack drops it."""
        return False

    @property
    def workloads(self) -> tuple[str, ...]:
        """The names of its Deployments and DaemonSets."""
        return tuple(sorted({name for names in self.restarts.values() for name in names}))

    @property
    def upstream(self) -> Upstream:
        version = self.mesh.version
        chart_version = version.chart_version(self.chart)
        return Upstream(chart_version, version.repository, self.mesh.charts, version.name, version.tested)

    @cached_property
    def release(self) -> Release:
        images = self.chart_images() if self.mesh.image_registry else []
        registry = {
            self.pull_secrets_value: [{"name": name} for name in sorted(set(self.mesh.image_pull_secrets))] or None,
            **{image.repository_value: mirrored(image.repository, self.mesh) for image in images},
        }
        values = merge_values(self.values(), nested(registry) if self.workloads else {})
        return Release(
            self.mesh, self.own, self.setting, self.chart, self.upstream, self.namespace, values, self.appended
        )

    @abstractmethod
    def values(self) -> Values:
        """The chart values that the stack sets."""

    def namespace_object(self) -> Object:
        """Every part with `has_namespace` defines this."""
        raise NotImplementedError

    def marker(self) -> Object:
        """The ConfigMap on which the stack notes the release's last revision that worked."""
        name = f"linkerd-stack-{to_snake(self.setting).replace('_', '-')}"
        data = {"purpose": f"Shows that a Pulumi stack manages the Helm release {self.release_name}. Do not delete it."}
        return kubernetes_object("v1", "ConfigMap", name, self.namespace, data=data)

    def objects(self) -> dict[str, Object]:
        """Its other plain objects in the order to create them, by role. A role ends the Pulumi resource's name."""
        return {}

    def default_resources(self) -> Values:
        """The requests and limits that the chart sets by itself."""
        return {}

    def chart_images(self) -> list[ChartImage]:
        return []

    def images(self) -> set[str]:
        """Every image that the release runs or injects."""
        values = self.release.values
        used = [image for image in self.chart_images() if not image.switch or value_at(values, image.switch, True)]
        containers = [item for _, value in leaves(values) if isinstance(value, list) for item in value]
        added = {item["image"] for item in containers if isinstance(value_at(item, "image"), str)}
        return added | {image.under(values) for image in used}
