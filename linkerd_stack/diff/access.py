"""Callers that gain or lose access. A rule that is reworded, or that another already covers, changes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from linkerd_stack.access.addresses import ALL_IPV4, EVERYWHERE, Addresses
from linkerd_stack.access.declared import DeclaredAccess, PortAccess
from linkerd_stack.access.endpoints import Endpoint
from linkerd_stack.access.gate import ANY_MESHED_POD, Gate, patterns_for
from linkerd_stack.access.reach import NOT_MESHED, OTHER_PORTS, gate_of, reach
from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.render.traits.callers import Directory, Grant
from linkerd_stack.render.traits.matching import REST, Request, probe_match
from linkerd_stack.settings import MeshSettings

SETTINGS = ("default_inbound_policy", "probe_networks")

_UNMESHED, _OUTSIDERS = "unmeshed pods and machines", "anyone outside the cluster"
_MOST_NAMED = 10


class _Side:
    def __init__(self, settings: MeshSettings) -> None:
        self.declared = declared = DeclaredAccess(settings)
        self.targets = {name: declared.ports(name) for name in declared.directory.by_name}
        self._own_names: dict[str, str] = {}
        self.cluster = declared.config.cluster_networks
        outside = (EVERYWHERE if settings.ipv6 else ALL_IPV4) - self.cluster
        self._crowds = {
            "meshed pods": (ANY_MESHED_POD, self.cluster),
            _UNMESHED: (None, self.cluster),
            "meshed callers from outside the cluster": (ANY_MESHED_POD, outside),
            _OUTSIDERS: (None, outside),
        }
        self.meshed_in: dict[str, list[Endpoint]] = defaultdict(list)
        for endpoint in (each for each in map(declared.endpoint, self.targets) if each.proxy):
            self.meshed_in[endpoint.namespace].append(endpoint)

    def follow_renames(self, later: "_Side") -> None:
        """A workload with another name and the same selector has the same pods."""

        def pods(side: _Side, names: Iterable[str]) -> dict[object, str]:
            members = (side.declared.directory.by_name[name].member for name in sorted(names))
            return {(m.namespace, *sorted(m.selector.items())): str(m) for m in members if m.selector}

        gone, come = pods(self, self.targets.keys() - later.targets), pods(later, later.targets.keys() - self.targets)
        for key in gone.keys() & come.keys():
            self.targets[come[key]], self._own_names[come[key]] = self.targets.pop(gone[key]), gone[key]

    def endpoint(self, target: str) -> Endpoint:
        return self.declared.endpoint(self._own_names.get(target, target))

    def access(self, target: str, port: int | None, request: Request = REST) -> PortAccess:
        """A workload that is not declared may run all the same, under its namespace's default."""
        ports = self.targets.get(target, {})
        found = ports.get(port) or ports.get(None) or self.default(target.partition("/")[0])
        return self.declared.access(found.target, port, request) if found.gate.routes else found

    def rows(self, target: str) -> list[PortAccess]:
        return [
            each for port in self.targets.get(target, {}).values() for each in (port, *self.declared.singled_out(port))
        ]

    def default(self, namespace: str) -> PortAccess:
        return PortAccess("", None, gate_of(self.declared.policies, self.declared.undeclared(namespace), OTHER_PORTS))

    def own_default(self, namespace: str) -> str | None:
        proxy = self.declared.undeclared(namespace).proxy
        return proxy.default_policy if proxy else None

    def has_rules(self, namespace: str) -> bool:
        servers = self.declared.policies.servers
        return any(each.namespace == namespace for each in servers) if namespace else bool(servers)

    def crowds(self, gate: Gate) -> list[str]:
        """The kinds of caller that it admits in full."""
        admitted = [name for name, (who, where) in self._crowds.items() if gate.addresses_for(who).covers(where)]
        return list(self._crowds) if gate.is_open else admitted

    def admits(self, gate: Gate, grant: Grant) -> bool:
        if gate.is_open or not (network := grant.network):
            return gate.is_open or all(gate.addresses_for(each).covers(self.cluster) for each in grant.identities)
        return gate.addresses_for(None).covers(Addresses.of([network.cidr]) - Addresses.of(network.except_))


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = _Side(before), _Side(after)
    old.follow_renames(new)
    for namespace in ("", *sorted(before.namespaces.keys() | after.namespaces.keys())):
        was, now = old.default(namespace), new.default(namespace)
        if was != now and (not namespace or old.own_default(namespace) != new.own_default(namespace)):
            # A namespace's default is stamped on each pod as it starts. The mesh's applies to running pods too.
            where = f"new pods in {namespace}" if namespace else "every meshed pod with no default of its own"
            yield from _compare(f"{where}, on ports with no rule", old, was, new, now, not new.has_rules(namespace))
    for target in sorted(old.targets.keys() | new.targets.keys()):
        if old.rows(target) != new.rows(target):
            yield from _target(target, old, new)
    yield from _callers_that_lose_their_identity(old, new)
    yield from _scrapers(before, after)
    if new.declared.config.probe_networks - old.declared.config.probe_networks:
        yield Reason(DISRUPTIVE, "access", "more addresses may call the paths of probes")
    if old.declared.config.probe_networks - new.declared.config.probe_networks:
        yield Reason(DISRUPTIVE, "access", "probes are admitted only from probeNetworks, and fail from anywhere else")


