"""The Linkerd versions that the stack knows, and every fact that differs between them."""

import re
from dataclasses import dataclass, field, replace

EDGE_REPOSITORY = "https://helm.linkerd.io/edge"
STABLE_REPOSITORY = "https://helm.linkerd.io/stable"
CERT_MANAGER_REPOSITORY = "https://charts.jetstack.io"
CERT_MANAGER_VERSION = "v1.21.1"

CRDS_CHART = "linkerd-crds"
CONTROL_PLANE_CHART = "linkerd-control-plane"
CNI_CHART = "linkerd2-cni"
VIZ_CHART = "linkerd-viz"
MULTICLUSTER_CHART = "linkerd-multicluster"
CERT_MANAGER_CHART = "cert-manager"


@dataclass(frozen=True)
class LinkerdVersion:
    name: str
    """The Linkerd version, such as 2.20. An edge release takes the name of the last version before it."""
    tag: str
    """The release, which is also the tag of its images."""
    kubernetes: tuple[int, int]
    """The oldest Kubernetes that the charts accept."""
    cni_image: str
    extension_init_image: str
    proxy_init_image: str | None
    """None where the proxy's image does that work."""
    policy_controller_image: bool
    """Whether the policy controller has an image of its own."""
    prometheus_image: str
    iptables_mode: str | None
    """None where the CNI chart has no such choice."""
    native_sidecar: bool
    gateway_api_switches: tuple[str, ...]
    """The values of the CRD chart that install Gateway API CRDs."""
    gateway_api_needs: tuple[tuple[str, str | None], ...]
    """The Gateway API versions that the policy controller cannot start without, each with a kind or None for any."""
    repository: str
    chart_versions: dict[str, str] = field(hash=False)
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

    def at_least(self, name: str) -> bool:
        """Whether it has what that Linkerd version, such as 2.16, brought."""
        return self.minor >= int(name.partition(".")[2])

    def __str__(self) -> str:
        return self.name if self.tested else self.tag


def _charts(crds: str, control_plane: str, cni: str, viz: str) -> dict[str, str]:
    return {CRDS_CHART: crds, CONTROL_PLANE_CHART: control_plane, CNI_CHART: cni, VIZ_CHART: viz}


# Each version is the one before it, with what changed.
_2_14 = LinkerdVersion(
    name="2.14",
    tag="stable-2.14.10",
    kubernetes=(1, 21),
    cni_image="v1.3.0",
    extension_init_image="v0.1.0",
    proxy_init_image="v2.2.3",
    policy_controller_image=True,
    prometheus_image="v2.48.0",
    iptables_mode=None,
    native_sidecar=False,
    gateway_api_switches=("enableHttpRoutes",),
    gateway_api_needs=(("v1beta1", "HTTPRoute"),),
    repository=STABLE_REPOSITORY,
    chart_versions=_charts("1.8.0", "1.16.11", "30.12.2", "30.12.11"),
)
_2_15 = replace(
    _2_14,
    name="2.15",
    tag="edge-24.2.4",
    kubernetes=(1, 22),
    proxy_init_image="v2.2.4",
    prometheus_image="v2.48.1",
    repository=EDGE_REPOSITORY,
    chart_versions=_charts("1.9.4-edge", "1.18.10-edge", "30.13.3-edge", "30.14.10-edge"),
)
_2_16 = replace(
    _2_15,
    name="2.16",
    tag="edge-24.8.2",
    cni_image="v1.5.1",
    extension_init_image="v0.1.1",
    proxy_init_image="v2.4.1",
    iptables_mode="legacy",
    gateway_api_needs=(("v1beta1", None), ("v1alpha2", None)),
    chart_versions={},
)
_2_17 = replace(
    _2_16,
    name="2.17",
    tag="edge-24.11.8",
    cni_image="v1.5.2",
    gateway_api_switches=("enableHttpRoutes", "enableTlsRoutes", "enableTcpRoutes"),
)
_2_18 = replace(
    _2_17,
    name="2.18",
    tag="edge-25.4.4",
    kubernetes=(1, 23),
    cni_image="v1.6.2",
    extension_init_image="v0.1.4",
    proxy_init_image="v2.4.2",
    prometheus_image="v2.55.1",
    gateway_api_switches=("installGatewayAPI",),
    gateway_api_needs=(),
)
_2_19 = replace(
    _2_18,
    name="2.19",
    tag="edge-25.10.7",
    cni_image="v1.6.4",
    extension_init_image="v0.1.7",
    proxy_init_image="v2.4.3",
    policy_controller_image=False,
    iptables_mode="nft",
)
_2_20 = replace(
    _2_19,
    name="2.20",
    tag="edge-26.6.3",
    kubernetes=(1, 31),
    cni_image="v1.6.8",
    extension_init_image="v0.1.11",
    proxy_init_image=None,
    native_sidecar=True,
)
VERSIONS = (_2_14, _2_15, _2_16, _2_17, _2_18, _2_19, _2_20)
DEFAULT_VERSION = VERSIONS[-1]

# The other releases from 2.14 on whose charts are not numbered after the tag, which began with edge-24.3.1.
_NUMBERED_APART = {
    "stable-2.14.0": _charts("1.8.0", "1.15.0", "30.11.0", "30.11.0"),
    **{
        f"stable-2.14.{patch}": _charts("1.8.0", f"1.16.{patch + 1}", "30.12.1", f"30.12.{patch + 1}")
        for patch in range(1, 9)
    },
    "stable-2.14.9": _charts("1.8.0", "1.16.10", "30.12.2", "30.12.10"),
    "edge-24.2.5": _charts("1.9.5-edge", "1.18.11-edge", "30.13.4-edge", "30.14.11-edge"),
}


def find_version(text: str) -> LinkerdVersion:
    """The version that a user or a pod names: 2.20, edge-26.6.3, 2026.6.3 or stable-2.14.10."""
    # YAML reads an unquoted 2.20 as the number 2.2.
    name = re.sub(r"^2\.(\d)$", r"2.\g<1>0", text)
    name = re.sub(r"^20(?=\d\d\.)", "edge-", re.sub(r"^(?=2\.14\.)", "stable-", name))
    for version in VERSIONS:
        if name in (version.name, version.tag):
            return version
    if name in _NUMBERED_APART:
        nearest = _2_14 if name.startswith("stable-") else _2_15
        return replace(nearest, tag=name, chart_versions=_NUMBERED_APART[name], tested=False)
    if re.fullmatch(r"edge-[1-9][0-9]\.([1-9]|1[0-2])\.[1-9][0-9]?", name):
        order = replace(DEFAULT_VERSION, tag=name).order
        if earlier := [version for version in VERSIONS if _2_15.order <= version.order < order]:
            return replace(earlier[-1], tag=name, chart_versions={}, tested=False)
    supported = ", ".join(version.name for version in VERSIONS)
    raise ValueError(
        f"expected a supported Linkerd version ({supported}), or a later edge release "
        f"such as {DEFAULT_VERSION.tag} or {DEFAULT_VERSION.chart_version(CONTROL_PLANE_CHART)}"
    )
