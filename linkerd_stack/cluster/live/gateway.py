"""The exports that an update cuts off by turning the gateway off, or by changing the way to it."""

from linkerd_stack.access.addresses import EVERYWHERE, Addresses
from linkerd_stack.access.change import ExportChange, GatewayMove
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.parts.multicluster import GATEWAY, GATEWAY_PORTS
from linkerd_stack.render.traits.exports import LABELS
from linkerd_stack.render.values import map_at
from linkerd_stack.settings import MeshSettings


def lost_with_the_gateway(cluster: ClusterSnapshot, settings: MeshSettings) -> list[ExportChange]:
    """Whoever has labelled them."""
    own = settings.multicluster
    if not own.enabled or not (gateway := cluster.get(api_path("v1", "services", own.namespace, GATEWAY))):
        return []
    move = gateway_move(gateway["spec"], settings) if own.gateway.enabled else None
    if own.gateway.enabled and not move:
        return []
    services = cluster.objects("v1", "Service", labelSelector="=".join(LABELS["gateway"]))
    places = ((Reference.to(each), map_at(each, ("spec", "selector"))) for each in services)
    return [ExportChange(each.namespace, each.name, selector, {"gateway"}, set(), move) for each, selector in places]


def gateway_move(service: Object, settings: MeshSettings) -> GatewayMove | None:
    """`service` is the spec of the running one. None if the way that linked clusters use stays open."""
    new, was = settings.multicluster.gateway, service["type"]
    ports = {each["name"]: each for each in service["ports"]}
    # Each type of Service keeps the addresses of those before it.
    types = ("ClusterIP", "NodePort", "LoadBalancer")
    if was in types and types.index(new.service_type) < types.index(was):
        return GatewayMove(f"changes the gateway from {was} to {new.service_type}")
    wanted = (settings.proxy.ports.inbound, new.node_port), (settings.proxy.ports.admin, new.probe_node_port)
    for name, (port, node_port) in zip(GATEWAY_PORTS, wanted, strict=True):
        live = ports.get(name, {})
        if live.get("port") != port:
            return GatewayMove(f"moves the gateway from port {live.get('port')} to {port}")
        if was == "NodePort" and node_port and live.get("nodePort") != node_port:
            return GatewayMove(f"moves the gateway from node port {live.get('nodePort')} to {node_port}")
    admitted = Addresses.of(service.get("loadBalancerSourceRanges", ())) or EVERYWHERE
    if was == "LoadBalancer" and new.source_ranges and not Addresses.of(new.source_ranges).covers(admitted):
        return GatewayMove("narrows the gateway's sourceRanges", is_certain=False)
    return None
