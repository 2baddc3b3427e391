"""What routes need of the cluster: the CRDs of their kinds, and Services that can take a split's requests."""

from collections.abc import Iterator

from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import Survey
from linkerd_stack.cluster.writes.routes import route_steps
from linkerd_stack.findings import Finding, error
from linkerd_stack.render.links import MIRROR_LABEL
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.kinds import ROUTE, TCP_ROUTE, TLS_ROUTE
from linkerd_stack.settings import MeshSettings


def check(cluster: ClusterSnapshot, found: Survey, settings: MeshSettings) -> Iterator[Finding]:
    for manifest, live in found.writes:
        kind, namespace = manifest["kind"], manifest["metadata"].get("namespace")
        if (
            kind in (TLS_ROUTE, TCP_ROUTE)
            and not cluster.collection(manifest["apiVersion"], kind)
            and not settings.crds.gateway_api
        ):
            message = (
                f"these rules need the kind {kind} ({manifest['apiVersion']}), which this cluster lacks. Install the "
                "Gateway API's experimental CRDs or set crds.gatewayAPI, then restart linkerd-destination. Rules for "
                "plain HTTP, and for networks with no port, need neither."
            )
            yield error("gateway-api-missing", f"namespaces.{namespace}.egress", message)
        elif kind == ROUTE and (parent := manifest["spec"]["parentRefs"][0])["kind"] == "Service":
            yield from _split(cluster, namespace, parent, _backends(manifest) - (_backends(live) if live else set()))


def failing_splits(cluster: ClusterSnapshot, found: Survey) -> Iterator[Finding]:
    for route in (each for step in route_steps(found.objects, of_services=True) for each in step):
        yield from _split(cluster, route["metadata"]["namespace"], route["spec"]["parentRefs"][0], _backends(route))


def _backends(route: Object) -> set[str]:
    return {each["name"] for rule in route["spec"]["rules"] for each in rule.get("backendRefs", ()) if each["weight"]}


def _split(cluster: ClusterSnapshot, namespace: str, parent: Object, backends: set[str]) -> Iterator[Finding]:
    if not cluster.find(Reference("v1", "Service", namespace, parent["name"])):
        return
    for name in sorted(backends - {parent["name"]}):
        service = cluster.find(Reference("v1", "Service", namespace, name))
        slices = cluster.objects(
            "discovery.k8s.io/v1", "EndpointSlice", namespace, labelSelector=f"kubernetes.io/service-name={name}"
        )
        if not service:
            problem = "does not exist"
        elif parent["port"] not in [each["port"] for each in service["spec"].get("ports", ())]:
            problem = f"has no port {parent['port']}"
        elif not slices and MIRROR_LABEL in service["metadata"].get("labels", {}):
            continue  # Proxies find the pods of a flat or federated Service in the cluster that has them.
        elif not any(
            one.get("conditions", {}).get("ready") is not False
            for each in slices
            for one in each.get("endpoints") or ()
        ):
            problem = "has no ready pod"
        else:
            continue
        message = (
            f"the Service {namespace}/{name} {problem}, so its share of the requests to {parent['name']} cannot be "
            "served. Deploy it, or give it the weight 0."
        )
        yield error("split-backend-missing", "workloads", message)
