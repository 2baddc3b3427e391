"""The settings of a whole mesh: each field is a `linkerd:` key of the stack file."""

from typing import Annotated, Any

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    model_validator,
)

from linkerd_stack.settings.machines import MachineGroup
from linkerd_stack.settings.metrics import MetricsSettings
from linkerd_stack.settings.model import AllowsOutputs, Model, explaining_outputs
from linkerd_stack.settings.multicluster import MulticlusterSettings
from linkerd_stack.settings.operations import Acknowledgement, AlertSettings
from linkerd_stack.settings.patterns import NamedFiles
from linkerd_stack.settings.proxy import ProxySettings
from linkerd_stack.settings.releases import (
    CertManagerSettings,
    Charts,
    CniSettings,
    ControlPlaneSettings,
    CrdSettings,
    HelmFlags,
)
from linkerd_stack.settings.trait_definitions import TraitDefinition
from linkerd_stack.settings.trust import Keys, Secret, TrustSettings
from linkerd_stack.settings.types import Cidr, DomainName, InboundPolicy, Name, matching
from linkerd_stack.settings.viz import VizSettings
from linkerd_stack.settings.workload_types import WorkloadType
from linkerd_stack.settings.workloads import NamespaceSettings, Workload
from linkerd_stack.versions import DEFAULT_VERSION, LinkerdVersion, find_version

Version = Annotated[
    LinkerdVersion,
    PlainValidator(lambda value: find_version(str(value))),
    PlainSerializer(str),
    WithJsonSchema({"type": ["string", "number"]}),
]
Registry = Annotated[
    str,
    matching(
        r"[a-zA-Z0-9][-a-zA-Z0-9.]*(:\d+)?(/[a-z0-9][-a-z0-9_.]*)*/?",
        "a registry host and an optional path, with no scheme, such as registry.example.com/mirror",
    ),
]

PRIVATE_NETWORKS = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fd00::/8")


class MeshSettings(Model):
    enabled: bool = Field(True, description="Set to false to make no resources.")
    version: Version = Field(
        DEFAULT_VERSION, description="The Linkerd version of every chart, such as 2.20, edge-26.6.3 or 2026.6.3."
    )
    ha: AllowsOutputs[bool] = Field(
        True,
        description="High availability: three replicas on three nodes. No pod starts while the proxy injector is down.",
    )
    protect: bool = Field(
        True, description="Refuse to destroy the mesh, and to replace its signers, control plane or CNI plugin."
    )
    cluster_domain: AllowsOutputs[DomainName] = Field("cluster.local", description="The cluster's DNS domain.")
    trust_domain: AllowsOutputs[DomainName | None] = Field(
        None, description="The suffix of identities. Default: clusterDomain."
    )
    cluster_networks: AllowsOutputs[tuple[Cidr, ...]] = Field(
        PRIVATE_NETWORKS,
        min_length=1,
        description="The cluster's address ranges. They must cover every pod and Service.",
    )
    ipv6: AllowsOutputs[bool] = Field(False, description="Mesh IPv6 traffic too.")
    default_inbound_policy: InboundPolicy = Field(
        "all-unauthenticated", description="Who may call a meshed port that has no `allow` rule."
    )
    probe_networks: AllowsOutputs[tuple[Cidr, ...]] = Field(
        (), description="The addresses that the kubelets' probes come from. Default: anyone may call a probe's path."
    )
    proxy: AllowsOutputs[ProxySettings] = Field(
        default_factory=ProxySettings, description="Settings that every proxy shares with the CNI plugin."
    )

    image_registry: AllowsOutputs[Registry | None] = Field(
        None, description="A registry that replaces the host of every image."
    )
    image_pull_secrets: AllowsOutputs[tuple[DomainName, ...]] = Field(
        (), description="The names of Secrets for pulling images. Each release's namespace must have them."
    )
    charts: AllowsOutputs[Charts] = Field(default_factory=Charts, description="Where Linkerd's charts come from.")
    charts_password: Secret | None = Field(
        None, description="Secret. The password for every `charts` that has a `username`."
    )
    helm: AllowsOutputs[HelmFlags] = Field(default_factory=HelmFlags, description="Helm's flags for every release.")
    cert_manager: CertManagerSettings = Field(
        default_factory=CertManagerSettings,
        description="cert-manager, which issues and renews the mesh's certificates.",
    )
    crds: CrdSettings = Field(default_factory=CrdSettings, description="The release of Linkerd's CRDs.")
    control_plane: ControlPlaneSettings = Field(
        default_factory=ControlPlaneSettings, description="The release of Linkerd's control plane."
    )
    cni: CniSettings = Field(default_factory=CniSettings, description="The release of Linkerd's CNI plugin.")
    viz: VizSettings = Field(
        default_factory=VizSettings, description="The release of the viz extension: metrics, tap and the dashboard."
    )
    multicluster: MulticlusterSettings = Field(
        default_factory=MulticlusterSettings, description="The release of the multicluster extension, and its links."
    )
    link_credentials: Keys = Field(
        {},
        description="Secret. By a link's name: the other stack's output for this cluster, if the link has no `stack`.",
    )

    trust: TrustSettings = Field(
        default_factory=TrustSettings, description="The trust anchors and the issuer of the proxies' certificates."
    )
    trust_keys: Keys = Field({}, description="Secret. The private keys of `trust.roots`, by name.")
    webhook_trust: TrustSettings = Field(
        default_factory=TrustSettings, description="The certificate authority of the control plane's webhooks."
    )
    webhook_trust_keys: Keys = Field({}, description="Secret. The private keys of `webhookTrust.roots`, by name.")
    viz_trust_keys: Keys = Field({}, description="Secret. The private keys of `viz.trust.roots`, by name.")

    acknowledge: AllowsOutputs[tuple[Acknowledgement, ...]] = Field(
        (), description="Each entry allows one change that a guard has refused."
    )
    alerts: AlertSettings = Field(
        default_factory=AlertSettings, description="Prometheus alerts for an issuer that is not renewed."
    )
    metrics: MetricsSettings = Field(default_factory=MetricsSettings, description="The proxies' metrics.")

    namespaces: AllowsOutputs[dict[Name, NamespaceSettings]] = Field(
        {}, description="Mesh settings for whole namespaces."
    )
    workloads: AllowsOutputs[tuple[Workload, ...]] = Field(
        (), description="Workloads that others deploy. The stack adds mesh settings to them."
    )
    workloads_file: NamedFiles = Field(
        (), description="YAML or JSON files, each with a list of more workloads. Patterns such as `teams/*.yaml` work."
    )
    external_workloads: tuple[MachineGroup, ...] = Field((), description="Groups of machines outside the cluster.")
    workload_types: AllowsOutputs[dict[Name, WorkloadType]] = Field({}, description="Your own workload types, by name.")
    traits: AllowsOutputs[dict[Name, TraitDefinition]] = Field({}, description="Your own traits, by name.")

    @model_validator(mode="wrap")
    @classmethod
    def _explain_outputs(cls, data: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return explaining_outputs(data, validate)

    @property
    def identity_domain(self) -> str:
        """The trust domain in effect."""
        return self.trust_domain or self.cluster_domain
