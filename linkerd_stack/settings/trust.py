"""Settings of a certificate authority: its roots, and which of them signs."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, model_validator

from linkerd_stack.redaction import HIDDEN
from linkerd_stack.settings.files import NamedFile
from linkerd_stack.settings.model import AllowsOutputs, MayBeOutput, Model, PassedOn
from linkerd_stack.settings.types import DomainName, Duration, Name, matching

INITIAL_ROOT = "initial"
ENCRYPTED = HIDDEN
"""Stands for a `secure:` value, which only the Pulumi CLI can read."""

Secret = PassedOn[SecretStr]
Keys = dict[Name, Secret]


class IssuerRef(Model):
    name: DomainName = Field(description="The name of the cert-manager issuer.")
    kind: Annotated[str, matching(r"[A-Z][A-Za-z0-9]*", "a kind such as Issuer or ClusterIssuer")] = Field(
        "Issuer", description="Its kind, such as Issuer or ClusterIssuer."
    )
    group: DomainName = Field("cert-manager.io", description="Its API group.")


class Root(Model):
    name: Name = Field(description="A name of your choice. A new name means a new trust anchor.")
    cluster: Name | None = Field(
        None, description="The linked cluster whose trust anchor this is. `link` and `rotate` write it."
    )
    certificate: PassedOn[str] | None = Field(
        None, description="The trust anchor as PEM. Leave it out to generate one."
    )
    certificate_file: NamedFile | None = Field(None, description="A file of the project that holds the PEM.")
    secret_name: Annotated[DomainName | None, MayBeOutput(stand_in="unknown")] = Field(
        None, description="Sign with this existing Secret."
    )
    issuer_ref: Annotated[IssuerRef | None, MayBeOutput(stand_in={"name": "unknown"})] = Field(
        None, description="Sign through this cert-manager issuer."
    )
    validity: AllowsOutputs[Duration] = Field(
        timedelta(hours=87600), description="How long a generated trust anchor is valid. A later change has no effect."
    )

    @model_validator(mode="after")
    def _is_one_kind_of_root(self) -> Self:
        if self.certificate is not None and self.certificate_file:
            raise ValueError("expected `certificate` or `certificateFile`, not both")
        if self.secret_name and self.issuer_ref:
            raise ValueError("expected `secretName` or `issuerRef`, not both")
        if self.generated and (self.secret_name or self.issuer_ref or self.cluster):
            raise ValueError("expected the root's `certificate` or `certificateFile` too, for the trust bundle")
        if not self.generated and "validity" in self.model_fields_set:
            raise ValueError("expected `validity` only on a generated root; a certificate has its own")
        return self

    @property
    def generated(self) -> bool:
        return self.certificate is None and self.certificate_file is None

    @property
    def pem(self) -> str | None:
        """The supplied certificate as the user wrote it, which may be an Output."""
        return self.certificate_file.content.decode(errors="replace") if self.certificate_file else self.certificate

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Except here: a certificate that failed to be pasted must not turn into a new root."""
        if not isinstance(data, dict):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        sources = {"certificate", "certificateFile", "certificate_file"}
        if sources & data.keys() and not sources & given.keys():
            raise ValueError("expected a certificate, but its value is blank; remove the key to generate a root")
        return given


class TrustSettings(Model):
    roots: tuple[Root, ...] = Field(
        default_factory=lambda: (Root(name=INITIAL_ROOT),),
        description="The trust anchors. All of them are in the trust bundle.",
    )
    signer: Name | None = Field(
        None, description="The name of the trust anchor that signs. Needed when more than one can."
    )
    retired: tuple[Name, ...] = Field(
        (),
        description="Trust anchors that `rotate --apply` has removed. It writes this list, and only `diff` reads it.",
    )
    duration: AllowsOutputs[Duration] = Field(
        timedelta(hours=48), description="How long each issued certificate is valid."
    )
    renew_before: AllowsOutputs[Duration] = Field(
        timedelta(hours=25), description="How long before it expires each issued certificate is renewed."
    )
