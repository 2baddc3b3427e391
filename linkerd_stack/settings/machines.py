"""Settings of the machines outside the cluster."""

import ipaddress
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from linkerd_stack.settings.files import NamedFile
from linkerd_stack.settings.model import AllowsOutputs, Deferrable, MayBeOutput, Model
from linkerd_stack.settings.routes import Route
from linkerd_stack.settings.traits import Traits
from linkerd_stack.settings.types import DNS_LABEL, DomainName, Labels, Name, Port, Text, matching
from linkerd_stack.settings.workloads import PortName, WorkloadPort

MAX_MACHINES = 20_000
"""In all the groups of a mesh."""

_SPIRE_PORT = 8081
_SERVER = re.compile(rf"(?P<host>\[[0-9a-f:.]+\]|{DNS_LABEL}(\.{DNS_LABEL})*\.?)(:(?P<port>[0-9]{{1,5}}))?")


def _tidy_address(text: str) -> str:
    """IPv6 has many spellings and Linkerd finds only one. What is no address at all is left to the CRD's rules."""
    text = text.strip()
    if ":" in text:
        with suppress(ValueError):
            return str(ipaddress.IPv6Address(text))
    return text


def _as_machine(value: Any) -> Any:
    if isinstance(value, dict | Machine):
        return value
    if not isinstance(value, str | list | tuple):
        raise ValueError("expected an address such as 192.0.2.10, a list of addresses, or a map with `addresses`")
    return {"addresses": [value] if isinstance(value, str) else value}


def too_many(count: int) -> str | None:
    if count <= MAX_MACHINES:
        return None
    return f"expected at most {MAX_MACHINES:,} machines in a mesh, but this makes {count:,}; split them between stacks"


def _within_the_limit(machines: Any) -> Any:
    if isinstance(machines, dict) and (excess := too_many(len(machines))):
        raise ValueError(excess)
    return machines


def _as_service(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


Address = Annotated[str, AfterValidator(_tidy_address)]


class Machine(Model):
    addresses: Deferrable[tuple[Deferrable[Address], ...]] = Field(
        description="One address, or one IPv4 and one IPv6 address."
    )
    ready: AllowsOutputs[bool | None] = Field(
        None, description="Set to false to stop sending it traffic. Default: true."
    )
    labels: AllowsOutputs[Labels] = Field({}, description="Added to the group's, such as topology.kubernetes.io/zone.")


_Entry = Annotated[Machine, BeforeValidator(_as_machine, json_schema_input_type=str | list[str] | Machine)]
Machines = Annotated[dict[DomainName, Deferrable[_Entry]], BeforeValidator(_within_the_limit)]


class MachinePort(WorkloadPort):
    # Left to the CRD's rules.
    name: Text | None = Field(None, description="For Services and traits to refer to.")
    port: Port = Field(description="The port that the machines listen on.")
    transport: Literal["TCP", "UDP", "SCTP"] = Field("TCP", description="Only TCP passes through the proxy.")


class ServicePort(Model):
    name: PortName | None = Field(None, description="Default: the target's.")
    port: Port = Field(description="The port that callers use.")
    target_port: Text | None = Field(None, description="The name or number of a port of the group. Default: `port`.")


class MachineService(Model):
    name: Name | None = Field(None, description="Default: the group's.")
    headless: bool = Field(False, description="No cluster IP, and a DNS name for each machine.")
    ports: AllowsOutputs[tuple[ServicePort, ...] | None] = Field(
        None, min_length=1, description="Default: every port of the group."
    )


def host_and_port(server: str) -> tuple[str, int]:
    """Of a SPIRE server."""
    with suppress(ValueError):
        if "%" not in server:
            return str(ipaddress.ip_address(server)), _SPIRE_PORT
    with suppress(ValueError):
        if found := _SERVER.fullmatch(server.lower()):
            host, port = found["host"].strip("[]"), int(found["port"] or _SPIRE_PORT)
            is_address = found["host"].startswith("[") or host.replace(".", "").isdigit()
            if 0 < port < 1 << 16:
                return str(ipaddress.ip_address(host)) if is_address else host, port
    raise ValueError("expected a host name or an address, and a port unless it is 8081, such as spire.example.com:443")


class Spire(Model):
    server: Annotated[str, AfterValidator(lambda text: host_and_port(text) and text)] | None = Field(
        None, description="Where the agents reach the SPIRE server: HOST or HOST:PORT. Calls to it bypass the proxy."
    )
    socket: Annotated[str, matching(r"/[^\x00-\x1f]+", "an absolute path, with no `unix:` before it")] = Field(
        "/run/spire/agent.sock", description="The `socket_path` of the SPIRE agent on each machine."
    )


class MachineGroup(Model):
    name: Name = Field(description="The name of the group.")
    namespace: Name = Field(description="The namespace of its ExternalWorkloads.")
    ports: Annotated[tuple[MachinePort, ...], MayBeOutput(stand_in=())] = Field(
        description="The ports that its machines listen on."
    )
    identity: AllowsOutputs[str | None] = Field(
        None, description="The identity of its machines. Default: spiffe://<trustDomain>/<namespace>/<name>."
    )
    server_name: AllowsOutputs[str | None] = Field(
        None, description="For TLS. Default: <name>.<namespace>.external.<trustDomain>."
    )
    labels: AllowsOutputs[Labels] = Field({}, description="Labels for each of its ExternalWorkloads.")
    service: Annotated[
        MachineService | None, BeforeValidator(_as_service, json_schema_input_type=bool | MachineService)
    ] = Field(None, description="True for a Service that selects the group.")
    readiness: AllowsOutputs[Literal["declared", "external"]] = Field(
        "declared", description="`external` leaves the Ready condition to a health checker of yours."
    )
    machines: Deferrable[Machines] | None = Field(None, description="Each machine's address, by its name.")
    machines_file: NamedFile | None = Field(
        None, description="A YAML or JSON file with the same map as `machines`. Use one of the two."
    )
    spire: AllowsOutputs[Spire] = Field(
        default_factory=Spire, description="Where its proxies get certificates. Only `linkerd-stack machine` reads it."
    )
    routes: AllowsOutputs[dict[Name, Route]] = Field(
        {}, description="Names for some of its requests, which traits can use."
    )
    traits: AllowsOutputs[Traits] = Field(default_factory=Traits, description="What the mesh does for its machines.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.machines is not None and self.machines_file:
            raise ValueError("expected `machines` or `machinesFile`, not both")
        return self
