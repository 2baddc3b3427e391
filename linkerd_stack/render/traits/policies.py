"""The objects that the stack owns on behalf of workloads and machine groups."""

from collections.abc import Iterator, Sequence

from linkerd_stack.render.objects import Object, kubernetes_object
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory, Grant
from linkerd_stack.render.traits.disguises import disguise_matches
from linkerd_stack.render.traits.kinds import (
    API_VERSIONS,
    AUTHORIZATION,
    BUDGET,
    IDENTITIES,
    NETWORKS,
    RATE_LIMIT,
    ROUTE,
    SERVER,
    policy_object,
    policy_reference,
)
from linkerd_stack.render.traits.matching import matches_of
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.routing import DISGUISED, route_name, server_route
from linkerd_stack.render.traits.rules import rules_of
from linkerd_stack.render.traits.service_routes import service_routes
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.traits import DisruptionBudget, RateLimit
from linkerd_stack.settings.workloads import WorkloadPort


def policy_objects(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> list[Object]:
    directory = Directory(settings, everyone)
    return [manifest for each in everyone for manifest in _objects_of(each, directory)]


def served_ports(member: TraitTarget) -> list[WorkloadPort]:
    """The ports that get a Server."""
    limited = member.ports_in(member.traits.rate_limit.ports) if member.traits.rate_limit else ()
    return [port for port in member.ports if port in limited or member.rules_for(port)]


def server_name(member: TraitTarget, port: WorkloadPort) -> str:
    return f"{member.name}-{port.port}"


def _objects_of(each: ResolvedWorkload, directory: Directory) -> Iterator[Object]:
    member, limit = each.member, each.member.traits.rate_limit
    for port in served_ports(member):
        name, rules = server_name(member, port), rules_of(each, port, directory)
        yield from grant_objects(name, member.namespace, policy_reference(SERVER, name), rules.grants)
        yield from _routes(each, port, directory)
        yield _server(each, port, rules.others)
        if limit and port in member.ports_in(limit.ports):
            yield policy_object(RATE_LIMIT, name, member.namespace, _rate_limit(name, limit, directory))
    yield from service_routes(member)
    if budget := member.traits.disruption_budget:
        yield policy_object(BUDGET, member.name, member.namespace, _budget(member, budget))


def server_api_version(settings: MeshSettings) -> str:
    """Linkerd 2.16 brought v1beta3 with accessPolicy, and 2.15 v1beta2 with machines."""
    return API_VERSIONS[SERVER][max(0, 16 - settings.version.minor)]


def _server(each: ResolvedWorkload, port: WorkloadPort, others: str) -> Object:
    member = each.member
    api_version = server_api_version(each.settings)
    spec = {
        "externalWorkloadSelector" if member.is_machines else "podSelector": {"matchLabels": dict(member.selector)},
        "port": port.port,
        "proxyProtocol": each.protocol(port),
        **({"accessPolicy": others} if api_version == API_VERSIONS[SERVER][0] else {}),
    }
    return kubernetes_object(api_version, SERVER, server_name(member, port), member.namespace, spec=spec)


def _routes(each: ResolvedWorkload, port: WorkloadPort, directory: Directory) -> Iterator[Object]:
    member, routes = each.member, each.member.guarded_routes(port)
    server = server_name(member, port)
    for name, route in routes.items():
        matches = list(matches_of(route))
        full_name, grants = route_name(server, name, matches[0].kind), rules_of(each, port, directory, name).grants
        yield server_route(full_name, member.namespace, server, matches)
        yield from grant_objects(f"{server}.{name}", member.namespace, policy_reference(ROUTE, full_name), grants)
    if disguises := disguise_matches(routes):
        yield server_route(route_name(server, DISGUISED), member.namespace, server, disguises)


def grant_objects(prefix: str, namespace: str, target: Object, grants: Sequence[Grant]) -> Iterator[Object]:
    """A policy needs all its authentications to hold, and admits everyone with none. So each kind of caller has one."""
    networks = [
        {"cidr": network.cidr, **({"except": list(network.except_)} if network.except_ else {})}
        for network in (grant.network for grant in grants)
        if network
    ]
    identities = sorted({identity for grant in grants if not grant.within for identity in grant.identities})
    limited = sorted({identity for grant in grants if grant.within for identity in grant.identities})
    within = [{"cidr": cidr} for cidr in next((grant.within for grant in grants if grant.within), ())]
    policies: dict[str, dict[str, Object]] = {
        "identities": {IDENTITIES: {"identities": identities}} if identities else {},
        "networks": {NETWORKS: {"networks": networks}} if networks else {},
        "in-cluster": {IDENTITIES: {"identities": limited}, NETWORKS: {"networks": within}} if limited else {},
    }
    for key, authentications in policies.items():
        if authentications:
            name = f"{prefix}-{key}"
            yield from (policy_object(kind, name, namespace, spec) for kind, spec in authentications.items())
            required = [policy_reference(kind, name) for kind in authentications]
            yield policy_object(
                AUTHORIZATION, name, namespace, {"targetRef": target, "requiredAuthenticationRefs": required}
            )


def _rate_limit(server: str, limit: RateLimit, directory: Directory) -> Object:
    spec: Object = {"targetRef": policy_reference(SERVER, server)}
    for key, rate in (("total", limit.total), ("identity", limit.per_client)):
        if rate:
            spec[key] = {"requestsPerSecond": rate}
    for override in limit.overrides:
        accounts = sorted({account for account in map(directory.service_account, override.from_) if account})
        refs = [{"kind": "ServiceAccount", "namespace": a.split("/")[0], "name": a.split("/")[1]} for a in accounts]
        spec.setdefault("overrides", []).append({"requestsPerSecond": override.requests_per_second, "clientRefs": refs})
    return spec


def _budget(member: TraitTarget, budget: DisruptionBudget) -> Object:
    key, count = (
        ("minAvailable", budget.min_available) if budget.min_available else ("maxUnavailable", budget.max_unavailable)
    )
    assert count
    return {"selector": {"matchLabels": dict(member.selector)}, key: int(count) if count.isdigit() else count}
