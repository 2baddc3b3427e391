"""Checks the traits that annotate a workload's Service against the real one."""

from collections.abc import Iterator, Sequence

from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.workloads.usage import needing_a_cluster_ip
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.render.links import MIRROR_LABEL
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.members import TraitTarget


def check(cluster: ClusterSnapshot, workloads: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    yield from _headless(cluster, workloads)
    exporting = [each.member for each in workloads if each.member.exports]
    namespaces = sorted({member.namespace for member in exporting})
    found = for_each(lambda namespace: cluster.objects("v1", "Service", namespace), namespaces)
    live = {Reference.to(service).place: service for services in found for service in services}
    for member in exporting:
        for place in (f"{member.namespace}/{name}" for name in member.services):
            if place in live and (why := _why_not_exported(live[place], member)):
                yield error("cannot-export", f"{member.path}.traits.export", f"the Service {place} {why}.")
            elif place in live and (unknown := _undeclared_ports(live[place], workloads)):
                message = (
                    f"the Service {place} is exported with all its ports, but no workload declares {listed(unknown)}. "
                    "So `plan` and `diff` do not show who gets in there. Add it to `ports`."
                )
                yield warning("undeclared-port", f"{member.path}.ports", message)


def _undeclared_ports(service: Object, workloads: Sequence[ResolvedWorkload]) -> list[str]:
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    members = (each.member for each in workloads if each.member.namespace == namespace and name in each.member.services)
    declared = {dialled for member in members for dialled, _ in member.service_ports}
    ports = {each["port"] for each in service["spec"]["ports"] if each.get("protocol", "TCP") == "TCP"}
    return [f"port {each}" for each in ports - declared] if declared else []


def _why_not_exported(service: Object, member: TraitTarget) -> str | None:
    spec = service["spec"]
    if MIRROR_LABEL in service["metadata"].get("labels", {}):
        return "is itself a mirror of another cluster's. Export the original there"
    if spec.get("type") == "ExternalName" or not spec.get("ports"):
        return "has no port that leads to pods, so Linkerd cannot mirror it. Name another Service"
    if spec.get("clusterIP") == "None" and "federated" in member.exports:
        return "is headless, and Linkerd does not federate those. Use `export: flat`, or name only Services with an IP"
    return None


def _headless(cluster: ClusterSnapshot, workloads: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    refusals = {each.member: found for each in workloads if (found := list(needing_a_cluster_ip(each)))}
    namespaces = sorted({member.namespace for member in refusals})
    without_one = {
        (service["metadata"]["namespace"], service["metadata"]["name"])
        for services in for_each(lambda namespace: cluster.objects("v1", "Service", namespace), namespaces)
        for service in services
        if service["spec"].get("clusterIP", "None") == "None"
    }
    for member, found in refusals.items():
        if member.services and all((member.namespace, name) in without_one for name in member.services):
            yield from found
