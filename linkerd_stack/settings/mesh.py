"""The settings of a whole mesh: each field is a `linkerd:` key of the stack file."""

from typing import Annotated

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from linkerd_stack.settings.files import NamedFile
from linkerd_stack.settings.machines import MachineGroup
from linkerd_stack.settings.model import Model
from linkerd_stack.settings.operations import Acknowledgement, AlertSettings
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
    enabled: bool = Field(True, description="False: no resources.")
    version: Version = Field(DEFAULT_VERSION, description="Such as 2.20, edge-26.6.3 or 2026.6.3, for every chart.")
    ha: bool = Field(True, description="Three replicas on three nodes, and webhooks that fail closed.")
    protect: bool = Field(True, description="The signers, the control plane and the CNI cannot be deleted or replaced.")
    cluster_domain: DomainName = "cluster.local"
    trust_domain: DomainName | None = Field(None, description="The suffix of identities. Default: clusterDomain.")
    cluster_networks: tuple[Cidr, ...] = Field(
        PRIVATE_NETWORKS, min_length=1, description="Must cover every pod and Service address."
    )
    ipv6: bool = Field(False, description="Mesh IPv6 traffic too.")
    default_inbound_policy: InboundPolicy = "all-unauthenticated"
    proxy: ProxySettings = Field(default_factory=ProxySettings)

    image_registry: Registry | None = Field(None, description="Replaces the host of every image.")
    image_pull_secrets: tuple[DomainName, ...] = Field((), description="Secrets in each release's namespace.")
    charts: Charts = Field(default_factory=Charts)
    charts_password: Secret | None = Field(None, description="Secret. For every `charts` with a `username`.")
    helm: HelmFlags = Field(default_factory=HelmFlags)
    cert_manager: CertManagerSettings = Field(default_factory=CertManagerSettings)
    crds: CrdSettings = Field(default_factory=CrdSettings)
    control_plane: ControlPlaneSettings = Field(default_factory=ControlPlaneSettings)
    cni: CniSettings = Field(default_factory=CniSettings)
    viz: VizSettings = Field(default_factory=VizSettings)

    trust: TrustSettings = Field(default_factory=TrustSettings, description="The authority for mesh identities.")
    trust_keys: Keys = Field({}, description="Secret. Private keys of `trust` roots, by the root's name.")
    webhook_trust: TrustSettings = Field(default_factory=TrustSettings, description="The authority for the webhooks.")
    webhook_trust_keys: Keys = Field({}, description="Secret. The same for `webhookTrust`.")
    viz_trust_keys: Keys = Field({}, description="Secret. The same for `viz.trust`.")

    acknowledge: tuple[Acknowledgement, ...] = Field((), description="Lets one refused change pass.")
    alerts: AlertSettings = Field(default_factory=AlertSettings)

    namespaces: dict[Name, NamespaceSettings] = Field({}, description="Mesh settings for whole namespaces.")
    workloads: tuple[Workload, ...] = Field((), description="Deployed by others; the stack adds mesh settings to them.")
    workloads_file: NamedFile | None = Field(None, description="A YAML or JSON file with a list of more workloads.")
    external_workloads: tuple[MachineGroup, ...] = Field((), description="Groups of machines outside the cluster.")
    workload_types: dict[Name, WorkloadType] = Field({}, description="Your own, beside the built-in ones.")
    traits: dict[Name, TraitDefinition] = Field({}, description="Your own, beside the built-in ones.")

    @property
    def identity_domain(self) -> str:
        """The trust domain in effect."""
        return self.trust_domain or self.cluster_domain
