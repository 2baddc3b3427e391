"""A certificate authority: its roots, with a Secret and an Issuer for each one that can sign."""

from base64 import b64encode

import pulumi
import pulumi_random as random
import pulumi_tls as tls

from linkerd_stack import pki
from linkerd_stack.checks.expiry import expiry_findings
from linkerd_stack.checks.review import for_deployment
from linkerd_stack.findings import error
from linkerd_stack.program import SettingsInput
from linkerd_stack.program.objects import KubernetesObject
from linkerd_stack.program.outputs import as_secret, value_or_none
from linkerd_stack.program.report import report
from linkerd_stack.render.authority import root_issuer, root_secret
from linkerd_stack.settings.authorities import AuthorityName, authorities
from linkerd_stack.settings.trust import ENCRYPTED, INITIAL_ROOT, Root

from .base import MeshComponent


class CertificateAuthority(MeshComponent):
    """`after` is what its Secrets and Issuers need: their namespace and cert-manager.

    That is not `depends_on`, because the roots must exist first, for the guards to compare them with the cluster's.
    """

    def __init__(
        self,
        name: str,
        settings: SettingsInput = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        authority: AuthorityName = "identity",
        after: tuple[pulumi.Resource | None, ...] = (),
    ) -> None:
        super().__init__("CertificateAuthority", name, settings, opts)
        self.authority = authorities(self.settings)[authority]
        self.after = after
        self.roots: dict[str, pulumi.Output[str]] = {}
        """Each root's PEM."""
        self.secrets: dict[str, KubernetesObject] = {}
        self.issuers: dict[str, KubernetesObject] = {}
        self._generated_keys: dict[str, pulumi.Output[str]] = {}
        self.checked.require(self._check_generated_roots())
        for root in self.authority.trust.roots:
            self._add(root)
        assert self.authority.signer
        self.issuer_ref = dict(self.authority.issuer_ref(self.authority.signer))
        self.bundle: pulumi.Output[str] = pulumi.Output.all(*self.roots.values()).apply(pki.bundle)
        self.summary = {name: pem.apply(_summary) for name, pem in self.roots.items()}
        self.register_outputs({})

    def _add(self, root: Root) -> None:
        protect = self.settings.protect and root is self.authority.signer
        key = None
        if root.generated:
            self.roots[root.name], key = self._generate(root, protect)
        else:
            self.roots[root.name] = self._supplied(root)
            if root.name in self.authority.keys:
                key = self._once_checked(as_secret(self.authority.keys[root.name])).apply(_clean_key)
        if key is not None:
            certificate = self.roots[root.name].apply(lambda pem: pki.to_pem(pki.read_certificates(pem)[0]))
            data = pulumi.Output.secret({"tls.crt": certificate.apply(_base64), "tls.key": key.apply(_base64)})
            manifest = root_secret(self.authority, root, data)
            self.secrets[root.name] = self._object(
                f"{root.name}-secret", manifest, self._child(*self.after, protect=protect)
            )
        if key is not None or root.secret_name:
            opts = self._child(*self.after, self.secrets.get(root.name), protect=protect)
            self.issuers[root.name] = self._object(f"{root.name}-issuer", root_issuer(self.authority, root), opts)

    def _generate(self, root: Root, protect: bool) -> tuple[pulumi.Output[str], pulumi.Output[str]]:
        name = f"{self.name}-{root.name}"
        key = tls.PrivateKey(f"{name}-key", algorithm="ECDSA", ecdsa_curve="P256", opts=self._child(protect=protect))
        certificate = tls.SelfSignedCert(
            f"{name}-certificate",
            private_key_pem=key.private_key_pem,
            is_ca_certificate=True,
            allowed_uses=["cert_signing", "crl_signing"],
            validity_period_hours=int(root.validity.total_seconds()) // 3600,
            subject=tls.SelfSignedCertSubjectArgs(
                common_name=self.authority.root_common_name,
                organizational_unit=None if root.name == INITIAL_ROOT else root.name,
            ),
            opts=self._child(protect=protect, ignore_changes=["validityPeriodHours"]),
        )
        # The tls provider signs a certificate anew once it has expired, which would revive a root unasked.
        # This resource only remembers the first one.
        pin = random.RandomId(
            f"{name}-pin",
            byte_length=1,
            keepers={"certificate": pulumi.Output.unsecret(certificate.cert_pem)},
            opts=self._child(protect=protect, ignore_changes=["keepers"]),
        )
        self._generated_keys[root.name] = key.private_key_pem
        return pin.keepers.apply(lambda kept: (kept or {})["certificate"]), key.private_key_pem

    def _supplied(self, root: Root) -> pulumi.Output[str]:
        """Public even if it came as a secret, since only its certificates are kept."""
        pem = self._once_checked(pulumi.Output.from_input(root.pem or ""))
        return pulumi.Output.unsecret(pem.apply(lambda text: "".join(map(pki.to_pem, pki.read_certificates(text)))))

    def _once_checked(self, text: pulumi.Output[str]) -> pulumi.Output[str]:
        """So that bad PEM in an Output gives its finding, not a parser's error."""

        async def wait(value: str) -> str:
            await self.checked.resolved()
            return value

        return text.apply(wait)

    async def known_roots(self) -> dict[str, str | None]:
        return {name: await value_or_none(pem) for name, pem in self.roots.items()}

    async def _check_generated_roots(self) -> None:
        """The offline checks cannot see these."""
        known = {name: pki.read_certificates(pem)[0] for name, pem in (await self.known_roots()).items() if pem}
        ending = expiry_findings(self.authority, {name: each.not_valid_after_utc for name, each in known.items()})
        roots = enumerate(self.authority.trust.roots)
        paths = {root.name: f"{self.authority.path}.roots[{index}]" for index, root in roots if root.generated}
        findings = [found for found in for_deployment(ending) if found.path in paths.values()]
        for name, path in paths.items():
            key: str | None = await value_or_none(self._generated_keys[name])
            if key and name in known and pki.read_private_key(key).public_key() != known[name].public_key():
                message = f"the key of `{name}` was replaced. Restore the state; a new root takes a new name."
                findings.append(error("key-mismatch", path, message))
        report(findings)


def _summary(pem: str) -> dict[str, str]:
    certificate = pki.read_certificates(pem)[0]
    return {"fingerprint": pki.fingerprint(certificate), "expires": f"{certificate.not_valid_after_utc:%FT%TZ}"}


def _clean_key(text: str) -> str:
    return text if text == ENCRYPTED else pki.private_key_pem(text)


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()
