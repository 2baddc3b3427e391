"""The environment of a machine's proxy. It is that of a pod's proxy, with SPIRE in place of the identity controller."""

import json

from linkerd_stack.render.machine_files.host import Host
from linkerd_stack.render.machines import group_spec
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.values import value_at
from linkerd_stack.settings import MeshSettings

# Variables that follow a value under `proxy` in the control plane's chart, and their defaults.
_FROM_THE_CHART = {
    "LOG": ("logLevel", "warn,linkerd=info,hickory=error"),
    "LOG_FORMAT": ("logFormat", "plain"),
    "ACCESS_LOG": ("accessLog", ""),
    "INBOUND_CONNECT_TIMEOUT": ("inboundConnectTimeout", "100ms"),
    "OUTBOUND_CONNECT_TIMEOUT": ("outboundConnectTimeout", "1000ms"),
    "INBOUND_DISCOVERY_IDLE_TIMEOUT": ("inboundDiscoveryCacheUnusedTimeout", "90s"),
    "OUTBOUND_DISCOVERY_IDLE_TIMEOUT": ("outboundDiscoveryCacheUnusedTimeout", "5s"),
    "CONTROL_STREAM_INITIAL_TIMEOUT": ("control.streams.initialTimeout", "3s"),
    "CONTROL_STREAM_IDLE_TIMEOUT": ("control.streams.idleTimeout", "5m"),
    "CONTROL_STREAM_LIFETIME": ("control.streams.lifetime", "1h"),
}
_FIXED = {
    # This holds only until the policy controller has answered, which then gives the default policy of the settings.
    # Anything else would open the ports that have rules whenever the proxy starts while the control plane is away.
    "INBOUND_DEFAULT_POLICY": "deny",
    # New connections wait while the old proxy drains, and one open TCP connection makes it take all of this time.
    # With 2s, meshed callers give up before the new proxy is ready.
    "SHUTDOWN_GRACE_PERIOD": "1s",
    "INBOUND_ACCEPT_KEEPALIVE": "10000ms",
    "OUTBOUND_CONNECT_KEEPALIVE": "10000ms",
    "INBOUND_ACCEPT_USER_TIMEOUT": "30s",
    "OUTBOUND_CONNECT_USER_TIMEOUT": "30s",
}


def proxy_environment(host: Host, bundle: str) -> dict[str, str]:
    settings = host.settings
    every = _listeners(host) | _control_plane(host) | _tuning(settings) | _FIXED | _identity(host, bundle)
    return {f"LINKERD2_PROXY_{name}": value for name, value in every.items() if value}


def _identity(host: Host, bundle: str) -> dict[str, str]:
    tls = group_spec(host.settings, host.group)["meshTLS"]
    socket = f"unix://{host.group.spire.socket}"
    return {
        "IDENTITY_SERVER_ID": tls["identity"],
        "IDENTITY_SERVER_NAME": tls["serverName"],
        "IDENTITY_SPIRE_WORKLOAD_API_ADDRESS": socket,
        # Its name before Linkerd 2.19. A machine's proxy may be older than the mesh.
        "IDENTITY_SPIRE_SOCKET": socket,
        "IDENTITY_TRUST_ANCHORS": bundle,
    }


def _listeners(host: Host) -> dict[str, str]:
    ports, everywhere = host.settings.proxy.ports, "[::]" if host.has_ipv6 else "0.0.0.0"
    outbound = f"127.0.0.1:{ports.outbound}"
    return {
        "INBOUND_LISTEN_ADDR": f"{everywhere}:{host.inbound_port}",
        "INBOUND_IPS": ",".join(host.addresses),
        "INBOUND_PORTS": ",".join(map(str, host.application_ports)),
        "OUTBOUND_LISTEN_ADDR": outbound,
        "OUTBOUND_LISTEN_ADDRS": f"{outbound},[::1]:{ports.outbound}" if host.has_ipv6 else "",
        "ADMIN_LISTEN_ADDR": f"{everywhere if ports.admin in host.tcp_ports else '127.0.0.1'}:{ports.admin}",
    }


def _control_plane(host: Host) -> dict[str, str]:
    settings, namespace = host.settings, host.settings.control_plane.namespace
    services, networks = f"svc.{settings.cluster_domain}.", ",".join(sorted(set(settings.cluster_networks)))
    controller = f"linkerd-destination.{namespace}.serviceaccount.identity.{namespace}.{settings.identity_domain}"
    return {
        "DESTINATION_SVC_ADDR": f"linkerd-dst-headless.{namespace}.{services}:8086",
        "DESTINATION_SVC_NAME": controller,
        "DESTINATION_CONTEXT": json.dumps({"ns": host.group.namespace}),
        "DESTINATION_PROFILE_NETWORKS": networks,
        "DESTINATION_PROFILE_SUFFIXES": services,
        "POLICY_SVC_ADDR": f"linkerd-policy.{namespace}.{services}:8090",
        "POLICY_SVC_NAME": controller,
        "POLICY_WORKLOAD": json.dumps({"ns": host.group.namespace, "external_workload": host.name}),
        "POLICY_CLUSTER_NETWORKS": networks,
    }


def _tuning(settings: MeshSettings) -> dict[str, str]:
    proxy = value_at(ControlPlanePart(settings).release.values, "proxy")
    tuning = {name: str(value_at(proxy, path) or default) for name, (path, default) in _FROM_THE_CHART.items()}
    if value_at(proxy, "logHTTPHeaders") != "insecure":
        tuning["LOG"] += ",[{headers}]=off,[{request}]=off"
    return tuning
