"""One authority: the bundles that the cluster holds of it, and what it has issued."""

from base64 import b64decode
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from cryptography import x509

from linkerd_stack import pki
from linkerd_stack.checks.changes.old_roots import CertificateRevision
from linkerd_stack.checks.changes.snapshots import TrustSnapshot, anchor_of
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.certificates import Written, requested_certificates, stored_certificate
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.settings.authorities import Authority, IssuedCertificate


def _webhook(kind: str, name: str) -> str:
    return api_path("admissionregistration.k8s.io/v1", f"{kind}webhookconfigurations", name=f"{name}-webhook-config")


INJECTOR_WEBHOOK = _webhook("mutating", "linkerd-proxy-injector")
_SERVERS = {
    "linkerd-proxy-injector": (INJECTOR_WEBHOOK, f"{COMPONENT_LABEL}=proxy-injector"),
    "linkerd-sp-validator": (_webhook("validating", "linkerd-sp-validator"), f"{COMPONENT_LABEL}=destination"),
    "linkerd-policy-validator": (_webhook("validating", "linkerd-policy-validator"), f"{COMPONENT_LABEL}=destination"),
    "tap": (api_path("apiregistration.k8s.io/v1", "apiservices", name="v1alpha1.tap.linkerd.io"), "component=tap"),
    "tap-injector": (_webhook("mutating", "linkerd-tap-injector"), "component=tap-injector"),
}
"""By a server's certificate: the object that has its caBundle, and the selector of the pods that serve it."""


@dataclass(frozen=True)
class LiveCertificate:
    issued: IssuedCertificate
    bundle: list[x509.Certificate]
    """What those who verify it are given."""
    stored: Written | None

    @property
    def trusted(self) -> frozenset[str]:
        return frozenset(map(pki.fingerprint, self.bundle))

    @property
    def pod_selector(self) -> str:
        return _SERVERS[self.issued.name][1]


class LiveAuthority:
    def __init__(
        self, cluster: ClusterSnapshot, authority: Authority, namespace: str, proxy_bundle: str, reads_secrets: bool
    ) -> None:
        """Without the Secrets, cert-manager's requests still show what has been issued."""
        self._reads_secrets = reads_secrets
        self._cluster, self.authority, self.namespace, self._proxy_bundle = cluster, authority, namespace, proxy_bundle
        self._histories: dict[IssuedCertificate, list[CertificateRevision]] = {}

    @cached_property
    def certificates(self) -> list[LiveCertificate]:
        """Without those of servers that are not installed."""
        bundles = {issued: self._bundle(issued) for issued in self.authority.issues}
        return [
            LiveCertificate(issued, bundle, self.stored(issued.secret_name))
            for issued, bundle in bundles.items()
            if bundle
        ]

    def stored(self, secret_name: str) -> Written | None:
        return stored_certificate(self._cluster, self.namespace, secret_name) if self._reads_secrets else None

    @cached_property
    def rooted(self) -> list[LiveCertificate]:
        """Without those that a chart made up, which are their own bundle and have no root to rotate."""
        return [each for each in self.certificates if any(map(pki.is_ca, each.bundle))]

    @cached_property
    def roots(self) -> dict[str, x509.Certificate]:
        """By fingerprint."""
        return {pki.fingerprint(root): root for each in self.rooted for root in each.bundle}

    @cached_property
    def snapshot(self) -> TrustSnapshot | None:
        if not self.roots:
            return None
        anchors = tuple(anchor_of(root, self.authority) for root in self.roots.values())
        pin = sha256("".join(sorted(self.roots)).encode()).hexdigest()[:8]
        return TrustSnapshot(self.authority.path, anchors, tuple(map(self._signing, self.rooted)), pin)

    def history(self, certificate: LiveCertificate) -> list[CertificateRevision]:
        """Oldest first."""
        issued, stored = certificate.issued, certificate.stored
        if issued not in self._histories:
            revisions = requested_certificates(self._cluster, self.namespace, issued.name)
            leaves = [pki.readable_certificates(each.chain)[:1] for each in revisions]
            if stored:
                # A later revision than the stored one is about to be stored.
                leaf = pki.readable_certificates(stored.chain)[:1]
                place = leaves.index(leaf) if leaf in leaves else len(revisions)
                revisions[place : place + 1] = [stored]
            self._histories[issued] = self._issuances(revisions)
        return self._histories[issued]

    def _issuances(self, revisions: Iterable[Written]) -> list[CertificateRevision]:
        return [
            CertificateRevision(each.time, pki.earliest_expiry(chain), self._anchors_of(chain))
            for each in revisions
            if (chain := pki.readable_certificates(each.chain))
        ]

    def _anchors_of(self, chain: list[x509.Certificate]) -> frozenset[str]:
        return frozenset(name for name, root in self.roots.items() if pki.verified_path(chain, [root]))

    def _signing(self, certificate: LiveCertificate) -> frozenset[str]:
        """Where the Secret is missing or chains to no root, its pods go on with the last one that did."""
        if certificate.stored and (anchors := self._anchors_of(pki.readable_certificates(certificate.stored.chain))):
            return anchors
        earlier = (each.anchors for each in reversed(self.history(certificate)) if each.anchors)
        return next(earlier, frozenset(self.roots if len(self.roots) == 1 else ()))

    def _bundle(self, issued: IssuedCertificate) -> list[x509.Certificate]:
        if issued.is_ca:
            return pki.readable_certificates(self._proxy_bundle)
        holder = self._cluster.get(_SERVERS[issued.name][0]) or {}
        config = holder["webhooks"][0]["clientConfig"] if holder.get("webhooks") else holder.get("spec", {})
        return pki.readable_certificates(b64decode(config.get("caBundle", "")).decode(errors="replace"))
