"""The whole mesh at one moment."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from typing import Self

import yaml

from linkerd_stack import pki
from linkerd_stack.checks.changes.old_roots import (
    IdentityService,
    OldRootHolders,
    find_cutover,
    proxies_holding,
    servers_holding,
)
from linkerd_stack.checks.changes.pods import Pod
from linkerd_stack.checks.changes.snapshots import Anchor, MeshSnapshot
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.live.authority import INJECTOR_WEBHOOK, LiveAuthority, LiveCertificate
from linkerd_stack.cluster.live.certificates import published_bundle
from linkerd_stack.cluster.live.helm import revisions
from linkerd_stack.cluster.live.identity import identity_service
from linkerd_stack.cluster.live.linked_meshes import LinkedMeshes
from linkerd_stack.cluster.live.links import LiveLink
from linkerd_stack.cluster.live.manifest import manifest_objects
from linkerd_stack.cluster.live.pods import MESHED, container_named, meshed_pods, pod_of, unfinished_pods
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.values import value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import AuthorityName, authorities


class LiveMesh:
    reads_secrets = True

    def __init__(
        self, cluster: ClusterSnapshot, settings: MeshSettings, namespace: str, values: Object, now: datetime
    ) -> None:
        self.cluster, self.settings, self.namespace, self.now = cluster, settings, namespace, now
        self.values = values
        """The control plane's, with the chart's defaults."""
        self.bundle = self._published_bundle()
        self.authorities = {
            name: LiveAuthority(
                cluster, each, each.namespace if name == "viz" else namespace, self.bundle, self.reads_secrets
            )
            for name, each in authorities(settings).items()
        }

    def _published_bundle(self) -> str:
        return published_bundle(self.cluster, self.namespace)

    @classmethod
    def find(cls, cluster: ClusterSnapshot, settings: MeshSettings, now: datetime | None = None) -> Self | None:
        """The cluster's control plane, in whichever namespace and whoever installed it."""
        namespace = settings.control_plane.namespace
        config = cluster.config_map(namespace, "linkerd-config")
        # If someone has deleted or damaged it, the guards must still run, and must let the repair through.
        values = _values_in(config) or _values_in(_as_installed(cluster, ControlPlanePart(settings)))
        if not config and not values:
            namespace = (cluster.metadata(INJECTOR_WEBHOOK) or {}).get("labels", {}).get(MESHED)
            if not namespace or not (config := cluster.config_map(namespace, "linkerd-config")):
                return None
            values = _values_in(config)
        if not values:
            raise ClusterError(f"the ConfigMap {namespace}/linkerd-config does not hold the control plane's values")
        return cls(cluster, settings, namespace, values, now or datetime.now(UTC))

    @cached_property
    def snapshot(self) -> MeshSnapshot:
        """Without the CRDs, which can be there with no mesh."""
        return MeshSnapshot(
            namespace=self.namespace,
            trust_domain=self.values.get("identityTrustDomain") or self.values.get("clusterDomain", ""),
            version=str(self.values["linkerdVersion"]),
            crds=None,
            cni=bool(self.values.get("cniEnabled")),
            default_policy=value_at(self.values, "proxy.defaultInboundPolicy") or "all-unauthenticated",
            trust={name: each.snapshot for name, each in self.authorities.items() if each.snapshot},
        )

    @property
    def proxy_version(self) -> str:
        """What a new pod gets."""
        return str(value_at(self.values, "proxy.image.version") or self.values["linkerdVersion"])

    @cached_property
    def anchors(self) -> frozenset[str]:
        """What a new pod trusts."""
        return frozenset(map(pki.fingerprint, pki.readable_certificates(self.bundle)))

    @property
    def proxies(self) -> list[Pod]:
        # Before Python 3.12, a cached property would make linked clusters wait for each other.
        return self.cluster.once(("proxies", self.namespace), self._proxies)

    def _proxies(self) -> list[Pod]:
        # The injector hashes the ConfigMap's text, and the chart hashes its value, which may end in a newline.
        spellings = (self.bundle, self.values.get("identityTrustAnchorsPEM") or "")
        return meshed_pods(self.cluster, {sha256(text.encode()).hexdigest(): self.anchors for text in spellings})

    @cached_property
    def linked(self) -> LinkedMeshes:
        return linked_meshes(self.cluster, self.settings, self.now)

    @property
    def signing(self) -> frozenset[str]:
        """The anchors that the issuer chains to: several where a root was renewed with the same key."""
        snapshot = self.authorities["identity"].snapshot
        return snapshot.signing[0] if snapshot else frozenset()

    def not_trusting(self, anchors: frozenset[str], *, surely: bool = False) -> list[str]:
        """The workloads whose proxies trust none of these. Unless `surely`, also those whose bundle cannot be seen."""
        if self.anchors.isdisjoint(anchors):
            return ["every proxy"]
        return sorted(
            {pod.workload for pod in self.proxies if pod.trusts.isdisjoint(anchors) and (pod.trusts or not surely)}
        )

    def rejecting(self, other: "LiveMesh", *, surely: bool = False) -> list[str]:
        """The workloads here that would reject a certificate of the other mesh, under its signer or an earlier one."""
        snapshot = other.authorities["identity"].snapshot
        idle = [anchor for anchor in (snapshot.anchors if snapshot else ()) if anchor.id not in other.signing]
        doubted = [anchor for anchor in idle if self.not_trusting(frozenset({anchor.id}), surely=surely)]
        held = [frozenset({each.id}) for each in doubted if other.old_root_holders("identity", [each]).pods]
        return sorted(
            {workload for anchors in (other.signing, *held) for workload in self.not_trusting(anchors, surely=surely)}
        )

    @property
    def pods_that_need_the_cni(self) -> list[Pod]:
        # The injector adds this container in place of the one that would set up the redirection.
        pods = unfinished_pods(self.cluster.client, MESHED, whole=True)
        return [pod_of(pod["metadata"]) for pod in pods if container_named(pod, "linkerd-network-validator")]

    @cached_property
    def identity(self) -> IdentityService | None:
        return identity_service(self.cluster, self.namespace)

    def old_root_holders(self, name: AuthorityName, old: Collection[Anchor]) -> OldRootHolders:
        """Who may hold a certificate that only those roots vouch for."""
        live, in_date = self.authorities[name], [anchor for anchor in old if not anchor.has_expired(self.now)]
        found = [self._old_root_holders(live, certificate, in_date) for certificate in live.rooted if in_date]
        ends = [each.until for each in found if each.pods]
        pods = list(dict.fromkeys(pod for each in found for pod in each.pods))
        return OldRootHolders(pods, max(filter(None, ends)) if ends and all(ends) else None)

    def _old_root_holders(self, live: LiveAuthority, certificate: LiveCertificate, old: list[Anchor]) -> OldRootHolders:
        history = live.history(certificate)
        if not history or history[-1].needs(old):
            return OldRootHolders(self._holders(live, certificate))
        cutover = find_cutover(history, old, live.authority.trust.duration)
        if not cutover:
            return OldRootHolders()
        if not certificate.issued.is_ca:
            return servers_holding(cutover, self._holders(live, certificate), self.now)
        return proxies_holding(cutover, self.identity, self.proxies, self.now)

    def _holders(self, live: LiveAuthority, certificate: LiveCertificate) -> list[Pod]:
        if certificate.issued.is_ca:
            return self.proxies
        return [
            pod_of(pod["metadata"]) for pod in unfinished_pods(self.cluster, certificate.pod_selector, live.namespace)
        ]


