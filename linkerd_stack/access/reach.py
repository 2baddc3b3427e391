"""The one question: does a request from this caller reach this port, and why?"""

from dataclasses import dataclass, replace

from linkerd_stack.access.endpoints import Endpoint, Proxy
from linkerd_stack.access.gate import SKIPPED_SUBNETS, Authorization, Gate, default_authorizations, open_gate
from linkerd_stack.access.policies import Policies
from linkerd_stack.render.objects import Reference
from linkerd_stack.render.traits.matching import HEALTH_CHECK, REST, Request
from linkerd_stack.render.traits.ports import is_listed
from linkerd_stack.render.traits.routing import declared_name, plain_name

OTHER_PORTS = 0
"""Stands for every port that nothing names."""
NOT_MESHED, SKIPS_THE_PROXY = "not meshed", "skips the proxy"


@dataclass(frozen=True)
class Answer:
    allowed: bool
    why: str

    def is_worse_than(self, other: "Answer") -> bool:
        return self.allowed < other.allowed


def reach(
    policies: Policies,
    caller: Endpoint,
    target: Endpoint,
    port: int,
    dialled: int | None = None,
    request: Request = REST,
) -> Answer:
    """`port` is the target's own. `dialled` is the one that the caller connects to; by default, its Services'."""
    identity, why_none = identity_of(caller, target, port, dialled)
    gate = gate_of(policies, target, port, request, through_the_mesh=identity is not None)
    if gate.bypass:
        return Answer(True, why_open(target, port, gate))
    if gate.addresses_for(identity).covers(caller.addresses):
        accepting = (
            each for each in gate.authorizations if each.accepts(identity) and caller.addresses & each.networks
        )
        return Answer(True, f"{next(accepting, 'the port')} admits it")
    why = f"{refuser(gate)} does not admit {identity}" if identity else f"{why_none}, so {refuser(gate)} denies it"
    return Answer(False, why)


def refuser(gate: Gate) -> str:
    if not gate.server:
        return f"the default policy `{gate.default}`"
    server, route = f"Server {plain_name(gate.server.place)}", gate.route and declared_name(gate.route.name)
    return f"the route `{route}` of {server}" if route else server


def identity_of(caller: Endpoint, target: Endpoint, port: int, dialled: int | None = None) -> tuple[str | None, str]:
    """The identity with which a call arrives; or None, and why."""
    if not (proxy := caller.proxy):
        return None, f"it has no proxy, because {caller.why_no_proxy}"
    if proxy.shares_user:
        return None, "it runs with the proxy's user or group ID, and its calls bypass the proxy"
    for each in (dialled,) if dialled else target.service_ports.get(port) or (port,):
        if is_listed(each, proxy.skip_outbound):
            return None, f"its calls to port {each} skip its proxy"
    return proxy.identity, ""


def gate_of(
    policies: Policies, target: Endpoint, port: int, request: Request = REST, *, through_the_mesh: bool = False
) -> Gate:
    """Meshed callers tunnel to the proxy, even past a skipped subnet or the mesh's own list of skipped ports."""
    if not (proxy := target.proxy):
        return open_gate(NOT_MESHED)
    if target.is_machine and port not in target.ports:
        # A machine redirects only its declared ports, and Linkerd gives callers no tunnel to the others.
        return open_gate(SKIPS_THE_PROXY)
    if is_listed(port, proxy.skip_inbound) and (proxy.announces_skips or not through_the_mesh):
        return open_gate(SKIPS_THE_PROXY)
    gate = _gate_of_the_proxy(policies, target, proxy, port, request)
    if proxy.skip_subnets and not through_the_mesh:
        skipping = Authorization(SKIPPED_SUBNETS, None, proxy.skip_subnets)
        return replace(gate, authorizations=(*gate.authorizations, skipping))
    return gate


def gate_under(server: Reference, policies: Policies, target: Endpoint, port: int, request: Request = REST) -> Gate:
    """As the port is while Linkerd obeys this Server."""
    return _with_probes(policies.gate(server), policies, target, port, request).for_request(request)


def _gate_of_the_proxy(policies: Policies, target: Endpoint, proxy: Proxy, port: int, request: Request) -> Gate:
    if server := policies.server_for(target, port):
        return gate_under(server, policies, target, port, request)
    policy = proxy.default_policy or policies.config.default_policy
    if is_listed(port, proxy.require_identity):
        policy = policy.replace("unauthenticated", "authenticated")
    protocol = "opaque" if is_listed(port, proxy.opaque_ports) else "unknown"
    gate = Gate(default_authorizations(policy, policies.config.cluster_networks), policy, protocol)
    return _with_probes(gate, policies, target, port, request)


def _with_probes(gate: Gate, policies: Policies, target: Endpoint, port: int, request: Request) -> Gate:
    """On a port with no routes, Linkerd itself admits a GET of each HTTP probe's path."""
    if request.method != "GET" or gate.routes or gate.protocol in ("opaque", "TLS", "gRPC"):
        return gate
    if request.path == HEALTH_CHECK or all((each.port, each.path) != (port, request.path) for each in target.probes):
        return gate
    return replace(
        gate, authorizations=(*gate.authorizations, Authorization("probe", None, policies.config.probe_networks))
    )


def why_open(target: Endpoint, port: int, gate: Gate) -> str:
    """For a gate with a `bypass`."""
    if gate.bypass == NOT_MESHED:
        return f"{target.name} has no proxy, because {target.why_no_proxy}"
    return f"port {port} of {target.name} skips the proxy"
