"""Types for settings that are written as dicts. `make generate` writes this file from linkerd_stack/settings."""

# ruff: noqa
# fmt: off
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Required, TypedDict

from pulumi import Output
from pydantic import SecretStr

from linkerd_stack.settings.callers import Network
from linkerd_stack.settings.callers import OtherCaller
from linkerd_stack.settings.egress import Egress
from linkerd_stack.settings.egress import EgressRule
from linkerd_stack.settings.machines import Machine
from linkerd_stack.settings.machines import MachineGroup
from linkerd_stack.settings.machines import MachinePort
from linkerd_stack.settings.machines import MachineService
from linkerd_stack.settings.machines import ServicePort
from linkerd_stack.settings.machines import Spire
from linkerd_stack.settings.mesh import MeshSettings
from linkerd_stack.settings.metrics import MetricsSettings
from linkerd_stack.settings.metrics import PrometheusSettings
from linkerd_stack.settings.multicluster import GatewaySettings
from linkerd_stack.settings.multicluster import Link
from linkerd_stack.settings.multicluster import MulticlusterSettings
from linkerd_stack.settings.operations import Acknowledgement
from linkerd_stack.settings.operations import AlertSettings
from linkerd_stack.settings.proxy import ProxyPorts
from linkerd_stack.settings.proxy import ProxySettings
from linkerd_stack.settings.releases import CertManagerSettings
from linkerd_stack.settings.releases import Charts
from linkerd_stack.settings.releases import CniSettings
from linkerd_stack.settings.releases import CniWait
from linkerd_stack.settings.releases import ControlPlaneSettings
from linkerd_stack.settings.releases import CrdSettings
from linkerd_stack.settings.releases import HelmFlags
from linkerd_stack.settings.routes import Probe
from linkerd_stack.settings.routes import Route
from linkerd_stack.settings.selector import LabelSelector
from linkerd_stack.settings.selector import Requirement
from linkerd_stack.settings.trait_definitions import AppliesTo
from linkerd_stack.settings.trait_definitions import TraitDefinition
from linkerd_stack.settings.traits import AllowRule
from linkerd_stack.settings.traits import CircuitBreaker
from linkerd_stack.settings.traits import DisruptionBudget
from linkerd_stack.settings.traits import GracefulShutdown
from linkerd_stack.settings.traits import ProxyResources
from linkerd_stack.settings.traits import RateLimit
from linkerd_stack.settings.traits import RateOverride
from linkerd_stack.settings.traits import Retries
from linkerd_stack.settings.traits import RouteRetries
from linkerd_stack.settings.traits import RouteTimeouts
from linkerd_stack.settings.traits import SkipPorts
from linkerd_stack.settings.traits import Timeouts
from linkerd_stack.settings.traits import Traits
from linkerd_stack.settings.trust import IssuerRef
from linkerd_stack.settings.trust import Root
from linkerd_stack.settings.trust import TrustSettings
from linkerd_stack.settings.viz import VizSettings
from linkerd_stack.settings.workload_types import DefinitionRef
from linkerd_stack.settings.workload_types import WorkloadType
from linkerd_stack.settings.workloads import NamespaceSettings
from linkerd_stack.settings.workloads import Workload
from linkerd_stack.settings.workloads import WorkloadPort


class ProxyPortsArgs(TypedDict, total=False):
    inbound: int | Output[int | None]
    """Where the proxy receives incoming traffic."""
    outbound: int | Output[int | None]
    """Where the proxy receives its own pod's outgoing traffic."""
    admin: int | Output[int | None]
    """Where the proxy serves metrics and health checks."""
    control: int | Output[int | None]
    """Where the proxy serves tap."""


class ProxyArgs(TypedDict, total=False):
    uid: int | Output[int | None]
    """The user ID of the proxy. Traffic from this user bypasses the proxy."""
    gid: int | None | Output[int | None]
    """The group ID of the proxy."""
    ports: ProxyPortsArgs | ProxyPorts | Output[Mapping[str, Any] | ProxyPorts | None]
    """The ports that each proxy listens on."""
    iptablesMode: Literal['nft', 'legacy', 'plain'] | None | Output[str | None]
    """The nodes' kind of iptables. `plain` runs their own `iptables`, as RHEL needs with the CNI. Default: that of the Linkerd version."""
    iptables_mode: Literal['nft', 'legacy', 'plain'] | None | Output[str | None]
    """The nodes' kind of iptables. `plain` runs their own `iptables`, as RHEL needs with the CNI. Default: that of the Linkerd version."""
    skipInboundPorts: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports on which incoming traffic bypasses every proxy."""
    skip_inbound_ports: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports on which incoming traffic bypasses every proxy."""
    skipOutboundPorts: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports to which outgoing traffic bypasses every proxy."""
    skip_outbound_ports: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports to which outgoing traffic bypasses every proxy."""


class ChartsArgs(TypedDict, total=False):
    repository: str | None | Output[str | None]
    """A chart repository or an oci:// prefix. Default: upstream."""
    path: str | None | Output[str | None]
    """A folder with each chart under its name, instead of a repository."""
    username: str | int | bool | None | Output[str | int | bool | None]
    """For the repository. The password is a secret setting of its own."""


class HelmFlagsArgs(TypedDict, total=False):
    timeout: str | timedelta | Output[str | timedelta | None]
    """How long to wait for a release's pods."""
    wait: bool | Output[bool | None]
    """Wait until the release's pods are ready, and roll back if they do not start."""
    atomic: bool | Output[bool | None]
    """True has the same effect as `wait: true`."""
    cleanupOnFail: bool | Output[bool | None]
    """Delete what a failed upgrade created."""
    cleanup_on_fail: bool | Output[bool | None]
    """Delete what a failed upgrade created."""
    dependencyUpdate: bool | Output[bool | None]
    """Update a chart folder's dependencies first."""
    dependency_update: bool | Output[bool | None]
    """Update a chart folder's dependencies first."""
    disableCrdHooks: bool | Output[bool | None]
    """Skip the chart's hooks in an upgrade."""
    disable_crd_hooks: bool | Output[bool | None]
    """Skip the chart's hooks in an upgrade."""
    disableWebhooks: bool | Output[bool | None]
    """Skip the chart's hooks in an install."""
    disable_webhooks: bool | Output[bool | None]
    """Skip the chart's hooks in an install."""
    forceUpdate: bool | Output[bool | None]
    """Replace objects instead of patching them."""
    force_update: bool | Output[bool | None]
    """Replace objects instead of patching them."""
    recreatePods: bool | Output[bool | None]
    """Delete the release's pods in an upgrade, all at once."""
    recreate_pods: bool | Output[bool | None]
    """Delete the release's pods in an upgrade, all at once."""
    renderSubchartNotes: bool | Output[bool | None]
    """Include the notes of subcharts in the release's notes."""
    render_subchart_notes: bool | Output[bool | None]
    """Include the notes of subcharts in the release's notes."""
    replace: bool | Output[bool | None]
    """Reuse the name of a failed or uninstalled release."""
    resetValues: bool | Output[bool | None]
    """Start an upgrade from the chart's own values."""
    reset_values: bool | Output[bool | None]
    """Start an upgrade from the chart's own values."""
    reuseValues: bool | Output[bool | None]
    """Must be false, or Helm would keep values that you have removed."""
    reuse_values: bool | Output[bool | None]
    """Must be false, or Helm would keep values that you have removed."""
    skipCrds: bool | Output[bool | None]
    """Skip a chart's crds/ folder; these charts have none."""
    skip_crds: bool | Output[bool | None]
    """Skip a chart's crds/ folder; these charts have none."""
    verify: bool | Output[bool | None]
    """Verify the chart's provenance."""
    keyring: str | None | Output[str | None]
    """The public keys for `verify`."""
    maxHistory: int | Output[int | None]
    """Revisions that Helm keeps; 0 keeps all."""
    max_history: int | Output[int | None]
    """Revisions that Helm keeps; 0 keeps all."""


class CertManagerArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    install: bool
    """Install cert-manager. Otherwise the cluster must have it."""
    namespace: str | int | bool
    """Where cert-manager runs, whoever installs it."""
    createNamespace: bool
    """Create the namespace. Set to false if it exists."""
    create_namespace: bool
    """Create the namespace. Set to false if it exists."""
    version: str
    """The version of cert-manager's chart."""


class CrdArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    install: bool
    """Install Linkerd's CRDs."""
    retain: bool
    """Keep the CRDs, and so every policy and machine, on destroy."""
    gatewayAPI: bool | None | Output[bool | None]
    """Install the chart's Gateway API CRDs. Default: only before Linkerd 2.18, if the cluster has none."""
    gateway_api: bool | None | Output[bool | None]
    """Install the chart's Gateway API CRDs. Default: only before Linkerd 2.18, if the cluster has none."""
    defineExternalWorkload: bool
    """With `install: false`: create only the ExternalWorkload CRD, with validation."""
    define_external_workload: bool
    """With `install: false`: create only the ExternalWorkload CRD, with validation."""


class ControlPlaneArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    namespace: str | int | bool
    """Where the control plane runs."""
    createNamespace: bool
    """Create the namespace. Set to false if it exists."""
    create_namespace: bool
    """Create the namespace. Set to false if it exists."""
    networkPolicies: bool
    """Close every port of the control plane that it does not need."""
    network_policies: bool
    """Close every port of the control plane that it does not need."""
    exemptNamespaces: Sequence[str | int | bool]
    """More namespaces that the proxy injector skips, so that their pods can start while it is down."""
    exempt_namespaces: Sequence[str | int | bool]
    """More namespaces that the proxy injector skips, so that their pods can start while it is down."""


class CniWaitArgs(TypedDict, total=False):
    enabled: bool | Output[bool | None]
    """Hold linkerd-cni back on each node until the primary CNI is configured."""
    timeout: str | timedelta | Output[str | timedelta | None]
    """How long to wait before the pod fails and tries again."""
    file: str | None | Output[str | None]
    """The file name or pattern to wait for. Default: the file of `primary`, or else any."""
    image: str | None | Output[str | None]
    """The image that waits. It needs sh and sleep. Default: linkerd-cni's."""


class CniArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    enabled: bool
    """Redirect traffic with linkerd-cni, not a privileged init container."""
    namespace: str | int | bool
    """Where the CNI plugin's pods run."""
    createNamespace: bool
    """Create the namespace. Set to false if it exists."""
    create_namespace: bool
    """Create the namespace. Set to false if it exists."""
    networkPolicies: bool
    """Admit traffic to the CNI pods only from their own namespace."""
    network_policies: bool
    """Admit traffic to the CNI pods only from their own namespace."""
    platform: Literal['eks', 'gke', 'aks', 'k3s', 'kind'] | None
    """The kind of cluster. GKE and k3s keep CNI plugins in their own folders."""
    primary: Literal['calico', 'cilium', 'flannel', 'aws-vpc', 'kindnet'] | None | Output[str | None]
    """The cluster's own CNI."""
    wait: CniWaitArgs | CniWait | Output[Mapping[str, Any] | CniWait | None]
    """How linkerd-cni waits for the cluster's own CNI on a new node."""


class IssuerRefArgs(TypedDict, total=False):
    name: Required[str | int | bool | Output[str | int | bool | None]]
    """The name of the cert-manager issuer."""
    kind: str | Output[str | None]
    """Its kind, such as Issuer or ClusterIssuer."""
    group: str | int | bool | Output[str | int | bool | None]
    """Its API group."""


class RootArgs(TypedDict, total=False):
    name: Required[str | int | bool]
    """A name of your choice. A new name means a new trust anchor."""
    cluster: str | int | bool | None
    """The linked cluster whose trust anchor this is. `link` and `rotate` write it."""
    certificate: str | None | Output[str | None]
    """The trust anchor as PEM. Leave it out to generate one."""
    certificateFile: str | Path | None
    """A file of the project that holds the PEM."""
    certificate_file: str | Path | None
    """A file of the project that holds the PEM."""
    secretName: str | int | bool | None | Output[str | int | bool | None]
    """Sign with this existing Secret."""
    secret_name: str | int | bool | None | Output[str | int | bool | None]
    """Sign with this existing Secret."""
    issuerRef: IssuerRefArgs | IssuerRef | None | Output[Mapping[str, Any] | IssuerRef | None]
    """Sign through this cert-manager issuer."""
    issuer_ref: IssuerRefArgs | IssuerRef | None | Output[Mapping[str, Any] | IssuerRef | None]
    """Sign through this cert-manager issuer."""
    validity: str | timedelta | Output[str | timedelta | None]
    """How long a generated trust anchor is valid. A later change has no effect."""


class TrustArgs(TypedDict, total=False):
    roots: Sequence[RootArgs | Root]
    """The trust anchors. All of them are in the trust bundle."""
    signer: str | int | bool | None
    """The name of the trust anchor that signs. Needed when more than one can."""
    retired: Sequence[str | int | bool]
    """Trust anchors that `rotate --apply` has removed. It writes this list, and only `diff` reads it."""
    duration: str | timedelta | Output[str | timedelta | None]
    """How long each issued certificate is valid."""
    renewBefore: str | timedelta | Output[str | timedelta | None]
    """How long before it expires each issued certificate is renewed."""
    renew_before: str | timedelta | Output[str | timedelta | None]
    """How long before it expires each issued certificate is renewed."""


class VizArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    enabled: bool
    """Install the viz extension."""
    namespace: str | int | bool
    """Where viz runs."""
    createNamespace: bool
    """Create the namespace. Set to false if it exists."""
    create_namespace: bool
    """Create the namespace. Set to false if it exists."""
    prometheusUrl: str | None | Output[str | None]
    """The address of your own Prometheus. The chart then installs none."""
    prometheus_url: str | None | Output[str | None]
    """The address of your own Prometheus. The chart then installs none."""
    prometheusServiceAccount: str | None | Output[str | None]
    """The service account of your Prometheus, as namespace/name. It may scrape proxies under `deny`."""
    prometheus_service_account: str | None | Output[str | None]
    """The service account of your Prometheus, as namespace/name. It may scrape proxies under `deny`."""
    prometheusReaders: Sequence[str]
    """Service accounts that may query viz's own Prometheus, such as monitoring/grafana."""
    prometheus_readers: Sequence[str]
    """Service accounts that may query viz's own Prometheus, such as monitoring/grafana."""
    trust: TrustArgs | TrustSettings
    """The certificate authority of tap and its injector."""


class GatewayArgs(TypedDict, total=False):
    enabled: bool
    """Run the gateway, for clusters that cannot reach this one's pods."""
    serviceType: Literal['LoadBalancer', 'NodePort', 'ClusterIP']
    """The type of its Service."""
    service_type: Literal['LoadBalancer', 'NodePort', 'ClusterIP']
    """The type of its Service."""
    addresses: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """Where other clusters reach it. Default: the load balancer's address."""
    nodePort: int | None
    """A fixed node port for traffic."""
    node_port: int | None
    """A fixed node port for traffic."""
    probeNodePort: int | None
    """A fixed node port for the other clusters' probes."""
    probe_node_port: int | None
    """A fixed node port for the other clusters' probes."""
    sourceRanges: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The only addresses that the load balancer admits. Default: all."""
    source_ranges: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The only addresses that the load balancer admits. Default: all."""


class LinkArgs(TypedDict, total=False):
    name: Required[str | int | bool]
    """The other cluster's `multicluster.name`."""
    stack: str | None
    """Its stack, which gives the address and credentials. Or set linkerd:linkCredentials."""
    mirror: bool
    """Mirror its exported Services. Set to false if only it calls this cluster."""
    trustDomain: str | int | bool | None
    """Its trust domain, if that is not this cluster's."""
    trust_domain: str | int | bool | None
    """Its trust domain, if that is not this cluster's."""
    tokens: Sequence[str | int | bool]
    """Names for its tokens to this cluster. It is given the last. Remove one to revoke it."""


class MulticlusterArgs(TypedDict, total=False):
    releaseName: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    release_name: str | int | bool | None
    """The name of the Helm release. Default: the upstream chart's name."""
    chart: str | int | bool | None | Output[str | int | bool | None]
    """The chart's name, where a mirror has renamed it."""
    charts: ChartsArgs | Charts | None | Output[Mapping[str, Any] | Charts | None]
    """Where this chart comes from, if that differs from `linkerd:charts`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Flags that differ from linkerd:helm."""
    values: Mapping[str, Any] | Output[Mapping[str, Any] | None]
    """Helm values. They are merged over those that the stack sets."""
    enabled: bool
    """Install the multicluster extension. Needs Linkerd 2.18 or later."""
    name: str | int | bool | None
    """What linked clusters call this one. Needed with `links`."""
    namespace: str | int | bool
    """Where the extension runs."""
    createNamespace: bool
    """Create the namespace. Set to false if it exists."""
    create_namespace: bool
    """Create the namespace. Set to false if it exists."""
    networkPolicies: bool
    """Close every port of the extension that it does not need."""
    network_policies: bool
    """Close every port of the extension that it does not need."""
    apiServer: str | None | Output[str | None]
    """Where the pods of linked clusters reach this cluster's API. Default: as in the kubeconfig."""
    api_server: str | None | Output[str | None]
    """Where the pods of linked clusters reach this cluster's API. Default: as in the kubeconfig."""
    podNetworks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The addresses of this cluster's pods. `check` compares them with those of linked clusters."""
    pod_networks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The addresses of this cluster's pods. `check` compares them with those of linked clusters."""
    gateway: GatewayArgs | GatewaySettings
    """The gateway into this cluster."""
    links: Sequence[LinkArgs | Link]
    """The linked clusters. Each must list this one too."""


class AcknowledgementArgs(TypedDict, total=False):
    code: Required[str | int | bool | Output[str | int | bool | None]]
    """The refusal's code."""
    change: Required[str | int | bool | Output[str | int | bool | None]]
    """The one change that may pass, as the refusal prints it."""


class AlertArgs(TypedDict, total=False):
    enabled: bool
    """A PrometheusRule that alerts on the issuer that identity has loaded."""
    labels: Mapping[str, str | int | bool]
    """Of the PrometheusRule, for your Prometheus's `ruleSelector`."""
    alertLabels: Mapping[str, str | int | bool]
    """Added to each alert, for routing."""
    alert_labels: Mapping[str, str | int | bool]
    """Added to each alert, for routing."""
    selector: Mapping[str, str | int | bool] | None
    """The labels of identity's series. Default: `namespace`, with the control plane's."""


NetworkArgs = TypedDict("NetworkArgs", {
    "cidr": Required[str],
    "except": Sequence[str],
    "except_": Sequence[str],
}, total=False)


class OtherCallerArgs(TypedDict, total=False):
    serviceAccount: str | None
    """A service account, as namespace/name."""
    service_account: str | None
    """A service account, as namespace/name."""
    identity: str | None
    """A mesh identity, in DNS or SPIFFE form."""
    networks: Sequence[str | NetworkArgs | Network]
    """Any caller from these addresses, meshed or not."""
    cluster: str | int | bool | None
    """A linked cluster. Alone, it stands for all its meshed pods."""
    workload: str | None
    """With `cluster`: a workload there, as namespace/name or namespace/*."""


class PrometheusArgs(TypedDict, total=False):
    service: str | None
    """Its Service, as namespace/name. It is reached by port-forward."""
    port: int
    """The port of that Service."""
    url: str | None
    """Its address, in place of `service`."""
    window: str | timedelta
    """The callers of a workload's earlier pods count if those ran within this time."""


class MetricsArgs(TypedDict, total=False):
    scrapers: Sequence[OtherCallerArgs | OtherCaller]
    """Who may read every proxy's metrics, under any policy."""
    prometheus: PrometheusArgs | PrometheusSettings | None
    """Read past traffic from this Prometheus, and not from the proxies."""