def _target(target: str, old: _Side, new: _Side) -> Iterator[Reason]:
    sides = [side for side in (old, new) if target in side.targets]
    if len(sides) == 1 and sides[0].endpoint(target).is_machine:
        yield from _new_machines(new.targets.get(target, {}).values())
        return
    for port in sorted({port for side in sides for port in side.targets[target]}, key=lambda port: port or 1 << 16):
        was, now = old.access(target, port), new.access(target, port)
        if len(sides) == 2 and new.endpoint(target).is_machine and now.gate.bypass and not was.gate.bypass:
            yield from _removed_from_machines(f"{target} port {port}", old, was, new)
        # Nothing says whether such a workload has a proxy, so declaring or dropping it shows nothing.
        elif len(sides) == 2 or NOT_MESHED not in (was.gate.bypass, now.gate.bypass):
            place = f"{target} port {port}" if port else f"{target}, on undeclared ports"
            requests = was.gate.requests | now.gate.requests
            is_closed = not any(new.access(target, port, each).gate.authorizations for each in requests)
            for request in requests:
                one, other = old.access(target, port, request), new.access(target, port, request)
                where = f"{place}, {_described(request, one.route, other.route)}" if len(requests) > 1 else place
                yield from _compare(where, old, one, new, other, is_in_use=port is not None and is_closed)
            yield from _new_probes(place, target, port, old, new) if port and target in new.targets else ()


def _removed_from_machines(place: str, old: _Side, was: PortAccess, new: _Side) -> Iterator[Reason]:
    gates = [old.access(was.target, was.port, each).gate for each in was.gate.requests]
    if not all(each.is_open for each in gates):
        message = "opens to anyone once a machine has its new files, because only declared ports pass its proxy"
        yield Reason(DANGEROUS, "access", f"{place}: {message}. To close it, keep the port and allow nobody")
    endpoint = replace(new.endpoint(was.target), ports=old.endpoint(was.target).ports)
    meanwhile = gate_of(new.declared.policies, endpoint, was.port or OTHER_PORTS)
    if any(each.authorizations for each in gates) and not meanwhile.addresses_for(None).covers(new.cluster):
        message = f"until a machine has its new files, the default policy `{meanwhile.default}` denies its callers"
        yield Reason(DISRUPTIVE, "access", f"{place}: {message}")


def _described(request: Request, was: str | None, now: str | None) -> str:
    if was == now:
        return f"route {now}" if now else "outside its routes"
    routes = ", ".join(filter(None, (was and f"was route {was}", now and f"now route {now}")))
    return f"{request} ({routes})"


def _new_probes(place: str, target: str, port: int, old: _Side, new: _Side) -> Iterator[Reason]:
    member = new.declared.directory.by_name[target].member
    for probe in (each for each in new.endpoint(target).probes if each.port == port):
        request, own = probe_match(probe.path).sample(), member.port(str(port))
        was, now = (side.access(target, port, request).gate for side in (old, new))
        if own and not was.covers(now):
            verdict = DANGEROUS if now.is_open and probe.path.rstrip("/") in member.guarded_pages(own) else SAFE
            who = "anyone" if now.is_open else "probeNetworks"
            yield Reason(verdict, "access", f"{place}: {who} may call the probe {request}")


