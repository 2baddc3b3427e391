"""One link as plain data: what the other cluster offers, and the objects that this cluster makes of it."""

import json
from base64 import b64encode
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.traits.exports import DIRECT, LABELS
from linkerd_stack.settings.multicluster import ApiServer, ClusterName, Host, TokenName
from linkerd_stack.settings.traits import ExportMode
from linkerd_stack.settings.types import DomainName, Name

LINK_API = "multicluster.linkerd.io/v1alpha3"
POLICY_API = "policy.linkerd.io/v1alpha1"
SECRET_TYPE = "mirror.linkerd.io/remote-kubeconfig"
CLUSTER_LABEL = "mirror.linkerd.io/cluster-name"
MIRROR_LABEL = "mirror.linkerd.io/mirrored-service"
PROBE_LABEL = "mirror.linkerd.io/mirrored-gateway"
REMOTE_MEMBERS = "multicluster.linkerd.io/remote-discovery"
"""An annotation of a federated Service: `service@cluster` for each member, with commas between."""
LOCAL_MEMBER = "multicluster.linkerd.io/local-discovery"
TOKEN_IN_USE = "linkerd-stack/token"
"""An annotation of the probe's Service, which the other cluster can read."""
THEIR_CONTROL_PLANE = "linkerd-stack/control-plane-namespace"
KNOWN_AS = "linkerd-stack/known-as"
"""Both are annotations of a link's Secret, for when the settings have dropped the link."""

# Mirrors copy a Service's metadata. With these, Argo CD, Flux or Helm would take a mirror for their own and prune it.
EXCLUDED_LABELS = ("app.kubernetes.io/instance", "argocd.argoproj.io/*", "kustomize.toolkit.fluxcd.io/*")
EXCLUDED_ANNOTATIONS = ("argocd.argoproj.io/*", "meta.helm.sh/*")

_SELECTORS: dict[ExportMode, str] = {
    "flat": "remoteDiscoverySelector",
    "federated": "federatedServiceSelector",
    "gateway": "selector",
}


def output_name(cluster: str) -> str:
    """The stack output that holds the offer to that cluster."""
    return f"link-for-{cluster}"


def credentials_name(cluster: str) -> str:
    return f"cluster-credentials-{cluster}"


def controller_name(cluster: str) -> str:
    return f"controller-{cluster}"


def account_name(cluster: str, token: str) -> str:
    """The service account that a linked cluster reads this one with. No name has a dot, so the two stay apart."""
    return f"linkerd-link.{cluster}.{token}"


class OfferedGateway(BaseModel, frozen=True, defer_build=True):
    addresses: tuple[Host, ...]
    port: int
    probe_port: int
    identity: DomainName


class Offer(BaseModel, frozen=True, defer_build=True):
    """All that one cluster needs to link to another. It travels as JSON text, and is a secret."""

    cluster: ClusterName
    to: ClusterName
    server: ApiServer
    authority: str
    """The PEM that the API server's certificate chains to."""
    token: str = Field(repr=False)
    token_name: TokenName
    cluster_domain: DomainName
    trust_domain: DomainName
    control_plane_namespace: Name
    controller_identity: DomainName
    """Of its controller for the link in the other direction."""
    gateway: OfferedGateway | None = None

    @classmethod
    def read(cls, text: str) -> Self | None:
        """None for any other text. The reason is dropped, because it could quote the token."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None

    @property
    def kubeconfig(self) -> str:
        return kubeconfig(self.server, _encoded(self.authority), self.token)


def kubeconfig(server: str, encoded_authority: str, token: str) -> str:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "link",
        "contexts": [{"name": "link", "context": {"cluster": "link", "user": "link"}}],
        "clusters": [{"name": "link", "cluster": {"server": server, "certificate-authority-data": encoded_authority}}],
        "users": [{"name": "link", "user": {"token": token}}],
    }
    return json.dumps(config)


@dataclass(frozen=True)
class LinkPlace:
    """This cluster's end of a link."""

    name: str
    namespace: str
    control_plane_namespace: str
    mirror: bool
    admits_probes: bool
    """Whether the other cluster needs a grant to probe this one's gateway."""

    @property
    def probe_service(self) -> str:
        return f"probe-{self.name}"

    @property
    def probe_grant(self) -> str:
        return f"probe-from-{self.name}"


