"""A mesh before or after a change, as far as the guards care."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority, AuthorityName, authorities
from linkerd_stack.settings.trust import INITIAL_ROOT, Root
from linkerd_stack.versions import CRDS_CHART

if TYPE_CHECKING:
    from cryptography import x509

RootPems = Mapping[AuthorityName, Mapping[str, str | None]]
"""The PEM of roots, by authority and name."""


@dataclass(frozen=True)
class Anchor:
    """One certificate of a bundle."""

    id: str
    """Its fingerprint, or the name of a generated root whose certificate is not at hand."""
    label: str
    """What the certificate alone says that it is called. A cluster knows no other name."""
    name: str | None = None
    """The root's name in the settings."""
    starts: datetime | None = None
    ends: datetime | None = None
    cluster: str | None = None
    """The linked cluster for whose sake the settings list it."""

    def has_expired(self, now: datetime) -> bool:
        return self.ends is not None and self.ends <= now

    def __str__(self) -> str:
        return self.name or self.label


@dataclass(frozen=True)
class TrustSnapshot:
    path: str
    anchors: tuple[Anchor, ...]
    signing: tuple[frozenset[str], ...]
    """For each certificate that the authority has issued, the anchors that it chains to."""
    pin: str | None = None
    """Only a snapshot of a cluster has one."""

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(anchor.id for anchor in self.anchors)

    @property
    def own_ids(self) -> frozenset[str]:
        return frozenset(anchor.id for anchor in self.anchors if not anchor.cluster)

    @property
    def signers(self) -> list[Anchor]:
        return [anchor for anchor in self.anchors if any(anchor.id in ids for ids in self.signing)]


@dataclass(frozen=True)
class MeshSnapshot:
    namespace: str
    trust_domain: str
    version: str
    """The control plane's tag."""
    crds: str | None
    """The version of the CRD chart, where one is installed."""
    cni: bool
    default_policy: str
    trust: Mapping[AuthorityName, TrustSnapshot]


def snapshot_of(settings: MeshSettings, roots: RootPems | None = None) -> MeshSnapshot:
    """Of settings that have passed the checks. A generated root that is not in `roots` is known only by its name."""
    every = authorities(settings)
    return MeshSnapshot(
        namespace=settings.control_plane.namespace,
        trust_domain=settings.identity_domain,
        version=settings.version.tag,
        crds=settings.version.chart_version(CRDS_CHART) if settings.crds.install else None,
        cni=settings.cni.enabled,
        default_policy=settings.default_inbound_policy,
        trust={name: trust_snapshot(authority, (roots or {}).get(name, {})) for name, authority in every.items()},
    )


def trust_snapshot(authority: Authority, pems: Mapping[str, str | None]) -> TrustSnapshot:
    by_root = {root.name: _anchors(authority, root, pems.get(root.name)) for root in authority.trust.roots}
    assert authority.signer
    signing = frozenset(anchor.id for anchor in by_root[authority.signer.name])
    return TrustSnapshot(authority.path, tuple(anchor for each in by_root.values() for anchor in each), (signing,))


def _anchors(authority: Authority, root: Root, known: str | None) -> list[Anchor]:
    pem = known or root.pem
    if not isinstance(pem, str):
        return [Anchor(f"root:{root.name}", root.name, root.name)]
    from linkerd_stack import pki

    anchors = [anchor_of(certificate, authority, root.name) for certificate in pki.read_certificates(pem)]
    return [replace(anchor, cluster=root.cluster) for anchor in anchors] if authority.is_copy(root) else anchors


def anchor_of(certificate: "x509.Certificate", authority: Authority, name: str | None = None) -> Anchor:
    from linkerd_stack import pki

    subject = {attribute.rfc4514_attribute_name: str(attribute.value) for attribute in certificate.subject}
    fingerprint = pki.fingerprint(certificate)
    # A generated root has the authority's common name, and its own name as the unit.
    looks_generated = subject.get("CN") == authority.root_common_name and subject.keys() <= {"CN", "OU"}
    label = subject.get("OU", INITIAL_ROOT) if looks_generated else fingerprint[:12]
    return Anchor(fingerprint, label, name, certificate.not_valid_before_utc, certificate.not_valid_after_utc)


def labels(anchors: Iterable[Anchor]) -> str:
    return "+".join(sorted({anchor.label for anchor in anchors})) or "none"


def names(anchors: Iterable[Anchor]) -> str:
    return " and ".join(sorted({f"`{anchor}`" for anchor in anchors}))
