"""Policies that let Prometheus scrape proxies which deny by default. Any other default admits it already."""

from collections.abc import Iterator

from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.traits.annotations import annotated_members
from linkerd_stack.render.traits.policies import API_VERSIONS, AUTHORIZATION, GROUP, SERVER
from linkerd_stack.settings import MeshSettings

_NAME = "linkerd-viz-scrape"
_MESHED_PODS = {"matchExpressions": [{"key": "linkerd.io/control-plane-ns", "operator": "Exists"}]}


def scraper(settings: MeshSettings) -> str | None:
    """Prometheus's service account, as namespace/name."""
    viz = settings.viz
    return viz.prometheus_service_account or (None if viz.prometheus_url else f"{viz.namespace}/prometheus")


def denying_pods(settings: MeshSettings) -> Iterator[tuple[str, str, Object]]:
    """A namespace, a name and a selector for each set of pods that would refuse a scrape."""
    workloads = [each for each in annotated_members(settings) if not each.member.is_machines]
    declared = {name: own.default_inbound_policy for name, own in settings.namespaces.items()}
    known = {settings.viz.namespace, *declared, *(each.member.namespace for each in workloads)}
    denying = {name for name in known if (declared.get(name) or settings.default_inbound_policy) == "deny"}
    for namespace in sorted(denying):
        yield namespace, _NAME, _MESHED_PODS
    for each in workloads:
        if each.inbound_policy == "deny" and each.member.namespace not in denying:
            yield each.member.namespace, f"{_NAME}-{each.member.name}", {"matchLabels": dict(each.member.selector)}


def scrape_policies(settings: MeshSettings) -> list[dict[str, Object]]:
    """For each set of pods its objects by role, the grant first."""
    account = scraper(settings) if settings.viz.enabled else None
    return [_policies(settings, account, *pods) for pods in denying_pods(settings)] if account else []


def _policies(settings: MeshSettings, account: str, namespace: str, name: str, pods: Object) -> dict[str, Object]:
    caller = dict(zip(("namespace", "name"), account.split("/"), strict=True), kind="ServiceAccount")
    grant = {"targetRef": {"group": GROUP, "kind": SERVER, "name": name}, "requiredAuthenticationRefs": [caller]}
    # With no routes on this Server, Linkerd still authorizes the proxy's own probes.
    server = {"podSelector": pods, "port": settings.proxy.ports.admin, "proxyProtocol": "HTTP/1"}
    server_version = API_VERSIONS[SERVER][max(0, 16 - settings.version.minor)]
    return {
        f"{namespace}/{name}-grant": kubernetes_object(
            API_VERSIONS[AUTHORIZATION][0], AUTHORIZATION, name, namespace, spec=grant
        ),
        f"{namespace}/{name}-server": kubernetes_object(server_version, SERVER, name, namespace, spec=server),
    }