class EgressRuleArgs(TypedDict, total=False):
    host: str | None | Output[str | None]
    """A host name. `*.example.com` covers every name below it."""
    networks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """Address ranges, in place of `host`."""
    port: int | None | Output[int | None]
    """The port that is called. With `networks`, the default is every port."""
    protocol: Literal['TLS', 'HTTP'] | None | Output[str | None]
    """With `host`: what the pods speak. Default: HTTP on ports 80 and 8080, and else TLS."""


class EgressArgs(TypedDict, total=False):
    default: Literal['deny', 'allow'] | Output[str | None]
    """For calls that no rule allows. `allow` lets them pass, and has the proxies count them."""
    allow: Sequence[EgressRuleArgs | EgressRule | Output[Mapping[str, Any] | EgressRule | None]] | Output[Sequence[Any] | None]
    """The destinations that may be called."""


class NamespaceArgs(TypedDict, total=False):
    create: bool | Output[bool | None]
    """Create it if it is missing. It is never deleted."""
    inject: bool | Literal['enabled', 'disabled', 'ingress'] | None | Output[bool | str | None]
    """Whether its new pods get a proxy."""
    defaultInboundPolicy: Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None]
    """For its new pods and its machines, on ports that `allow` does not name."""
    default_inbound_policy: Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None]
    """For its new pods and its machines, on ports that `allow` does not name."""
    egress: EgressArgs | Egress | None | Output[Mapping[str, Any] | Egress | None]
    """What its meshed pods may call outside the cluster."""


class WorkloadPortArgs(TypedDict, total=False):
    name: str | int | bool | None | Output[str | int | bool | None]
    """A name that traits can use for this port."""
    port: Required[int | Output[int | None]]
    """The port that the pod listens on."""
    protocol: Literal['unknown', 'HTTP/1', 'HTTP/2', 'gRPC', 'opaque', 'TLS'] | None | Output[str | None]
    """The protocol that the proxy expects. Default: opaque for an opaque port, or else detected."""
    servicePort: int | None | Output[int | None]
    """The Service's port for it. Default: the same number."""
    service_port: int | None | Output[int | None]
    """The Service's port for it. Default: the same number."""


class RouteArgs(TypedDict, total=False):
    port: str | int | bool | None | Output[str | int | bool | None]
    """The name or number of its port. Needed if there are several."""
    method: str | None | Output[str | None]
    """An HTTP method, or with `service` a gRPC method. Default: any."""
    path: str | None | Output[str | None]
    """Exactly this path, with or without a final slash."""
    pathPrefix: str | None | Output[str | None]
    """This path, and every path below it."""
    path_prefix: str | None | Output[str | None]
    """This path, and every path below it."""
    pathRegex: str | None | Output[str | None]
    """A regular expression that the whole path must match."""
    path_regex: str | None | Output[str | None]
    """A regular expression that the whole path must match."""
    service: str | None | Output[str | None]
    """A gRPC service, with its package."""
    headers: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Headers that must have these values."""


class ProbeArgs(TypedDict, total=False):
    port: str | int | bool | None | Output[str | int | bool | None]
    """The name or number of its port. Needed if there are several."""
    path: str | None | Output[str | None]
    """The path of an HTTP probe."""
    grpc: bool | Output[bool | None]
    """True for gRPC's health check."""


class ProxyResourcesArgs(TypedDict, total=False):
    cpuRequest: str | float | None | Output[str | float | None]
    """The proxy's CPU request."""
    cpu_request: str | float | None | Output[str | float | None]
    """The proxy's CPU request."""
    cpuLimit: str | float | None | Output[str | float | None]
    """The proxy's CPU limit."""
    cpu_limit: str | float | None | Output[str | float | None]
    """The proxy's CPU limit."""
    memoryRequest: str | float | None | Output[str | float | None]
    """The proxy's memory request."""
    memory_request: str | float | None | Output[str | float | None]
    """The proxy's memory request."""
    memoryLimit: str | float | None | Output[str | float | None]
    """The proxy's memory limit."""
    memory_limit: str | float | None | Output[str | float | None]
    """The proxy's memory limit."""
    ephemeralStorageRequest: str | float | None | Output[str | float | None]
    """The proxy's request for local disk."""
    ephemeral_storage_request: str | float | None | Output[str | float | None]
    """The proxy's request for local disk."""
    ephemeralStorageLimit: str | float | None | Output[str | float | None]
    """The proxy's limit for local disk."""
    ephemeral_storage_limit: str | float | None | Output[str | float | None]
    """The proxy's limit for local disk."""


class SkipPortsArgs(TypedDict, total=False):
    inbound: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports of its own that bypass the proxy and all policy."""
    outbound: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Ports that it calls without the proxy, and so without mTLS."""


class GracefulShutdownArgs(TypedDict, total=False):
    waitBeforeExit: str | timedelta | None | Output[str | timedelta | None]
    """Whole seconds for which the proxy outlives SIGTERM."""
    wait_before_exit: str | timedelta | None | Output[str | timedelta | None]
    """Whole seconds for which the proxy outlives SIGTERM."""
    gracePeriod: str | timedelta | None | Output[str | timedelta | None]
    """How long the proxy then waits for open connections."""
    grace_period: str | timedelta | None | Output[str | timedelta | None]
    """How long the proxy then waits for open connections."""


NetworkOtherArgs = TypedDict("NetworkOtherArgs", {
    "cidr": Required[str | Output[str | None]],
    "except": Sequence[str | Output[str | None]] | Output[Sequence[Any] | None],
    "except_": Sequence[str | Output[str | None]] | Output[Sequence[Any] | None],
}, total=False)


class OtherCallerOtherArgs(TypedDict, total=False):
    serviceAccount: str | None | Output[str | None]
    """A service account, as namespace/name."""
    service_account: str | None | Output[str | None]
    """A service account, as namespace/name."""
    identity: str | None | Output[str | None]
    """A mesh identity, in DNS or SPIFFE form."""
    networks: Sequence[str | NetworkOtherArgs | Network | Output[str | Mapping[str, Any] | Network | None]] | Output[Sequence[Any] | None]
    """Any caller from these addresses, meshed or not."""
    cluster: str | int | bool | None | Output[str | int | bool | None]
    """A linked cluster. Alone, it stands for all its meshed pods."""
    workload: str | None | Output[str | None]
    """With `cluster`: a workload there, as namespace/name or namespace/*."""


AllowRuleArgs = TypedDict("AllowRuleArgs", {
    "from": Sequence[str | OtherCallerOtherArgs | OtherCaller | Output[str | Mapping[str, Any] | OtherCaller | None]] | Output[Sequence[Any] | None],
    "from_": Sequence[str | OtherCallerOtherArgs | OtherCaller | Output[str | Mapping[str, Any] | OtherCaller | None]] | Output[Sequence[Any] | None],
    "ports": Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None],
    "routes": Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None],
    "audit": bool | Output[bool | None],
    "clusterOnly": bool | Output[bool | None],
    "cluster_only": bool | Output[bool | None],
}, total=False)


