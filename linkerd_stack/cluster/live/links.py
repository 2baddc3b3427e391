"""This cluster's links, whoever made them, and the way to the cluster at the other end of each."""

from base64 import b64decode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import yaml

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig, parse
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import annotations_at
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.links import (
    CLUSTER_LABEL,
    KNOWN_AS,
    LINK_API,
    LOCAL_MEMBER,
    MIRROR_LABEL,
    PROBE_LABEL,
    REMOTE_MEMBERS,
    SECRET_TYPE,
    THEIR_CONTROL_PLANE,
    Offer,
    credentials_name,
    kubeconfig,
)
from linkerd_stack.render.objects import Object
from linkerd_stack.settings import MeshSettings

_GROUP = f"/apis/{LINK_API.partition('/')[0]}"


@dataclass
class LiveLink:
    name: str
    control_plane_namespace: str
    """The other cluster's."""
    link: Object | None
    """None if this cluster does not mirror the other."""
    secret: Object | None = field(repr=False)
    offer: Offer | None = None
    """What this update would link with."""

    @property
    def known_as(self) -> str | None:
        """What the other cluster calls this one. After a renaming, that is not yet the name in the settings."""
        return self.offer.to if self.offer else annotations_at(self.secret or {}).get(KNOWN_AS)

    def remote(self) -> ClusterSnapshot:
        """Raises ClusterError if this cluster has no credentials for it yet."""
        return self._remote

    def calls_back(self) -> bool:
        """Whether the other cluster may mirror this one. The token cannot read its Links. Raises ClusterError."""
        if not self.known_as:
            return True
        selector = f"{PROBE_LABEL}=true,{CLUSTER_LABEL}={self.known_as}"
        probes = self.remote().list(api_path("v1", "services"), whole=False, labelSelector=selector)
        return bool(probes) or any(mirrors_of(self.remote(), self.known_as))

    @cached_property
    def _remote(self) -> ClusterSnapshot:
        if self.offer:
            return reach(self.offer.kubeconfig)
        if not self.secret:
            raise ClusterError(f"this cluster has no credentials for {self.name} yet; run `pulumi up` there, then here")
        return reach(_only_the_token(self.secret))


def reach(kubeconfig_text: str) -> ClusterSnapshot:
    return ClusterSnapshot(Client(ClusterConfig(kubeconfig_text)))


def live_links(
    cluster: ClusterSnapshot, settings: MeshSettings, offers: Mapping[str, Offer] | None = None
) -> list[LiveLink]:
    """Those of the settings and those in the cluster, by name."""
    links = (each["metadata"]["name"] for each in link_objects(cluster))
    names = sorted({*links, *(each.name for each in settings.multicluster.active_links)})
    return [live_link(cluster, settings, name, (offers or {}).get(name)) for name in names]


def live_link(
    cluster: ClusterSnapshot, settings: MeshSettings, name: str, offer: Offer | None = None, namespace: str = ""
) -> LiveLink:
    """`namespace` is where its Secret is, if the settings no longer say."""
    link = next((each for each in link_objects(cluster) if each["metadata"]["name"] == name), None)
    namespace = link["metadata"]["namespace"] if link else namespace or settings.multicluster.namespace
    spec = link["spec"] if link else {}
    secret = credential_secrets(cluster, namespace).get(spec.get("clusterCredentialsSecret", credentials_name(name)))
    theirs = (
        (offer and offer.control_plane_namespace)
        or spec.get("targetClusterLinkerdNamespace")
        or annotations_at(secret or {}).get(THEIR_CONTROL_PLANE, settings.control_plane.namespace)
    )
    return LiveLink(name, theirs, link, secret, offer)


def has_extension(cluster: ClusterSnapshot) -> bool:
    return bool(cluster.get(_GROUP))


def link_objects(cluster: ClusterSnapshot) -> list[Object]:
    served = cluster.get(_GROUP)
    return cluster.list(api_path(served["preferredVersion"]["groupVersion"], "links")) if served else []


def credential_secrets(cluster: ClusterSnapshot, namespace: str) -> dict[str, Object]:
    every = cluster.list(api_path("v1", "secrets", namespace), fieldSelector=f"type={SECRET_TYPE}")
    return {each["metadata"]["name"]: each for each in every}


def _only_the_token(secret: Object) -> str:
    """A kubeconfig can name a program to run or a file to send. One from a cluster must do neither here."""
    try:
        config = parse(b64decode(secret["data"]["kubeconfig"]))
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        return kubeconfig(cluster["server"], cluster.get("certificate-authority-data", ""), user["token"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise ClusterError(f"the Secret {secret['metadata']['name']} holds no kubeconfig with a token") from None


@dataclass(frozen=True)
class Mirror:
    """A Service that stands for one in a linked cluster, or for a federation that has a member there."""

    service: Object
    other_members: tuple[str, ...] | None
    """Of a federated Service: those in further clusters. None for any other."""

    @property
    def place(self) -> str:
        return "{namespace}/{name}".format(**self.service["metadata"])

    @property
    def local_member(self) -> str | None:
        return annotations_at(self.service).get(LOCAL_MEMBER)


def remote_members(federated: Object) -> list[tuple[str, str]]:
    """Each Service with its cluster."""
    members = (each.partition("@") for each in annotations_at(federated).get(REMOTE_MEMBERS, "").split(","))
    return [(name, cluster) for name, _, cluster in members if cluster]


def mirrors_of(cluster: ClusterSnapshot, name: str) -> Iterator[Mirror]:
    for service in cluster.list(api_path("v1", "services"), whole=False, labelSelector=f"{MIRROR_LABEL}=true"):
        members = list(filter(None, annotations_at(service).get(REMOTE_MEMBERS, "").split(",")))
        others = tuple(each for each in members if not each.endswith(f"@{name}"))
        if len(others) < len(members):
            yield Mirror(service, others)
        elif service["metadata"]["labels"].get(CLUSTER_LABEL) == name:
            yield Mirror(service, None)
