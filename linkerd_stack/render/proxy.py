"""The settings that the control plane's chart and the CNI's both need, under the name that each has for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from linkerd_stack.settings import MeshSettings


@dataclass(frozen=True)
class SharedValue:
    setting: str
    control_plane: str
    cni: str
    read: Callable[[MeshSettings], Any]


SHARED_VALUES = (
    SharedValue("proxy.uid", "proxy.uid", "proxyUID", lambda s: s.proxy.uid),
    SharedValue("proxy.gid", "proxy.gid", "proxyGID", lambda s: s.proxy.gid),
    SharedValue("proxy.ports.inbound", "proxy.ports.inbound", "inboundProxyPort", lambda s: s.proxy.ports.inbound),
    SharedValue("proxy.ports.outbound", "proxy.ports.outbound", "outboundProxyPort", lambda s: s.proxy.ports.outbound),
    SharedValue("proxy.ports.admin", "proxy.ports.admin", "proxyAdminPort", lambda s: s.proxy.ports.admin),
    SharedValue("proxy.ports.control", "proxy.ports.control", "proxyControlPort", lambda s: s.proxy.ports.control),
    SharedValue(
        "proxy.skipInboundPorts",
        "proxyInit.ignoreInboundPorts",
        "ignoreInboundPorts",
        lambda s: ",".join(sorted(set(s.proxy.skip_inbound_ports))),
    ),
    SharedValue(
        "proxy.skipOutboundPorts",
        "proxyInit.ignoreOutboundPorts",
        "ignoreOutboundPorts",
        lambda s: ",".join(sorted(set(s.proxy.skip_outbound_ports))),
    ),
    SharedValue(
        "proxy.iptablesMode",
        "proxyInit.iptablesMode",
        "iptablesMode",
        lambda s: s.proxy.iptables_mode or s.version.iptables_mode,
    ),
    SharedValue("ipv6", "disableIPv6", "disableIPv6", lambda s: not s.ipv6),
)