RateOverrideArgs = TypedDict("RateOverrideArgs", {
    "from": Sequence[str | OtherCallerOtherArgs | OtherCaller | Output[str | Mapping[str, Any] | OtherCaller | None]] | Output[Sequence[Any] | None],
    "from_": Sequence[str | OtherCallerOtherArgs | OtherCaller | Output[str | Mapping[str, Any] | OtherCaller | None]] | Output[Sequence[Any] | None],
    "requestsPerSecond": int | Output[int | None],
    "requests_per_second": int | Output[int | None],
}, total=False)


class RateLimitArgs(TypedDict, total=False):
    total: int | None | Output[int | None]
    """Requests a second that each pod or machine takes from all callers."""
    perClient: int | None | Output[int | None]
    """Requests a second that each pod or machine takes from one identity."""
    per_client: int | None | Output[int | None]
    """Requests a second that each pod or machine takes from one identity."""
    overrides: Sequence[RateOverrideArgs | RateOverride | Output[Mapping[str, Any] | RateOverride | None]] | Output[Sequence[Any] | None]
    """In place of perClient, for some callers."""
    ports: Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None]
    """Default: every declared port."""


class RouteRetriesArgs(TypedDict, total=False):
    http: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Statuses to retry."""
    grpc: Sequence[Literal['cancelled', 'deadline-exceeded', 'internal', 'resource-exhausted', 'unavailable'] | Output[str | None]] | Output[Sequence[Any] | None]
    """gRPC statuses to retry."""
    limit: int | None | Output[int | None]
    """Retries of one request. Linkerd's default is 1."""
    timeout: str | timedelta | None | Output[str | timedelta | None]
    """After this an attempt is given up and retried."""


class RetriesArgs(TypedDict, total=False):
    http: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Statuses to retry."""
    grpc: Sequence[Literal['cancelled', 'deadline-exceeded', 'internal', 'resource-exhausted', 'unavailable'] | Output[str | None]] | Output[Sequence[Any] | None]
    """gRPC statuses to retry."""
    limit: int | None | Output[int | None]
    """Retries of one request. Linkerd's default is 1."""
    timeout: str | timedelta | None | Output[str | timedelta | None]
    """After this an attempt is given up and retried."""
    routes: Mapping[str, RouteRetriesArgs | RouteRetries | Output[Mapping[str, Any] | RouteRetries | None]] | Output[Mapping[str, Any] | None]
    """Other retries for some routes, by their names."""


class RouteTimeoutsArgs(TypedDict, total=False):
    request: str | timedelta | None | Output[str | timedelta | None]
    """For a whole request, retries included."""
    response: str | timedelta | None | Output[str | timedelta | None]
    """For one response from a backend."""
    idle: str | timedelta | None | Output[str | timedelta | None]
    """For a stream on which nothing moves."""


class TimeoutsArgs(TypedDict, total=False):
    request: str | timedelta | None | Output[str | timedelta | None]
    """For a whole request, retries included."""
    response: str | timedelta | None | Output[str | timedelta | None]
    """For one response from a backend."""
    idle: str | timedelta | None | Output[str | timedelta | None]
    """For a stream on which nothing moves."""
    routes: Mapping[str, RouteTimeoutsArgs | RouteTimeouts | Output[Mapping[str, Any] | RouteTimeouts | None]] | Output[Mapping[str, Any] | None]
    """Other timeouts for some routes, by their names."""


class CircuitBreakerArgs(TypedDict, total=False):
    maxFailures: int | Output[int | None]
    """Failures in a row after which a pod gets no requests."""
    max_failures: int | Output[int | None]
    """Failures in a row after which a pod gets no requests."""
    minPenalty: str | timedelta | None | Output[str | timedelta | None]
    """The first pause before it is tried again. Linkerd's default is 1s."""
    min_penalty: str | timedelta | None | Output[str | timedelta | None]
    """The first pause before it is tried again. Linkerd's default is 1s."""
    maxPenalty: str | timedelta | None | Output[str | timedelta | None]
    """The longest such pause. Linkerd's default is 1m."""
    max_penalty: str | timedelta | None | Output[str | timedelta | None]
    """The longest such pause. Linkerd's default is 1m."""


class DisruptionBudgetArgs(TypedDict, total=False):
    minAvailable: str | int | bool | None | Output[str | int | bool | None]
    """How many pods must stay up, as a number or a percentage."""
    min_available: str | int | bool | None | Output[str | int | bool | None]
    """How many pods must stay up, as a number or a percentage."""
    maxUnavailable: str | int | bool | None | Output[str | int | bool | None]
    """How many pods may be down, as a number or a percentage."""
    max_unavailable: str | int | bool | None | Output[str | int | bool | None]
    """How many pods may be down, as a number or a percentage."""


TraitsArgs = TypedDict("TraitsArgs", {
    "inject": bool | Literal['enabled', 'disabled', 'ingress'] | None | Output[bool | str | None],
    "proxy-resources": ProxyResourcesArgs | ProxyResources | None | Output[Mapping[str, Any] | ProxyResources | None],
    "proxy_resources": ProxyResourcesArgs | ProxyResources | None | Output[Mapping[str, Any] | ProxyResources | None],
    "skip-ports": SkipPortsArgs | SkipPorts | None | Output[Mapping[str, Any] | SkipPorts | None],
    "skip_ports": SkipPortsArgs | SkipPorts | None | Output[Mapping[str, Any] | SkipPorts | None],
    "opaque-ports": Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None],
    "opaque_ports": Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None],
    "inbound-policy": Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None],
    "inbound_policy": Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None],
    "graceful-shutdown": GracefulShutdownArgs | GracefulShutdown | None | Output[Mapping[str, Any] | GracefulShutdown | None],
    "graceful_shutdown": GracefulShutdownArgs | GracefulShutdown | None | Output[Mapping[str, Any] | GracefulShutdown | None],
    "allow": Sequence[AllowRuleArgs | AllowRule | Output[Mapping[str, Any] | AllowRule | None]] | None | Output[Sequence[Any] | None],
    "rate-limit": RateLimitArgs | RateLimit | None | Output[Mapping[str, Any] | RateLimit | None],
    "rate_limit": RateLimitArgs | RateLimit | None | Output[Mapping[str, Any] | RateLimit | None],
    "retries": RetriesArgs | Retries | None | Output[Mapping[str, Any] | Retries | None],
    "timeouts": TimeoutsArgs | Timeouts | None | Output[Mapping[str, Any] | Timeouts | None],
    "split": Mapping[str, int | Output[int | None]] | None | Output[Mapping[str, Any] | None],
    "circuit-breaker": CircuitBreakerArgs | CircuitBreaker | None | Output[Mapping[str, Any] | CircuitBreaker | None],
    "circuit_breaker": CircuitBreakerArgs | CircuitBreaker | None | Output[Mapping[str, Any] | CircuitBreaker | None],
    "disruption-budget": DisruptionBudgetArgs | DisruptionBudget | None | Output[Mapping[str, Any] | DisruptionBudget | None],
    "disruption_budget": DisruptionBudgetArgs | DisruptionBudget | None | Output[Mapping[str, Any] | DisruptionBudget | None],
    "export": Literal['flat', 'federated', 'gateway'] | Sequence[Literal['flat', 'federated', 'gateway'] | Output[str | None]] | None | Output[str | Sequence[Any] | None],
}, total=False)


