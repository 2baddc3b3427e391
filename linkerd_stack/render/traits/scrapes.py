"""Policies that let Prometheus scrape the proxies whose default policy would refuse it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory
from linkerd_stack.render.traits.kinds import API_VERSIONS, AUTHORIZATION, SERVER, policy_object, policy_reference
from linkerd_stack.render.traits.policies import grant_objects, server_api_version
from linkerd_stack.settings import MeshSettings

_MESHED_PODS = {"matchExpressions": [{"key": "linkerd.io/control-plane-ns", "operator": "Exists"}]}


@dataclass
class OtherNamespaces:
    """For the namespaces that the settings do not name, which only the cluster knows."""

    objects: dict[str, list[Object]] = field(default_factory=dict)
    """For each default policy that would refuse a scraper. They have no namespace yet."""
    mesh_default: str = ""
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, settings: MeshSettings, everyone: Sequence[ResolvedWorkload], never_meshed: Iterable[str]) -> Self:
        is_viz_denied = viz_scraper(settings) and settings.default_inbound_policy == "deny"
        if not (settings.metrics.scrapers or is_viz_denied):
            return cls()
        objects = {
            policy: list(_objects(settings, "", _name(settings), _MESHED_PODS, policy))
            for policy in _refusing(settings)
        }
        named = {
            *never_meshed,
            *_named_namespaces(settings, everyone),
            *[settings.viz.namespace] * settings.viz.enabled,
            *_with_the_charts_server(settings),
        }
        return cls(objects, settings.default_inbound_policy, sorted(named))

    def objects_in(self, own_defaults: Mapping[str, str | None]) -> Iterator[Object]:
        """`own_defaults` has the annotation of each namespace in the cluster."""
        for namespace in sorted(own_defaults.keys() - set(self.left_out)):
            for each in self.objects.get(own_defaults[namespace] or self.mesh_default, ()):
                yield {**each, "metadata": {**each["metadata"], "namespace": namespace}}


def viz_scraper(settings: MeshSettings) -> str | None:
    """The service account of viz's Prometheus, as namespace/name."""
    viz = settings.viz
    if not viz.enabled:
        return None
    return viz.prometheus_service_account or (None if viz.prometheus_url else f"{viz.namespace}/prometheus")


def refusing_pods(
    settings: MeshSettings, everyone: Sequence[ResolvedWorkload]
) -> Iterator[tuple[str, str, Object, str]]:
    """A namespace, a name, a selector and the default policy of each set of pods that would refuse a scrape."""
    name, refusing, closed = _name(settings), _refusing(settings), set()
    for namespace in sorted(_named_namespaces(settings, everyone) - {settings.viz.namespace}):
        own = settings.namespaces.get(namespace)
        if (policy := (own and own.default_inbound_policy) or settings.default_inbound_policy) in refusing:
            closed.add(namespace)
            yield namespace, name, _MESHED_PODS, policy
    for each, member in ((each, each.member) for each in everyone if not each.member.is_machines):
        if each.inbound_policy in refusing and member.namespace not in closed:
            yield member.namespace, f"{name}-{member.name}", {"matchLabels": dict(member.selector)}, each.inbound_policy


def scrape_objects(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> Iterator[Object]:
    """Written with the traits' policies, as their namespaces may not exist yet."""
    if viz_scraper(settings) or settings.metrics.scrapers:
        yield from (each for pods in refusing_pods(settings, everyone) for each in _objects(settings, *pods))
    for namespace in _with_the_charts_server(settings):
        yield from _grants(settings, namespace, _name(settings), "linkerd-admin")
    viz = settings.viz
    if viz.enabled and settings.default_inbound_policy in _refusing(settings):
        # Where viz has no Server of its own for this, the scrapers need one.
        objects = _objects(settings, viz.namespace, _name(settings), _MESHED_PODS, settings.default_inbound_policy)
        own = list(own_scrape_policies(settings).values())
        yield from (each for each in objects if settings.metrics.scrapers and each not in own)
    for account in viz.prometheus_readers if viz.enabled else ():
        yield _account_grant(
            viz.namespace, f"prometheus-reader.{account.replace('/', '.')}", "prometheus-admin", account
        )


def own_scrape_policies(settings: MeshSettings) -> dict[str, Object]:
    """For viz's own proxies: by role, the grant first."""
    if settings.default_inbound_policy != "deny" or not (account := viz_scraper(settings)):
        return {}
    namespace, name = settings.viz.namespace, _name(settings)
    server = _server(settings, namespace, name, _MESHED_PODS, "deny")
    return {"scrape-grant": _account_grant(namespace, name, name, account), "scrape-server": server}


def _name(settings: MeshSettings) -> str:
    return "linkerd-viz-scrape" if settings.viz.enabled else "linkerd-scrape"


def _named_namespaces(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> set[str]:
    return {*settings.namespaces, *(each.member.namespace for each in everyone if not each.member.is_machines)}


def _refusing(settings: MeshSettings) -> tuple[str, ...]:
    is_unmeshed = any(scraper.networks for scraper in settings.metrics.scrapers)
    return ("deny", "all-authenticated", "cluster-authenticated") if is_unmeshed else ("deny",)


def _with_the_charts_server(settings: MeshSettings) -> list[str]:
    """Since 2.20, the multicluster chart closes its proxies' admin port to all but viz's default Prometheus."""
    return [settings.multicluster.namespace] * (settings.multicluster.enabled and settings.version.at_least("2.20"))


def _objects(settings: MeshSettings, namespace: str, name: str, pods: Object, policy: str) -> Iterator[Object]:
    yield from _grants(settings, namespace, name, name)
    yield _server(settings, namespace, name, pods, policy)


def _grants(settings: MeshSettings, namespace: str, name: str, server: str) -> Iterator[Object]:
    if account := viz_scraper(settings):
        yield _account_grant(namespace, name, server, account)
    directory = Directory(settings, ())
    grants = [grant for scraper in settings.metrics.scrapers for grant in directory.grants(scraper)]
    yield from grant_objects(name, namespace, policy_reference(SERVER, server), grants)


def _account_grant(namespace: str, name: str, server: str, account: str) -> Object:
    caller = dict(zip(("namespace", "name"), account.split("/"), strict=True), kind="ServiceAccount")
    spec = {"targetRef": policy_reference(SERVER, server), "requiredAuthenticationRefs": [caller]}
    return policy_object(AUTHORIZATION, name, namespace, spec)


def _server(settings: MeshSettings, namespace: str, name: str, pods: Object, policy: str) -> Object:
    # With no routes on this Server, Linkerd still authorizes the proxy's own probes.
    spec = {"podSelector": pods, "port": settings.proxy.ports.admin, "proxyProtocol": "HTTP/1"}
    version = server_api_version(settings)
    spec |= {"accessPolicy": policy} if policy != "deny" and version == API_VERSIONS[SERVER][0] else {}
    return kubernetes_object(version, SERVER, name, namespace, spec=spec)
