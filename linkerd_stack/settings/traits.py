"""What `traits:` holds on a workload or a machine group: the parameters of each built-in trait."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from linkerd_stack.settings.callers import Caller
from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import (
    Duration,
    InboundPolicy,
    Integer,
    Name,
    PortRange,
    Quantity,
    Text,
    matching,
    parse_quantity,
)


def _switch(value: Any) -> Any:
    return ("enabled" if value else "disabled") if isinstance(value, bool) else value


def http_condition(value: str) -> str:
    bounds = [int(code) for code in value.split("-")] if re.fullmatch(r"[0-9]{3}(-[0-9]{3})?", value) else [0]
    if value not in ("5xx", "gateway-error") and not 100 <= bounds[0] <= bounds[-1] <= 599:
        raise ValueError("expected 5xx, gateway-error, a status from 100 to 599, or a range such as 502-504")
    return value


def _some_ports(ports: tuple[str, ...]) -> tuple[str, ...]:
    if not ports:
        raise ValueError("expected at least one port; or remove the key")
    return ports


def _some_routes(routes: tuple[str, ...]) -> tuple[str, ...]:
    if not routes:
        raise ValueError("expected at least one route; or remove the key")
    return routes


def _some_weight(weights: dict[str, int]) -> dict[str, int]:
    if not any(weights.values()):
        raise ValueError("expected Services with their weights, of which one is above 0")
    return weights


def _positive(duration: timedelta) -> timedelta:
    if duration.total_seconds() < 0.001:
        raise ValueError("expected a duration of at least 1ms")
    return duration


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _modes_fit(modes: tuple[str, ...]) -> tuple[str, ...]:
    if not modes:
        raise ValueError("expected flat, federated or gateway; or remove the key")
    if {"flat", "gateway"} <= set(modes):
        raise ValueError("expected flat or gateway, not both: they give the mirror the same name")
    return tuple(sorted(set(modes)))


ExportMode = Literal["flat", "federated", "gateway"]
ExportModes = Annotated[
    tuple[ExportMode, ...],
    AfterValidator(_modes_fit),
    BeforeValidator(_listed, json_schema_input_type=ExportMode | tuple[ExportMode, ...]),
]
InjectionMode = Literal["enabled", "disabled", "ingress"]
Injection = Annotated[InjectionMode, BeforeValidator(_switch, json_schema_input_type=bool | InjectionMode)]
PortReferences = Annotated[tuple[Text, ...], AfterValidator(_some_ports)]
"""Names or numbers of declared ports."""
Rate = Annotated[Integer, Field(ge=1, lt=2**32)]
Timeout = Annotated[Duration, AfterValidator(_positive)]
Count = Annotated[Text, matching(r"0|[1-9][0-9]{0,8}|(100|[1-9]?[0-9])%", "a number of pods, or a share such as 25%")]
GrpcCondition = Literal["cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"]


class Parameters(Model):
    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not any(value not in (None, (), {}) for value in vars(self).values()):
            names = ", ".join(info.alias or name for name, info in type(self).model_fields.items())
            raise ValueError(f"expected at least one of {names}")
        return self


class ProxyResources(Parameters):
    cpu_request: Quantity | None = Field(None, description="The proxy's CPU request.")
    cpu_limit: Quantity | None = Field(None, description="The proxy's CPU limit.")
    memory_request: Quantity | None = Field(None, description="The proxy's memory request.")
    memory_limit: Quantity | None = Field(None, description="The proxy's memory limit.")
    ephemeral_storage_request: Quantity | None = Field(None, description="The proxy's request for local disk.")
    ephemeral_storage_limit: Quantity | None = Field(None, description="The proxy's limit for local disk.")

    @model_validator(mode="after")
    def _requests_fit_limits(self) -> Self:
        for resource in ("cpu", "memory", "ephemeral_storage"):
            request, limit = getattr(self, f"{resource}_request"), getattr(self, f"{resource}_limit")
            if request and limit and parse_quantity(request) > parse_quantity(limit):
                raise ValueError(f"expected a request of at most its limit, but {request} is more than {limit}")
        return self


class SkipPorts(Parameters):
    inbound: tuple[PortRange, ...] = Field((), description="Ports of its own that bypass the proxy and all policy.")
    outbound: tuple[PortRange, ...] = Field(
        (), description="Ports that it calls without the proxy, and so without mTLS."
    )


class GracefulShutdown(Parameters):
    wait_before_exit: Duration | None = Field(None, description="Whole seconds for which the proxy outlives SIGTERM.")
    grace_period: Timeout | None = Field(None, description="How long the proxy then waits for open connections.")

    @model_validator(mode="after")
    def _whole_seconds(self) -> Self:
        if self.wait_before_exit and self.wait_before_exit.microseconds:
            raise ValueError("expected waitBeforeExit in whole seconds")
        return self


class AllowRule(Model):
    from_: tuple[Caller, ...] = Field((), alias="from", description="Who may call. Empty: nobody.")
    ports: PortReferences | None = Field(None, description="Default: every declared port.")
    routes: Annotated[tuple[Text, ...], AfterValidator(_some_routes)] | None = Field(
        None, description="Names of routes, in place of `ports`. Only the rules that name a route may call it."
    )
    audit: bool = Field(False, description="Admit everyone, and log the calls that would be denied.")
    cluster_only: bool = Field(False, description="Admit its callers only from addresses in `clusterNetworks`.")

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Commenting out a rule's last port must not open all the others."""
        if not isinstance(data, dict):
            return data
        flags = ("audit", "clusterOnly", "cluster_only")
        return {
            key: () if value is None else value for key, value in data.items() if value is not None or key not in flags
        }

    @model_validator(mode="after")
    def _ports_or_routes(self) -> Self:
        if self.ports and self.routes:
            raise ValueError("expected `ports` or `routes`, not both; write two rules")
        if self.cluster_only and any(getattr(caller, "networks", None) for caller in self.from_):
            raise ValueError("expected no `networks` in a rule with `clusterOnly`; give them a rule of their own")
        return self


