"""What this cluster offers to each linked one. Kubernetes and the load balancer add to it after Helm has run."""

import time
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.findings import Finding, error
from linkerd_stack.render.links import Offer, OfferedGateway, account_name
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.multicluster import EXTENSION, GATEWAY, GATEWAY_PORTS, MulticlusterPart
from linkerd_stack.render.values import value_at
from linkerd_stack.settings import MeshSettings

_POLL_SECONDS = 1.0


def token_secrets(cluster: ClusterSnapshot) -> list[Object]:
    """Of every cluster that may read this one."""
    selector = ",".join(map("=".join, EXTENSION.items()))
    only = "type=kubernetes.io/service-account-token"
    return cluster.list(api_path("v1", "secrets"), labelSelector=selector, fieldSelector=only)


def unreachable_address(cluster: ClusterSnapshot, settings: MeshSettings) -> list[Finding]:
    """The kubeconfig's address is offered by default, and may work only on this machine."""
    own = settings.multicluster
    if not any(link.tokens for link in own.active_links) or own.api_server:
        return []
    url = urlsplit(cluster.client.address)
    is_local = url.hostname == "localhost"
    with suppress(ValueError):
        is_local = ip_address(url.hostname or "").is_loopback
    if url.scheme == "https" and not (is_local or url.path):
        return []
    message = (
        f"the kubeconfig reaches this cluster at {cluster.client.address}, which the pods of linked clusters cannot "
        "use. Set this to the API server's own address."
    )
    return [error("missing-setting", "multicluster.apiServer", message)]


def offers_in(cluster: ClusterSnapshot, settings: MeshSettings, seconds: float) -> dict[str, Offer] | Finding:
    """By the cluster that each is for. A finding says what was still missing after that time."""
    deadline = time.monotonic() + seconds
    while isinstance(found := _offers(cluster, MulticlusterPart(settings)), Finding) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        cluster = ClusterSnapshot(cluster.client)
    return found


def _offers(cluster: ClusterSnapshot, part: MulticlusterPart) -> dict[str, Offer] | Finding:
    own = part.mesh.multicluster
    gateway = _gateway(cluster, part) if own.gateway.enabled else None
    if own.gateway.enabled and not gateway:
        message = (
            f"the load balancer of the Service {part.namespace}/{GATEWAY} has no address. See its events, or set "
            "`addresses`. Then run `pulumi up` again."
        )
        return error("gateway-has-no-address", "multicluster.gateway", message)
    stored = {
        each["metadata"]["name"]: each.get("data", {})
        for each in token_secrets(cluster)
        if each["metadata"]["namespace"] == part.namespace
    }
    offers = {}
    for link in (each for each in own.links if each.tokens):
        secret = f"{account_name(link.name, link.tokens[-1])}-token"
        if not (data := stored.get(secret, {})).keys() >= {"token", "ca.crt"}:
            message = f"Kubernetes has put no token into the Secret {part.namespace}/{secret}. Run `pulumi up` again."
            return error("token-missing", "multicluster.links", message)
        authority, token = (b64decode(data[key]).decode() for key in ("ca.crt", "token"))
        offers[link.name] = part.offer(link, own.api_server or cluster.client.address, authority, token, gateway)
    return offers


def _gateway(cluster: ClusterSnapshot, part: MulticlusterPart) -> OfferedGateway | None:
    own = part.mesh.multicluster.gateway
    if not (service := cluster.get(api_path("v1", "services", part.namespace, GATEWAY))):
        return None
    balancers = value_at(service, "status.loadBalancer.ingress", ())
    addresses = own.addresses or sorted(filter(None, (each.get("ip") or each.get("hostname") for each in balancers)))
    key = "nodePort" if own.service_type == "NodePort" else "port"
    port, probe_port = (
        {each["name"]: each.get(key) for each in service["spec"]["ports"]}[name] for name in GATEWAY_PORTS
    )
    # The link's controller resolves each address to IPv4.
    usable = tuple(each for each in addresses if ":" not in each)
    if not (usable and port and probe_port):
        return None
    return OfferedGateway(addresses=usable, port=port, probe_port=probe_port, identity=part.identity(GATEWAY))
