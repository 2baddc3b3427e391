"""The Linkerd versions that the stack knows, and every fact that differs between them."""

import re
from dataclasses import dataclass, field, replace

EDGE_REPOSITORY = "https://helm.linkerd.io/edge"
STABLE_REPOSITORY = "https://helm.linkerd.io/stable"
CERT_MANAGER_REPOSITORY = "https://charts.jetstack.io"
CERT_MANAGER_VERSION = "v1.21.1"
WAIT_IMAGE = "docker.io/library/busybox:1.37.0"

CRDS_CHART = "linkerd-crds"
CONTROL_PLANE_CHART = "linkerd-control-plane"
CNI_CHART = "linkerd2-cni"
VIZ_CHART = "linkerd-viz"
CERT_MANAGER_CHART = "cert-manager"


@dataclass(frozen=True)
class LinkerdVersion:
    name: str
    """The Linkerd version, such as 2.20. An edge release goes by the last version before it."""
    tag: str
    """The release, which is also the tag of its images."""
    kubernetes: tuple[int, int]
    """The oldest Kubernetes that the charts accept."""
    cni_image: str
    extension_init_image: str
    proxy_init_image: str | None = None
    """None where the proxy's image does that work."""
    policy_controller_image: bool = False
    """Whether the policy controller has an image of its own."""
    prometheus_image: str = "v2.55.1"
    iptables_mode: str | None = "nft"
    """None where the CNI chart has no such choice."""
    native_sidecar: bool = False
    gateway_api_switches: tuple[str, ...] = ("installGatewayAPI",)
    """The values of the CRD chart that install Gateway API CRDs."""
    repository: str = EDGE_REPOSITORY
    chart_versions: dict[str, str] = field(default_factory=dict, hash=False)
    """For releases from before the charts were numbered after the tag."""
    tested: bool = True

    @property
    def order(self) -> tuple[int, ...]:
        """Sorts releases by age."""
        return tuple(int(number) for number in re.findall(r"\d+", self.tag))

    @property
    def minor(self) -> int:
        return int(self.name.partition(".")[2])

    def chart_version(self, chart: str) -> str:
        return self.chart_versions.get(chart) or self.tag.replace("edge-", "20")

    def __str__(self) -> str:
        return self.name if self.tested else self.tag


VERSIONS = (
    LinkerdVersion("2.18", "edge-25.4.4", (1, 23), "v1.6.2", "v0.1.4", "v2.4.2", True, iptables_mode="legacy"),
    LinkerdVersion("2.19", "edge-25.10.7", (1, 23), "v1.6.4", "v0.1.7", "v2.4.3"),
    LinkerdVersion("2.20", "edge-26.6.3", (1, 31), "v1.6.8", "v0.1.11", native_sidecar=True),
)
DEFAULT_VERSION = VERSIONS[-1]


def find_version(text: str) -> LinkerdVersion:
    """The version that a user or a pod names: 2.20, edge-26.6.3 or 2026.6.3."""
    # YAML reads an unquoted 2.20 as the number 2.2.
    name = re.sub(r"^2\.(\d)$", r"2.\g<1>0", text)
    for version in VERSIONS:
        if name in (version.name, version.tag):
            return version
    if edge := re.fullmatch(r"(?:edge-|20)(\d\d\.(?:[1-9]|1[0-2])\.[1-9]\d?)", text):
        wanted = replace(DEFAULT_VERSION, tag=f"edge-{edge[1]}")
        for version in reversed(VERSIONS):
            if version.order == wanted.order:
                return version
            if version.order < wanted.order:
                return replace(version, tag=wanted.tag, repository=EDGE_REPOSITORY, chart_versions={}, tested=False)
    supported = ", ".join(version.name for version in VERSIONS)
    raise ValueError(
        f"expected a supported Linkerd version ({supported}), or a later edge release "
        f"such as {DEFAULT_VERSION.tag} or {DEFAULT_VERSION.chart_version(CONTROL_PLANE_CHART)}"
    )