class RateOverride(Model):
    from_: tuple[Caller, ...] = Field(alias="from", min_length=1, description="Workloads or service accounts.")
    requests_per_second: Rate = Field(description="The limit for each of these callers.")


class RateLimit(Model):
    total: Rate | None = Field(None, description="Requests a second that each pod or machine takes from all callers.")
    per_client: Rate | None = Field(
        None, description="Requests a second that each pod or machine takes from one identity."
    )
    overrides: tuple[RateOverride, ...] = Field((), description="In place of perClient, for some callers.")
    ports: PortReferences | None = Field(None, description="Default: every declared port.")

    @model_validator(mode="after")
    def _within_the_total(self) -> Self:
        rates = [rate for rate in (self.per_client, *(each.requests_per_second for each in self.overrides)) if rate]
        if not self.total and not rates:
            raise ValueError("expected at least one of total, perClient, overrides")
        if self.total and max(rates, default=0) > self.total:
            raise ValueError(f"expected no rate above the total of {self.total}, but one is {max(rates)}")
        return self


class RouteRetries(Model):
    http: tuple[Annotated[Text, AfterValidator(http_condition)], ...] = Field((), description="Statuses to retry.")
    grpc: tuple[GrpcCondition, ...] = Field((), description="gRPC statuses to retry.")
    limit: Integer | None = Field(None, ge=1, lt=2**16, description="Retries of one request. Linkerd's default is 1.")
    timeout: Timeout | None = Field(None, description="After this an attempt is given up and retried.")

    @model_validator(mode="after")
    def _has_a_cause(self) -> Self:
        if not (self.http or self.grpc or self.timeout or (getattr(self, "routes", None) and not self.limit)):
            raise ValueError("expected at least one of http, grpc, timeout, or nothing would be retried")
        return self


class Retries(RouteRetries):
    routes: dict[Text, RouteRetries] = Field({}, description="Other retries for some routes, by their names.")