def _scrapers(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = (
        {grant.caller: grant for each in side.metrics.scrapers for grant in Directory(side, ()).grants(each)}
        for side in (before, after)
    )
    for caller in sorted(old.keys() - new.keys()):
        yield Reason(DISRUPTIVE, "access", f"{caller} loses the proxies' metrics wherever the default policy denies it")
    for caller in sorted(new.keys() - old.keys()):
        yield Reason(DISRUPTIVE if new[caller].network else SAFE, "access", f"{caller} may read every proxy's metrics")


def _new_machines(ports: Iterable[PortAccess]) -> Iterator[Reason]:
    for each in ports:
        if each.port and (callers := "anyone" if each.open_to_all else ", ".join(g.caller for g in each.grants)):
            yield Reason(SAFE, "access", f"{each.target} port {each.port} is new, and open to {callers}")


def _compare(place: str, old: _Side, was: PortAccess, new: _Side, now: PortAccess, is_in_use: bool) -> Iterator[Reason]:
    """Closing a port that `is_in_use` to everyone is an outage."""
    lost, gained = _only_through(old, was, new, now), _only_through(new, now, old, was)
    if lost and is_in_use and not now.gate.authorizations:
        yield Reason(DANGEROUS, "access", f"{place}: access is lost by {', '.join(lost)}, and no caller is left")
    elif lost:
        unless = ", except those that its rules name" if now.grants and old.crowds(was.gate) else ""
        yield Reason(DISRUPTIVE, "access", f"{place}: access is lost by {', '.join(lost)}{unless}")
    if gained and now.open_to_all:
        how = "; audit denies nobody" if now.gate.default == "audit" else ""
        yield Reason(DANGEROUS, "access", f"{place}: opens to anyone{how}")
    elif gained and (now.gate.addresses_for(None) - was.gate.addresses_for(None)) & new.cluster:
        yield Reason(DANGEROUS, "access", f"{place}: opens to pods with no proxy, through {', '.join(gained)}")
    elif gained:
        yield Reason(SAFE, "access", f"{place}: access is gained by {', '.join(gained)}")
    elif not lost and was.gate.default != now.gate.default:
        yield Reason(SAFE, "access", f"{place}: {was.gate.default} becomes {now.gate.default}, with the same callers")
    limits = {grant.caller: grant.within for grant in was.grants}
    if bound := _some(each.caller for each in now.grants if each.within and limits.get(each.caller) == ()):
        yield Reason(DISRUPTIVE, "access", f"{place}: {bound} may now call only from clusterNetworks")
    if freed := _some(each.caller for each in now.grants if limits.get(each.caller) and not each.within):
        yield Reason(SAFE, "access", f"{place}: {freed} may now call from outside clusterNetworks too")


def _only_through(side: _Side, access: PortAccess, other_side: _Side, other: PortAccess) -> list[str]:
    also = other_side.crowds(other.gate)
    crowds = [name for name in side.crowds(access.gate) if name not in also]
    callers = ["everyone"] if access.open_to_all and not also else crowds
    on_both = {grant.caller for grant in other.grants}
    for grant in (each for each in access.grants if not other_side.admits(other.gate, each)):
        if grant.caller in on_both:
            # The same name, with another service account or other machines behind it.
            own = [each for each in grant.identities if not other_side.admits(other.gate, Grant("", (each,)))]
            callers.append(f"{grant.caller} (as {', '.join(own)})")
        elif grant.caller.endswith("/*"):
            declared = side.meshed_in.get(grant.caller[:-2], ())
            only = (
                each.name
                for each in declared
                if each.proxy and each.name != access.target
                if not other_side.admits(other.gate, Grant("", (each.proxy.identity,)))
            )
            callers.append(f"{grant.caller} ({_some(only, 'its undeclared pods')})")
        else:
            callers.append(grant.caller)
    return callers


def _callers_that_lose_their_identity(old: _Side, new: _Side) -> Iterator[Reason]:
    """Those that a rule still admits, but that would call with no identity."""
    admitting: dict[str, list[PortAccess]] = defaultdict(list)
    for access in (each for target in new.targets for each in new.rows(target) if each.port):
        patterns = {pattern for each in access.gate.authorizations for pattern in each.identities or ()}
        for pattern in patterns if access.target in old.targets and not access.open_to_all else ():
            admitting[pattern].append(access)
    for was in (each for endpoints in old.meshed_in.values() for each in endpoints):
        now = _afterwards(was, old, new)
        if not was.proxy or (now.proxy and now.proxy.skip_outbound == was.proxy.skip_outbound):
            continue
        closed = (
            f"{each.target} port {each.port}"
            for pattern in patterns_for(was.proxy.identity)
            for each in admitting.get(pattern, ())
            if each.port and each.target != was.name
            if reach(
                new.declared.policies, now, new.declared.endpoint(each.target), each.port, None, _sample(each)
            ).is_worse_than(
                reach(old.declared.policies, was, old.endpoint(each.target), each.port, None, _sample(each))
            )
        )
        if ports := _some(dict.fromkeys(islice(closed, 4 * _MOST_NAMED))):
            how = "skips its proxy" if now.proxy else "leaves the mesh"
            yield Reason(DANGEROUS, "access", f"{was.name} {how}, so access is lost to {ports}")


def _sample(access: PortAccess) -> Request:
    return next((request for request, route in access.gate.requests.items() if route == access.route), REST)


def _afterwards(caller: Endpoint, old: _Side, new: _Side) -> Endpoint:
    """A workload whose entry is removed goes on running, with no traits."""
    if caller.name in new.targets or caller.is_machine or not caller.proxy:
        return new.declared.endpoint(caller.name) if caller.name in new.targets else caller
    namespace = new.declared.settings.namespaces.get(caller.namespace)
    asks_itself = getattr(old.declared.directory.by_name[caller.name].member.declared, "meshed", False)
    bare = new.declared.undeclared(caller.namespace, caller.proxy.identity)
    return (
        bare if asks_itself or (namespace and namespace.inject in ("enabled", "ingress")) else replace(bare, proxy=None)
    )


def _some(names: Iterable[str], *last: str) -> str:
    """Stops early, so that the work does not grow with the square of the workloads."""
    first = list(islice(names, _MOST_NAMED + 1))
    return ", ".join([*first[:_MOST_NAMED], *(["others"] if first[_MOST_NAMED:] else last)])
