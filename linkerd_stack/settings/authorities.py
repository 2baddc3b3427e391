"""The mesh's certificate authorities: their settings joined with the names that Linkerd expects."""

from dataclasses import dataclass
from typing import Literal

from pydantic import SecretStr

from linkerd_stack.settings.mesh import MeshSettings
from linkerd_stack.settings.trust import INITIAL_ROOT, IssuerRef, Root, TrustSettings

AuthorityName = Literal["identity", "webhook", "viz"]


@dataclass(frozen=True)
class IssuedCertificate:
    name: str
    secret_name: str
    dns_name: str
    is_ca: bool = False

    @property
    def common_name(self) -> str:
        # X.509 allows 64 bytes. Nothing reads this name, so the Certificate's name replaces a longer one.
        return self.dns_name if len(self.dns_name) <= 64 else self.name


@dataclass(frozen=True)
class Authority:
    name: AuthorityName
    path: str
    """The setting that holds its trust anchors."""
    keys_path: str
    trust: TrustSettings
    keys: dict[str, SecretStr]
    namespace: str
    initial_secret: str
    initial_issuer: str
    root_common_name: str
    """Fixed, so that no change of a setting can replace a trust anchor."""
    issues: tuple[IssuedCertificate, ...]

    def can_sign(self, root: Root) -> bool:
        return bool(root.generated or root.name in self.keys or root.secret_name or root.issuer_ref)

    def is_copy(self, root: Root) -> bool:
        """Whether it is here only because a linked cluster signs with it."""
        return bool(root.cluster) and not self.can_sign(root)

    @property
    def signer(self) -> Root | None:
        """None unless exactly one trust anchor is chosen and can sign. The checks refuse that case."""
        able = [root for root in self.trust.roots if self.can_sign(root) and self.trust.signer in (None, root.name)]
        return able[0] if len(able) == 1 else None

    def secret_name(self, root: Root) -> str:
        return root.secret_name or _with_suffix(self.initial_secret, root)

    def issuer_ref(self, root: Root) -> IssuerRef:
        return root.issuer_ref or IssuerRef.model_construct(name=_with_suffix(self.initial_issuer, root))


def _with_suffix(name: str, root: Root) -> str:
    return name if root.name == INITIAL_ROOT else f"{name}-{root.name}"


def _servers(namespace: str, *services: str) -> tuple[IssuedCertificate, ...]:
    return tuple(IssuedCertificate(name, f"{name}-k8s-tls", f"{name}.{namespace}.svc") for name in services)


def already_retired(before: MeshSettings, after: MeshSettings, name: AuthorityName) -> list[str]:
    """The own trust anchors that leave, if `after` says of each that a rotation has removed it from the cluster."""
    earlier = authorities(before)[name]
    old, new = earlier.trust, authorities(after)[name].trust
    kept = {root.name for root in new.roots}
    leaving = [root.name for root in old.roots if root.name not in kept and not earlier.is_copy(root)]
    return leaving if set(leaving) <= set(new.retired) - set(old.retired) else []


def authorities(settings: MeshSettings) -> dict[AuthorityName, Authority]:
    """The authorities in use."""
    namespace = settings.control_plane.namespace
    issuer = "linkerd-identity-issuer"
    every = [
        Authority(
            name="identity",
            path="trust",
            keys_path="trustKeys",
            trust=settings.trust,
            keys=settings.trust_keys,
            namespace=namespace,
            initial_secret="linkerd-trust-anchor",
            initial_issuer="linkerd-trust-anchor",
            root_common_name="root.linkerd.cluster.local",
            issues=(IssuedCertificate(issuer, issuer, f"identity.{namespace}.{settings.identity_domain}", is_ca=True),),
        ),
        Authority(
            name="webhook",
            path="webhookTrust",
            keys_path="webhookTrustKeys",
            trust=settings.webhook_trust,
            keys=settings.webhook_trust_keys,
            namespace=namespace,
            initial_secret="webhook-issuer-tls",
            initial_issuer="webhook-issuer",
            root_common_name="webhook.linkerd.cluster.local",
            issues=_servers(namespace, "linkerd-proxy-injector", "linkerd-sp-validator", "linkerd-policy-validator"),
        ),
        Authority(
            name="viz",
            path="viz.trust",
            keys_path="vizTrustKeys",
            trust=settings.viz.trust,
            keys=settings.viz_trust_keys,
            namespace=settings.viz.namespace,
            initial_secret="viz-issuer-tls",
            initial_issuer="viz-issuer",
            root_common_name="viz.linkerd.cluster.local",
            issues=_servers(settings.viz.namespace, "tap", "tap-injector"),
        ),
    ]
    return {authority.name: authority for authority in every if authority.name != "viz" or settings.viz.enabled}