class RouteTimeouts(Parameters):
    request: Timeout | None = Field(None, description="For a whole request, retries included.")
    response: Timeout | None = Field(None, description="For one response from a backend.")
    idle: Timeout | None = Field(None, description="For a stream on which nothing moves.")


class Timeouts(RouteTimeouts):
    routes: dict[Text, RouteTimeouts] = Field({}, description="Other timeouts for some routes, by their names.")


class CircuitBreaker(Model):
    max_failures: Integer = Field(
        7, ge=1, lt=2**16, description="Failures in a row after which a pod gets no requests."
    )
    min_penalty: Timeout | None = Field(
        None, description="The first pause before it is tried again. Linkerd's default is 1s."
    )
    max_penalty: Timeout | None = Field(None, description="The longest such pause. Linkerd's default is 1m.")

    @model_validator(mode="after")
    def _pauses_grow(self) -> Self:
        if (self.min_penalty or timedelta(seconds=1)) > (self.max_penalty or timedelta(minutes=1)):
            raise ValueError("expected a minPenalty of at most maxPenalty")
        return self


Weights = Annotated[
    dict[Name, Annotated[Integer, Field(ge=0, le=1_000_000)]], Field(max_length=16), AfterValidator(_some_weight)
]


class DisruptionBudget(Model):
    min_available: Count | None = Field(None, description="How many pods must stay up, as a number or a percentage.")
    max_unavailable: Count | None = Field(None, description="How many pods may be down, as a number or a percentage.")

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.min_available is None) == (self.max_unavailable is None):
            raise ValueError("expected exactly one of minAvailable and maxUnavailable")
        return self


def _trait_name(field: str) -> str:
    return field.replace("_", "-")


class Traits(Model):
    """Any other key is a trait from `linkerd:traits`, set to true."""

    model_config = ConfigDict(alias_generator=_trait_name, extra="allow")

    inject: Injection | None = Field(None, description="Whether its pods get a proxy.")
    proxy_resources: ProxyResources | None = Field(None, description="The requests and limits of its proxy.")
    skip_ports: SkipPorts | None = Field(None, description="Ports that bypass its proxy.")
    opaque_ports: PortReferences | None = Field(None, description="Ports that the proxy forwards as plain TCP.")
    inbound_policy: InboundPolicy | None = Field(None, description="Who may call its ports that `allow` does not name.")
    graceful_shutdown: GracefulShutdown | None = Field(None, description="How its proxy stops.")
    allow: tuple[AllowRule, ...] | None = Field(None, description="Who may call it. All other callers are denied.")
    rate_limit: RateLimit | None = Field(None, description="Limits on the requests that it receives.")
    retries: Retries | None = Field(None, description="When callers retry a request to its Service.")
    timeouts: Timeouts | None = Field(None, description="How long callers wait for its Service.")
    split: Weights | None = Field(None, description="Shares its Service's requests among Services, by weight.")
    circuit_breaker: CircuitBreaker | None = Field(None, description="When callers stop sending to a pod that fails.")
    disruption_budget: DisruptionBudget | None = Field(None, description="A PodDisruptionBudget for its pods.")
    export: ExportModes | None = Field(None, description="How linked clusters reach its Services. One mode, or a list.")

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """A blank `allow` or `inject` could mean either of two opposites. A blank trait of the user's is on."""
        if isinstance(data, dict):
            if data.get("allow", ()) is None:
                raise ValueError("expected rules under `allow`; write `allow: []` to admit nobody, or remove the key")
            if data.get("inject", "") is None:
                raise ValueError("expected true or false after `inject`")
            if isinstance(data.get("export", ""), bool | None):
                raise ValueError("expected flat, federated or gateway after `export`; or remove the key")
        return data

    @property
    def used(self) -> dict[str, Any]:
        """The parameters of each trait that is on, by its name."""
        built_in = {_trait_name(name): value for name, value in vars(self).items() if value is not None}
        return built_in | {name: value for name, value in (self.model_extra or {}).items() if value is not False}
