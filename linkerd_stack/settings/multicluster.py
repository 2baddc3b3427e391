"""Settings of the multicluster extension, and of the links to other clusters."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from linkerd_stack.settings.model import AllowsOutputs, Model
from linkerd_stack.settings.releases import ReleaseSettings
from linkerd_stack.settings.types import Cidr, DomainName, Integer, Name, matching

ClusterName = Annotated[
    Name,
    matching(r"(?!federated$).{1,30}", "at most 30 characters and not `federated`, because it ends Services' names"),
]
TokenName = Annotated[Name, matching(r".{1,16}", "at most 16 characters")]
StackName = Annotated[str, matching(r"([\w.-]+/){0,2}[\w.-]+", "a stack's name, or organization/project/stack")]
ApiServer = Annotated[str, matching(r"https://[^\s@]+", "an https:// address with no credentials")]
Host = Annotated[str, matching(r"[a-zA-Z0-9][-a-zA-Z0-9.]*", "an IPv4 address or a host name, with no scheme or port")]
NodePort = Annotated[Integer, Field(ge=1, le=65535)]


class Link(Model):
    name: ClusterName = Field(description="The other cluster's `multicluster.name`.")
    stack: StackName | None = Field(
        None, description="Its stack, which gives the address and credentials. Or set linkerd:linkCredentials."
    )
    mirror: bool = Field(True, description="Mirror its exported Services. Set to false if only it calls this cluster.")
    trust_domain: DomainName | None = Field(None, description="Its trust domain, if that is not this cluster's.")
    tokens: tuple[TokenName, ...] = Field(
        ("initial",), description="Names for its tokens to this cluster. It is given the last. Remove one to revoke it."
    )


class GatewaySettings(Model):
    enabled: bool = Field(False, description="Run the gateway, for clusters that cannot reach this one's pods.")
    service_type: Literal["LoadBalancer", "NodePort", "ClusterIP"] = Field(
        "LoadBalancer", description="The type of its Service."
    )
    addresses: AllowsOutputs[tuple[Host, ...]] = Field(
        (), description="Where other clusters reach it. Default: the load balancer's address."
    )
    node_port: NodePort | None = Field(None, description="A fixed node port for traffic.")
    probe_node_port: NodePort | None = Field(None, description="A fixed node port for the other clusters' probes.")
    source_ranges: AllowsOutputs[tuple[Cidr, ...]] = Field(
        (), description="The only addresses that the load balancer admits. Default: all."
    )

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.service_type != "LoadBalancer" and self.source_ranges:
            raise ValueError("expected `sourceRanges` only with a LoadBalancer, because nothing else enforces them")
        if self.service_type != "LoadBalancer" and self.enabled and not self.addresses:
            raise ValueError(f"expected `addresses`, because a {self.service_type} Service has no outside address")
        if self.service_type == "ClusterIP" and (self.node_port or self.probe_node_port):
            raise ValueError("expected no node port on a ClusterIP Service")
        return self


class MulticlusterSettings(ReleaseSettings):
    enabled: bool = Field(False, description="Install the multicluster extension. Needs Linkerd 2.18 or later.")
    name: ClusterName | None = Field(None, description="What linked clusters call this one. Needed with `links`.")
    namespace: Name = Field("linkerd-multicluster", description="Where the extension runs.")
    create_namespace: bool = Field(True, description="Create the namespace. Set to false if it exists.")
    network_policies: bool = Field(False, description="Close every port of the extension that it does not need.")
    api_server: AllowsOutputs[ApiServer | None] = Field(
        None, description="Where the pods of linked clusters reach this cluster's API. Default: as in the kubeconfig."
    )
    pod_networks: AllowsOutputs[tuple[Cidr, ...]] = Field(
        (), description="The addresses of this cluster's pods. `check` compares them with those of linked clusters."
    )
    gateway: GatewaySettings = Field(default_factory=GatewaySettings, description="The gateway into this cluster.")
    links: tuple[Link, ...] = Field((), description="The linked clusters. Each must list this one too.")

    @property
    def active_links(self) -> tuple[Link, ...]:
        return self.links if self.enabled else ()
