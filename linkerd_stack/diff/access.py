"""Callers that gain or lose access. A rule that is reworded, or that another already covers, changes nothing."""

from collections.abc import Iterable, Iterator
from ipaddress import collapse_addresses, ip_network
from typing import Any

from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.render.traits.access import ADMITTED, PortAccess, effective_access
from linkerd_stack.render.traits.callers import Grant
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Network

SETTINGS = ("default_inbound_policy",)

_EVERYWHERE = ("0.0.0.0/0", "::/0")
_KINDS = {
    ("cluster", "meshed pod"): "meshed pods",
    ("cluster", "other"): "unmeshed pods and machines",
    ("outside", "meshed pod"): "meshed callers from outside the cluster",
    ("outside", "other"): "anyone outside the cluster",
}

Ports = dict[int | None, PortAccess]


class _Gate:
    """One port's access, as something to ask about any caller."""

    def __init__(self, access: PortAccess, settings: MeshSettings) -> None:
        self.access = access
        self.kinds = set(ADMITTED[access.others])
        self._identities = set(access.identities)
        self._cluster = settings.cluster_networks
        self._networks = [part for grant in access.grants if grant.network for part in _parts(grant.network)]
        if "*" in self._identities:
            self.kinds |= ADMITTED["all-authenticated"]
        if self._networks and self._covers(map(ip_network, _EVERYWHERE[: 1 + settings.ipv6])):
            self.kinds = set(_KINDS)
        elif self._networks and self._covers(map(ip_network, self._cluster)):
            self.kinds |= ADMITTED["cluster-unauthenticated"]

    def admits(self, grant: Grant) -> bool:
        if len(self.kinds) == len(_KINDS):
            return True
        if grant.network:
            return self._covers(_parts(grant.network), self._cluster if ("cluster", "other") in self.kinds else ())
        return all(map(self._admits_identity, grant.identities))

    def _admits_identity(self, identity: str) -> bool:
        if identity.startswith("spiffe://"):
            return identity in self._identities or ("cluster", "other") in self.kinds
        labels = identity.split(".")
        wildcards = {".".join(["*", *labels[start:]]) for start in range(1, len(labels))}
        return ("cluster", "meshed pod") in self.kinds or not self._identities.isdisjoint({identity, *wildcards})

    def _covers(self, wanted: Iterable[Any], also: Iterable[str] = ()) -> bool:
        have: list[Any] = [*self._networks, *map(ip_network, also)]
        merged = {
            version: list(collapse_addresses(each for each in have if each.version == version)) for version in (4, 6)
        }
        return all(any(network.subnet_of(big) for big in merged[network.version]) for network in wanted)


def _parts(network: Network) -> list[Any]:
    """The network without its exceptions."""
    parts: list[Any] = [ip_network(network.cidr)]
    for hole in map(ip_network, network.except_):
        outside = [part for part in parts if not part.overlaps(hole)]
        parts = outside + [rest for part in parts if part.supernet_of(hole) for rest in part.address_exclude(hole)]
    return parts


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    for namespace in (None, *sorted(before.namespaces.keys() | after.namespaces.keys())):
        was, now = _default(before, namespace), _default(after, namespace)
        if was != now and (namespace is None or _own_default(before, namespace) != _own_default(after, namespace)):
            # A namespace's default is stamped on each pod as it starts. The mesh's applies to running pods too.
            where = f"new pods in {namespace}" if namespace else "every meshed pod with no default of its own"
            yield from _compare(f"{where}, on ports with no rule", _gate(was, before), _gate(now, after))
    old, new = _by_target(before), _by_target(after)
    machines = {f"{group.namespace}/{group.name}" for side in (before, after) for group in side.external_workloads}
    for target in sorted(old.keys() | new.keys()):
        if target in machines and (target not in old or target not in new):
            yield from _new_machines(new.get(target, {}))
        elif old.get(target) != new.get(target):
            yield from _target(target, old.get(target, {}), new.get(target, {}), before, after)


def _own_default(settings: MeshSettings, namespace: str | None) -> str | None:
    return settings.namespaces[namespace].default_inbound_policy if namespace in settings.namespaces else None


def _default(settings: MeshSettings, namespace: str | None) -> str:
    return _own_default(settings, namespace) or settings.default_inbound_policy


def _gate(policy: str, settings: MeshSettings) -> _Gate:
    return _Gate(PortAccess("", None, policy), settings)


def _by_target(settings: MeshSettings) -> dict[str, Ports]:
    targets: dict[str, Ports] = {}
    for access in effective_access(settings):
        targets.setdefault(access.target, {})[access.port] = access
    return targets


def _new_machines(ports: Ports) -> Iterator[Reason]:
    for port, access in ports.items():
        if port and (callers := "anyone" if access.open_to_all else ", ".join(grant.caller for grant in access.grants)):
            yield Reason(SAFE, "access", f"{access.target} port {port} is new, and open to {callers}")


def _target(target: str, old: Ports, new: Ports, before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    def gate(ports: Ports, port: int | None, settings: MeshSettings) -> _Gate:
        # A workload that is not declared may run all the same, under its namespace's default.
        access = ports.get(port) or ports.get(None)
        return _Gate(access, settings) if access else _gate(_default(settings, target.partition("/")[0]), settings)

    for port in sorted(old.keys() | new.keys(), key=lambda port: port or 1 << 16):
        was, now = gate(old, port, before), gate(new, port, after)
        # Nothing says whether such a workload has a proxy, so declaring or dropping it shows nothing.
        if (old and new) or "not meshed" not in (was.access.reason, now.access.reason):
            yield from _compare(f"{target} port {port}" if port else f"{target}, on undeclared ports", was, now)


def _compare(place: str, was: _Gate, now: _Gate) -> Iterator[Reason]:
    lost, gained = _only_through(was, now), _only_through(now, was)
    if lost:
        unless = ", but for those that its rules name" if was.kinds - now.kinds and now.access.grants else ""
        yield Reason(DISRUPTIVE, "access", f"{place}: access is lost by {', '.join(lost)}{unless}")
    if gained and len(now.kinds) == len(_KINDS):
        how = "; audit only logs what it would deny" if now.access.others == "audit" else ""
        yield Reason(DANGEROUS, "access", f"{place}: opens to anyone{how}")
    elif gained:
        yield Reason(SAFE, "access", f"{place}: access is gained by {', '.join(gained)}")
    elif not lost and was.access.others != now.access.others:
        yield Reason(SAFE, "access", f"{place}: {was.access.others} becomes {now.access.others}, with the same callers")


def _only_through(one: _Gate, other: _Gate) -> list[str]:
    kinds = one.kinds - other.kinds
    broad = ["everyone"] if len(kinds) == len(_KINDS) else [name for kind, name in _KINDS.items() if kind in kinds]
    on_both = {grant.caller for grant in other.access.grants}
    return broad + [
        # The same name, with another service account or other machines behind it.
        f"{grant.caller} (as {', '.join(i for i in grant.identities if not other.admits(Grant('', (i,))))})"
        if grant.caller in on_both
        else grant.caller
        for grant in one.access.grants
        if not other.admits(grant)
    ]