class _LinkedMesh(LiveMesh):
    reads_secrets = False

    def _published_bundle(self) -> str:
        # The token of a link that was made by hand may read linkerd-config alone.
        return self.values.get("identityTrustAnchorsPEM") or published_bundle(self.cluster, self.namespace)


def linked_meshes(cluster: ClusterSnapshot, settings: MeshSettings, now: datetime | None = None) -> LinkedMeshes:
    """Also of a cluster that has no mesh yet."""

    def read(link: LiveLink) -> LiveMesh:
        other, namespace = link.remote(), link.control_plane_namespace
        if not (values := _values_in(other.config_map(namespace, "linkerd-config"))):
            raise ClusterError(f"it has no control plane in the namespace {namespace}")
        return _LinkedMesh(other, MeshSettings(), namespace, values, now or datetime.now(UTC))

    return LinkedMeshes(cluster, settings, read)


def _values_in(config: dict[str, str]) -> Object | None:
    try:
        values = yaml.load(config.get("values", ""), yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        return None
    return values if isinstance(values, dict) and values.get("linkerdVersion") else None


def _as_installed(cluster: ClusterSnapshot, part: ControlPlanePart) -> dict[str, str]:
    """The data of linkerd-config in Helm's record."""
    history = revisions(cluster, part.namespace, part.release_name)
    for revision in [each for each in history if each.status == "deployed"][-1:]:
        for path, each in manifest_objects(cluster, revision.content, ["name: linkerd-config"]).items():
            if path.endswith("/configmaps/linkerd-config"):
                return dict(each["data"])
    return {}
