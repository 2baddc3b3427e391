"""Settings that the proxy and the CNI plugin must agree on."""

from typing import Literal, Self

from pydantic import Field, model_validator

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import Integer, Port, PortRange

_GALERA_PORTS = ("4567", "4568")


class ProxyPorts(Model):
    inbound: Port = 4143
    outbound: Port = 4140
    admin: Port = 4191
    control: Port = 4190

    @model_validator(mode="after")
    def _all_differ(self) -> Self:
        if len({self.inbound, self.outbound, self.admin, self.control}) < 4:
            raise ValueError("expected four different ports")
        return self


class ProxySettings(Model):
    uid: Integer = Field(2102, ge=1, lt=2**31, description="The proxy's user, whose traffic is not redirected.")
    gid: Integer | None = Field(None, ge=1, lt=2**31, description="The proxy's group.")
    ports: ProxyPorts = Field(default_factory=ProxyPorts)
    iptables_mode: Literal["nft", "legacy"] | None = Field(None, description="Default: the Linkerd version's.")
    skip_inbound_ports: tuple[PortRange, ...] = Field(_GALERA_PORTS, description="Ports that bypass every proxy.")
    skip_outbound_ports: tuple[PortRange, ...] = Field(_GALERA_PORTS, description="The same, for outgoing traffic.")