class WorkloadArgs(TypedDict, total=False):
    name: Required[str | int | bool | Output[str | int | bool | None]]
    """The name of its Deployment, or whatever kind its type has."""
    namespace: Required[str | int | bool | Output[str | int | bool | None]]
    """The namespace that it runs in."""
    type: str | int | bool | Output[str | int | bool | None]
    """A built-in type, or one from workloadTypes."""
    selector: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Labels that its pods have, and no others do."""
    serviceAccount: str | int | bool | None | Output[str | int | bool | None]
    """Its pods' service account. Default: the name."""
    service_account: str | int | bool | None | Output[str | int | bool | None]
    """Its pods' service account. Default: the name."""
    service: str | int | bool | None | Output[str | int | bool | None]
    """Its Service, if its type is exposed. Default: the name."""
    services: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Its Services, if it has several. Use this or `service`."""
    meshed: bool | Output[bool | None]
    """True if its own manifest asks for a proxy, so that the stack need not."""
    ports: Sequence[WorkloadPortArgs | WorkloadPort | Output[Mapping[str, Any] | WorkloadPort | None]] | Output[Sequence[Any] | None]
    """The ports that its pods listen on."""
    routes: Mapping[str, RouteArgs | Route | Output[Mapping[str, Any] | Route | None]] | Output[Mapping[str, Any] | None]
    """Names for some of its requests, which traits can use."""
    probes: Sequence[ProbeArgs | Probe | Output[Mapping[str, Any] | Probe | None]] | Output[Sequence[Any] | None]
    """Its probes. Only needed for those that its pod template lacks so far."""
    traits: TraitsArgs | Traits | Mapping[str, bool | Literal['enabled', 'disabled', 'ingress'] | None | Output[bool | str | None] | ProxyResourcesArgs | ProxyResources | None | Output[Mapping[str, Any] | ProxyResources | None] | SkipPortsArgs | SkipPorts | None | Output[Mapping[str, Any] | SkipPorts | None] | Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None] | Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None] | GracefulShutdownArgs | GracefulShutdown | None | Output[Mapping[str, Any] | GracefulShutdown | None] | Sequence[AllowRuleArgs | AllowRule | Output[Mapping[str, Any] | AllowRule | None]] | None | Output[Sequence[Any] | None] | RateLimitArgs | RateLimit | None | Output[Mapping[str, Any] | RateLimit | None] | RetriesArgs | Retries | None | Output[Mapping[str, Any] | Retries | None] | TimeoutsArgs | Timeouts | None | Output[Mapping[str, Any] | Timeouts | None] | Mapping[str, int | Output[int | None]] | None | Output[Mapping[str, Any] | None] | CircuitBreakerArgs | CircuitBreaker | None | Output[Mapping[str, Any] | CircuitBreaker | None] | DisruptionBudgetArgs | DisruptionBudget | None | Output[Mapping[str, Any] | DisruptionBudget | None] | Literal['flat', 'federated', 'gateway'] | Sequence[Literal['flat', 'federated', 'gateway'] | Output[str | None]] | None | Output[str | Sequence[Any] | None]] | Output[Mapping[str, Any] | Traits | None]
    """What the mesh does for it."""


class MachinePortArgs(TypedDict, total=False):
    name: str | int | bool | None | Output[str | int | bool | None]
    """For Services and traits to refer to."""
    port: Required[int | Output[int | None]]
    """The port that the machines listen on."""
    protocol: Literal['unknown', 'HTTP/1', 'HTTP/2', 'gRPC', 'opaque', 'TLS'] | None | Output[str | None]
    """The protocol that the proxy expects. Default: opaque for an opaque port, or else detected."""
    servicePort: int | None | Output[int | None]
    """The Service's port for it. Default: the same number."""
    service_port: int | None | Output[int | None]
    """The Service's port for it. Default: the same number."""
    transport: Literal['TCP', 'UDP', 'SCTP'] | Output[str | None]
    """Only TCP passes through the proxy."""


class ServicePortArgs(TypedDict, total=False):
    name: str | int | bool | None | Output[str | int | bool | None]
    """Default: the target's."""
    port: Required[int | Output[int | None]]
    """The port that callers use."""
    targetPort: str | int | bool | None | Output[str | int | bool | None]
    """The name or number of a port of the group. Default: `port`."""
    target_port: str | int | bool | None | Output[str | int | bool | None]
    """The name or number of a port of the group. Default: `port`."""


class MachineServiceArgs(TypedDict, total=False):
    name: str | int | bool | None
    """Default: the group's."""
    headless: bool
    """No cluster IP, and a DNS name for each machine."""
    ports: Sequence[ServicePortArgs | ServicePort | Output[Mapping[str, Any] | ServicePort | None]] | None | Output[Sequence[Any] | None]
    """Default: every port of the group."""


class MachineArgs(TypedDict, total=False):
    addresses: Required[Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]]
    """One address, or one IPv4 and one IPv6 address."""
    ready: bool | None | Output[bool | None]
    """Set to false to stop sending it traffic. Default: true."""
    labels: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Added to the group's, such as topology.kubernetes.io/zone."""


class SpireArgs(TypedDict, total=False):
    server: str | None | Output[str | None]
    """Where the agents reach the SPIRE server: HOST or HOST:PORT. Calls to it bypass the proxy."""
    socket: str | Output[str | None]
    """The `socket_path` of the SPIRE agent on each machine."""


