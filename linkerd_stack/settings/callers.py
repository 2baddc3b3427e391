"""Who a rule names: `namespace/name`, `namespace/*`, a service account, an identity, networks or a cluster."""

import ipaddress
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_core import core_schema

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import DNS_LABEL, Cidr, Name, matching

_DOMAIN = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
_SPIFFE = r"spiffe://[a-z0-9._-]+(?:/(?!\.\.?(?:/|$))[A-Za-z0-9._-]+)+"
_MEMBER = re.compile(rf"{DNS_LABEL}/(?:{_DOMAIN}|\*)")
_FORMS = (
    "namespace/name, namespace/*, {serviceAccount: namespace/name}, {identity: ...}, {networks: [...]} "
    "or {cluster: name, workload: namespace/name}"
)

ServiceAccount = Annotated[str, matching(f"{DNS_LABEL}/{_DOMAIN}", "namespace/name")]
Identity = Annotated[
    str,
    matching(
        rf"(?=.{{1,253}}$)(?:\*|(?:\*\.)?{_DOMAIN})|{_SPIFFE}",
        "a DNS-form identity, of which the first label may be *, or an exact spiffe://domain/path",
    ),
]


class Network(Model):
    cidr: Cidr = Field(description="An address range, such as 10.0.0.0/8.")
    except_: tuple[Cidr, ...] = Field((), alias="except", description="Networks strictly inside `cidr` to leave out.")

    @model_validator(mode="after")
    def _exceptions_lie_inside(self) -> Self:
        for exception in self.except_:
            inner, outer = ipaddress.ip_network(exception), ipaddress.ip_network(self.cidr)
            if inner.network_address not in outer or inner.prefixlen <= outer.prefixlen:
                raise ValueError(f"expected each `except` to lie strictly inside {self.cidr}, but {exception} does not")
        return self

    def __str__(self) -> str:
        return f"{self.cidr} except {' '.join(self.except_)}" if self.except_ else self.cidr


def _network(value: Any) -> Any:
    return {"cidr": value} if isinstance(value, str) else value


class OtherCaller(Model):
    """A caller that the stack file does not declare."""

    service_account: ServiceAccount | None = Field(None, description="A service account, as namespace/name.")
    identity: Identity | None = Field(None, description="A mesh identity, in DNS or SPIFFE form.")
    networks: tuple[Annotated[Network, BeforeValidator(_network, json_schema_input_type=str | Network)], ...] = Field(
        (), description="Any caller from these addresses, meshed or not."
    )
    cluster: Name | None = Field(None, description="A linked cluster. Alone, it stands for all its meshed pods.")
    workload: Annotated[str, matching(_MEMBER.pattern, "namespace/name or namespace/*")] | None = Field(
        None, description="With `cluster`: a workload there, as namespace/name or namespace/*."
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Except beside `cluster`: a name that was left blank must not admit the whole cluster."""
        if not isinstance(data, dict):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        if "cluster" in data and (blank := data.keys() - given.keys()):
            raise ValueError(f"expected a value after `{min(blank)}`")
        return given

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if self.cluster:
            if self.identity or self.networks or (self.workload and self.service_account):
                raise ValueError("expected `cluster` alone, or with one of workload and serviceAccount")
        elif self.workload:
            raise ValueError(f"expected `cluster` too; for a workload of this cluster, write just {self.workload}")
        elif sum(map(bool, (self.service_account, self.identity, self.networks))) != 1:
            raise ValueError("expected exactly one of serviceAccount, identity and networks, and not empty")
        return self

    @property
    def local_account(self) -> str | None:
        return None if self.cluster else self.service_account


def _caller(value: Any, validate: Any) -> Any:
    if isinstance(value, str) and _MEMBER.fullmatch(value):
        return value
    if isinstance(value, dict | OtherCaller):
        return validate(value)
    raise ValueError(f"expected {_FORMS}")


class _EitherForm:
    """A plain union would report each mistake once for each of its two forms."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_wrap_validator_function(
            _caller,
            handler.generate_schema(OtherCaller),
            json_schema_input_schema=handler(source),
            serialization=core_schema.simple_ser_schema("any"),
        )


Caller = Annotated[str | OtherCaller, _EitherForm()]
