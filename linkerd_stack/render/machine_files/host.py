"""One declared machine, with the ports that its proxy takes."""

from dataclasses import dataclass

from linkerd_stack.render.machine_groups import PROXY_PORT_NAME
from linkerd_stack.render.machines import machines_of
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.machines import MachineGroup

# Callers use this port for a machine whatever `proxy.ports.inbound` says.
_DEFAULT_INBOUND_PORT = 4143


@dataclass(frozen=True)
class Host:
    settings: MeshSettings
    group: MachineGroup
    path: str
    """Of its group's settings."""
    name: str
    addresses: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.group.namespace}/{self.name}"

    @property
    def has_ipv6(self) -> bool:
        """Without an IPv6 address, its kernel may have IPv6 off, and the proxy could not listen on it."""
        return self.settings.ipv6 and any(":" in address for address in self.addresses)

    @property
    def inbound_port(self) -> int:
        return next((port.port for port in self.group.ports if port.name == PROXY_PORT_NAME), _DEFAULT_INBOUND_PORT)

    @property
    def tcp_ports(self) -> list[int]:
        return sorted(
            port.port for port in self.group.ports if port.transport == "TCP" and port.name != PROXY_PORT_NAME
        )

    @property
    def application_ports(self) -> list[int]:
        """The proxy's admin port applies policies itself."""
        return [port for port in self.tcp_ports if port != self.settings.proxy.ports.admin]


def hosts(settings: MeshSettings) -> list[Host]:
    return [
        Host(settings, group, f"externalWorkloads[{index}]", name, machine.addresses)
        for index, group in enumerate(settings.external_workloads)
        for name, machine in machines_of(group).items()
    ]