class MachineGroupArgs(TypedDict, total=False):
    name: Required[str | int | bool]
    """The name of the group."""
    namespace: Required[str | int | bool]
    """The namespace of its ExternalWorkloads."""
    ports: Required[Sequence[MachinePortArgs | MachinePort | Output[Mapping[str, Any] | MachinePort | None]] | Output[Sequence[Any] | None]]
    """The ports that its machines listen on."""
    identity: str | None | Output[str | None]
    """The identity of its machines. Default: spiffe://<trustDomain>/<namespace>/<name>."""
    serverName: str | None | Output[str | None]
    """For TLS. Default: <name>.<namespace>.external.<trustDomain>."""
    server_name: str | None | Output[str | None]
    """For TLS. Default: <name>.<namespace>.external.<trustDomain>."""
    labels: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Labels for each of its ExternalWorkloads."""
    service: bool | MachineServiceArgs | MachineService
    """True for a Service that selects the group."""
    readiness: Literal['declared', 'external'] | Output[str | None]
    """`external` leaves the Ready condition to a health checker of yours."""
    machines: Mapping[str, str | Sequence[str | Output[str | None]] | MachineArgs | Machine | Output[str | Sequence[Any] | Mapping[str, Any] | Machine | None]] | None | Output[Mapping[str, Any] | None]
    """Each machine's address, by its name."""
    machinesFile: str | Path | None
    """A YAML or JSON file with the same map as `machines`. Use one of the two."""
    machines_file: str | Path | None
    """A YAML or JSON file with the same map as `machines`. Use one of the two."""
    spire: SpireArgs | Spire | Output[Mapping[str, Any] | Spire | None]
    """Where its proxies get certificates. Only `linkerd-stack machine` reads it."""
    routes: Mapping[str, RouteArgs | Route | Output[Mapping[str, Any] | Route | None]] | Output[Mapping[str, Any] | None]
    """Names for some of its requests, which traits can use."""
    traits: TraitsArgs | Traits | Mapping[str, bool | Literal['enabled', 'disabled', 'ingress'] | None | Output[bool | str | None] | ProxyResourcesArgs | ProxyResources | None | Output[Mapping[str, Any] | ProxyResources | None] | SkipPortsArgs | SkipPorts | None | Output[Mapping[str, Any] | SkipPorts | None] | Sequence[str | int | bool | Output[str | int | bool | None]] | None | Output[Sequence[Any] | None] | Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit'] | None | Output[str | None] | GracefulShutdownArgs | GracefulShutdown | None | Output[Mapping[str, Any] | GracefulShutdown | None] | Sequence[AllowRuleArgs | AllowRule | Output[Mapping[str, Any] | AllowRule | None]] | None | Output[Sequence[Any] | None] | RateLimitArgs | RateLimit | None | Output[Mapping[str, Any] | RateLimit | None] | RetriesArgs | Retries | None | Output[Mapping[str, Any] | Retries | None] | TimeoutsArgs | Timeouts | None | Output[Mapping[str, Any] | Timeouts | None] | Mapping[str, int | Output[int | None]] | None | Output[Mapping[str, Any] | None] | CircuitBreakerArgs | CircuitBreaker | None | Output[Mapping[str, Any] | CircuitBreaker | None] | DisruptionBudgetArgs | DisruptionBudget | None | Output[Mapping[str, Any] | DisruptionBudget | None] | Literal['flat', 'federated', 'gateway'] | Sequence[Literal['flat', 'federated', 'gateway'] | Output[str | None]] | None | Output[str | Sequence[Any] | None]] | Output[Mapping[str, Any] | Traits | None]
    """What the mesh does for its machines."""


class DefinitionRefArgs(TypedDict, total=False):
    group: str | int | bool | None | Output[str | int | bool | None]
    """The API group. Default: the core group."""
    version: Required[str | int | bool | Output[str | int | bool | None]]
    """The API version, such as v1."""
    kind: Required[str | Output[str | None]]
    """The kind, such as Deployment."""


class WorkloadTypeArgs(TypedDict, total=False):
    definitionRef: DefinitionRefArgs | DefinitionRef | Output[Mapping[str, Any] | DefinitionRef | None]
    """The Kubernetes kind of the workloads of this type."""
    definition_ref: DefinitionRefArgs | DefinitionRef | Output[Mapping[str, Any] | DefinitionRef | None]
    """The Kubernetes kind of the workloads of this type."""
    labels: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Its characteristics, such as workload.oam.dev/podspecable, and any others."""
    podTemplatePath: str | Output[str | None]
    """Where an object of this kind has its pod template."""
    pod_template_path: str | Output[str | None]
    """Where an object of this kind has its pod template."""


class RequirementArgs(TypedDict, total=False):
    key: Required[str | int | bool | Output[str | int | bool | None]]
    """The label to test."""
    operator: Required[Literal['In', 'NotIn', 'Exists', 'DoesNotExist'] | Output[str | None]]
    """How to test it."""
    values: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """The values for In and NotIn."""


class LabelSelectorArgs(TypedDict, total=False):
    matchLabels: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Labels that must all have these values."""
    match_labels: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """Labels that must all have these values."""
    matchExpressions: Sequence[RequirementArgs | Requirement | Output[Mapping[str, Any] | Requirement | None]] | Output[Sequence[Any] | None]
    """Tests that must all pass."""
    match_expressions: Sequence[RequirementArgs | Requirement | Output[Mapping[str, Any] | Requirement | None]] | Output[Sequence[Any] | None]
    """Tests that must all pass."""


class AppliesToArgs(TypedDict, total=False):
    group: str | Output[str | None]
    """An API group; * is any, *.example.com any below that, and '' the core one."""
    kinds: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """Default: any kind."""
    labelSelector: LabelSelectorArgs | LabelSelector | Output[Mapping[str, Any] | LabelSelector | None]
    """Over the type's labels."""
    label_selector: LabelSelectorArgs | LabelSelector | Output[Mapping[str, Any] | LabelSelector | None]
    """Over the type's labels."""


class TraitDefinitionArgs(TypedDict, total=False):
    description: str | Output[str | None]
    """What it does, in a sentence."""
    appliesTo: Sequence[AppliesToArgs | AppliesTo | Output[Mapping[str, Any] | AppliesTo | None]] | Output[Sequence[Any] | None]
    """Any entry may match. Default: every type."""
    applies_to: Sequence[AppliesToArgs | AppliesTo | Output[Mapping[str, Any] | AppliesTo | None]] | Output[Sequence[Any] | None]
    """Any entry may match. Default: every type."""
    conflictsWith: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Traits that a workload may not have beside this one."""
    conflicts_with: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """Traits that a workload may not have beside this one."""
    restartsPods: bool | None | Output[bool | None]
    """Default: whether it has podAnnotations."""
    restarts_pods: bool | None | Output[bool | None]
    """Default: whether it has podAnnotations."""
    podAnnotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For the pod template."""
    pod_annotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For the pod template."""
    serviceAnnotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For the Service."""
    service_annotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For the Service."""
    machineAnnotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For each ExternalWorkload of a machine group."""
    machine_annotations: Mapping[str, str | int | bool | Output[str | int | bool | None]] | Output[Mapping[str, Any] | None]
    """For each ExternalWorkload of a machine group."""


class MeshArgs(TypedDict, total=False):
    enabled: bool
    """Set to false to make no resources."""
    version: str | float
    """The Linkerd version of every chart, such as 2.20, edge-26.6.3 or 2026.6.3."""
    ha: bool | Output[bool | None]
    """High availability: three replicas on three nodes. No pod starts while the proxy injector is down."""
    protect: bool
    """Refuse to destroy the mesh, and to replace its signers, control plane or CNI plugin."""
    clusterDomain: str | int | bool | Output[str | int | bool | None]
    """The cluster's DNS domain."""
    cluster_domain: str | int | bool | Output[str | int | bool | None]
    """The cluster's DNS domain."""
    trustDomain: str | int | bool | None | Output[str | int | bool | None]
    """The suffix of identities. Default: clusterDomain."""
    trust_domain: str | int | bool | None | Output[str | int | bool | None]
    """The suffix of identities. Default: clusterDomain."""
    clusterNetworks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The cluster's address ranges. They must cover every pod and Service."""
    cluster_networks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The cluster's address ranges. They must cover every pod and Service."""
    ipv6: bool | Output[bool | None]
    """Mesh IPv6 traffic too."""
    defaultInboundPolicy: Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit']
    """Who may call a meshed port that has no `allow` rule."""
    default_inbound_policy: Literal['all-unauthenticated', 'all-authenticated', 'cluster-unauthenticated', 'cluster-authenticated', 'deny', 'audit']
    """Who may call a meshed port that has no `allow` rule."""
    probeNetworks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The addresses that the kubelets' probes come from. Default: anyone may call a probe's path."""
    probe_networks: Sequence[str | Output[str | None]] | Output[Sequence[Any] | None]
    """The addresses that the kubelets' probes come from. Default: anyone may call a probe's path."""
    proxy: ProxyArgs | ProxySettings | Output[Mapping[str, Any] | ProxySettings | None]
    """Settings that every proxy shares with the CNI plugin."""
    imageRegistry: str | None | Output[str | None]
    """A registry that replaces the host of every image."""
    image_registry: str | None | Output[str | None]
    """A registry that replaces the host of every image."""
    imagePullSecrets: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """The names of Secrets for pulling images. Each release's namespace must have them."""
    image_pull_secrets: Sequence[str | int | bool | Output[str | int | bool | None]] | Output[Sequence[Any] | None]
    """The names of Secrets for pulling images. Each release's namespace must have them."""
    charts: ChartsArgs | Charts | Output[Mapping[str, Any] | Charts | None]
    """Where Linkerd's charts come from."""
    chartsPassword: str | SecretStr | None | Output[str | SecretStr | None]
    """Secret. The password for every `charts` that has a `username`."""
    charts_password: str | SecretStr | None | Output[str | SecretStr | None]
    """Secret. The password for every `charts` that has a `username`."""
    helm: HelmFlagsArgs | HelmFlags | Output[Mapping[str, Any] | HelmFlags | None]
    """Helm's flags for every release."""
    certManager: CertManagerArgs | CertManagerSettings
    """cert-manager, which issues and renews the mesh's certificates."""
    cert_manager: CertManagerArgs | CertManagerSettings
    """cert-manager, which issues and renews the mesh's certificates."""
    crds: CrdArgs | CrdSettings
    """The release of Linkerd's CRDs."""
    controlPlane: ControlPlaneArgs | ControlPlaneSettings
    """The release of Linkerd's control plane."""
    control_plane: ControlPlaneArgs | ControlPlaneSettings
    """The release of Linkerd's control plane."""
    cni: CniArgs | CniSettings
    """The release of Linkerd's CNI plugin."""
    viz: VizArgs | VizSettings
    """The release of the viz extension: metrics, tap and the dashboard."""
    multicluster: MulticlusterArgs | MulticlusterSettings
    """The release of the multicluster extension, and its links."""
    linkCredentials: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. By a link's name: the other stack's output for this cluster, if the link has no `stack`."""
    link_credentials: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. By a link's name: the other stack's output for this cluster, if the link has no `stack`."""
    trust: TrustArgs | TrustSettings
    """The trust anchors and the issuer of the proxies' certificates."""
    trustKeys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `trust.roots`, by name."""
    trust_keys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `trust.roots`, by name."""
    webhookTrust: TrustArgs | TrustSettings
    """The certificate authority of the control plane's webhooks."""
    webhook_trust: TrustArgs | TrustSettings
    """The certificate authority of the control plane's webhooks."""
    webhookTrustKeys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `webhookTrust.roots`, by name."""
    webhook_trust_keys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `webhookTrust.roots`, by name."""
    vizTrustKeys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `viz.trust.roots`, by name."""
    viz_trust_keys: Mapping[str, str | SecretStr | Output[str | SecretStr | None]]
    """Secret. The private keys of `viz.trust.roots`, by name."""
    acknowledge: Sequence[AcknowledgementArgs | Acknowledgement | Output[Mapping[str, Any] | Acknowledgement | None]] | Output[Sequence[Any] | None]
    """Each entry allows one change that a guard has refused."""
    alerts: AlertArgs | AlertSettings
    """Prometheus alerts for an issuer that is not renewed."""
    metrics: MetricsArgs | MetricsSettings
    """The proxies' metrics."""
    namespaces: Mapping[str, NamespaceArgs | NamespaceSettings | Output[Mapping[str, Any] | NamespaceSettings | None]] | Output[Mapping[str, Any] | None]
    """Mesh settings for whole namespaces."""
    workloads: Sequence[WorkloadArgs | Workload | Output[Mapping[str, Any] | Workload | None]] | Output[Sequence[Any] | None]
    """Workloads that others deploy. The stack adds mesh settings to them."""
    workloadsFile: str | Path | Sequence[str | Path] | None
    """YAML or JSON files, each with a list of more workloads. Patterns such as `teams/*.yaml` work."""
    workloads_file: str | Path | Sequence[str | Path] | None
    """YAML or JSON files, each with a list of more workloads. Patterns such as `teams/*.yaml` work."""
    externalWorkloads: Sequence[MachineGroupArgs | MachineGroup]
    """Groups of machines outside the cluster."""
    external_workloads: Sequence[MachineGroupArgs | MachineGroup]
    """Groups of machines outside the cluster."""
    workloadTypes: Mapping[str, WorkloadTypeArgs | WorkloadType | Output[Mapping[str, Any] | WorkloadType | None]] | Output[Mapping[str, Any] | None]
    """Your own workload types, by name."""
    workload_types: Mapping[str, WorkloadTypeArgs | WorkloadType | Output[Mapping[str, Any] | WorkloadType | None]] | Output[Mapping[str, Any] | None]
    """Your own workload types, by name."""
    traits: Mapping[str, TraitDefinitionArgs | TraitDefinition | Output[Mapping[str, Any] | TraitDefinition | None]] | Output[Mapping[str, Any] | None]
    """Your own traits, by name."""