@dataclass(frozen=True)
class LinkObjects:
    place: LinkPlace
    offer: Offer

    @property
    def every(self) -> list[Object]:
        mirroring = [self.discovery_secret, self.probe_service, self.link()] if self.place.mirror else []
        return [self.secret, *self.probe_grant, *mirroring]

    @property
    def secret(self) -> Object:
        """The link's controller reads it, and so do the guards."""
        notes = {THEIR_CONTROL_PLANE: self.offer.control_plane_namespace, KNOWN_AS: self.offer.to}
        return self._secret(self.place.namespace, {}, notes)

    @property
    def discovery_secret(self) -> Object:
        """The destination controller reads it, to find the pods behind flat and federated Services."""
        domains = {
            "multicluster.linkerd.io/trust-domain": self.offer.trust_domain,
            "multicluster.linkerd.io/cluster-domain": self.offer.cluster_domain,
        }
        labels = {"multicluster.linkerd.io/cluster-name": self.place.name}
        return self._secret(self.place.control_plane_namespace, labels, domains)

    @property
    def probe_service(self) -> Object:
        """The chart could make it, but only the offer has the port."""
        gateway, place = self.offer.gateway, self.place
        labels = {"linkerd.io/extension": "multicluster", PROBE_LABEL: "true", CLUSTER_LABEL: place.name}
        spec = {"ports": [{"name": "mc-probe", "port": gateway.probe_port if gateway else 4191, "protocol": "TCP"}]}
        notes = {TOKEN_IN_USE: self.offer.token_name}
        return kubernetes_object("v1", "Service", place.probe_service, place.namespace, labels, notes, spec=spec)

    @property
    def probe_grant(self) -> list[Object]:
        if not self.place.admits_probes:
            return []
        name, group = self.place.probe_grant, POLICY_API.partition("/")[0]
        specs = {
            "MeshTLSAuthentication": {"identities": [self.offer.controller_identity]},
            "AuthorizationPolicy": {
                "targetRef": {"group": group, "kind": "Server", "name": "linkerd-admin"},
                "requiredAuthenticationRefs": [{"group": group, "kind": "MeshTLSAuthentication", "name": name}],
            },
        }
        return [
            kubernetes_object(POLICY_API, kind, name, self.place.namespace, spec=spec) for kind, spec in specs.items()
        ]

    def link(self, *, selects: bool = True) -> Object:
        """One that selects nothing makes the controller connect, and mirror nothing."""
        offer, name, gateway = self.offer, self.place.name, self.offer.gateway
        spec: Object = {
            "targetClusterName": name,
            "targetClusterDomain": offer.cluster_domain,
            "targetClusterLinkerdNamespace": offer.control_plane_namespace,
            "clusterCredentialsSecret": credentials_name(name),
            "excludedLabels": list(EXCLUDED_LABELS),
            "excludedAnnotations": list(EXCLUDED_ANNOTATIONS),
        }
        if gateway:
            probe = {"path": "/ready", "period": "3s", "timeout": "30s", "failureThreshold": "3"}
            spec |= {
                "gatewayAddress": ",".join(gateway.addresses),
                "gatewayPort": str(gateway.port),
                "gatewayIdentity": gateway.identity,
                "probeSpec": probe | {"port": str(gateway.probe_port)},
            }
        modes = (mode for mode in LABELS if selects and (gateway or mode in DIRECT))
        spec |= {_SELECTORS[mode]: {"matchLabels": dict([LABELS[mode]])} for mode in modes}
        return kubernetes_object(LINK_API, "Link", name, self.place.namespace, spec=spec)

    def _secret(self, namespace: str, labels: dict[str, str], annotations: dict[str, str]) -> Object:
        name, data = credentials_name(self.place.name), {"kubeconfig": _encoded(self.offer.kubeconfig)}
        return kubernetes_object("v1", "Secret", name, namespace, labels, annotations, type=SECRET_TYPE, data=data)


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
