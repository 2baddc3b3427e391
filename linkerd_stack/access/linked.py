"""Callers in other clusters, and whom the settings let in from there.

An identity names no cluster, so a rule admits it from every trusted one. A call through the gateway arrives as the
gateway, which admits any meshed pod and forwards to any Service, exported or not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from linkerd_stack.access.addresses import EVERYWHERE, Addresses
from linkerd_stack.access.declared import DeclaredAccess, PortAccess
from linkerd_stack.access.gate import Gate, patterns_for
from linkerd_stack.access.reach import OTHER_PORTS, gate_of
from linkerd_stack.render.traits.exports import DIRECT, LABELS, mirror_name
from linkerd_stack.render.traits.matching import REST, Request
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings import MeshSettings

ANY_POD = "any meshed pod"
UNDECLARED = "undeclared Services"


@dataclass(frozen=True)
class Opening:
    """Callers in one other cluster that one port admits."""

    target: str
    port: int | None
    request: Request
    cluster: str | None
    """None stands for all that reach the gateway."""
    identity: str
    """As the port sees it. It may begin with `*`."""
    addresses: Addresses
    """From where it is admitted."""
    names: tuple[str, ...]
    """What those callers know the Services by. None has a name if it is not exported."""
    who: str = field(compare=False)
    is_named: bool = field(compare=False)
    """Whether a rule says that these very callers may come from there."""
    access: PortAccess = field(compare=False)


class LinkedAccess:
    """`others` has the settings of the linked clusters, where they are known."""

    def __init__(self, declared: DeclaredAccess, others: Mapping[str, MeshSettings] | None = None) -> None:
        self.declared, self._own = declared, declared.settings.multicluster
        self._pods = {name: Addresses.of(each.multicluster.pod_networks) for name, each in (others or {}).items()}
        self.clusters = [link.name for link in self._own.active_links]
        self._calling = [name for name in self.clusters if self._mirrors_us((others or {}).get(name))]
        self.exports = declared.directory.exports
        self.has_gateway = self._own.enabled and self._own.gateway.enabled
        self._own_pods = Addresses.of(self._own.pod_networks) or declared.config.cluster_networks

    @cached_property
    def openings(self) -> list[Opening]:
        found: list[Opening] = []
        for member in (each.member for each in self.declared.directory.by_name.values()):
            is_direct = not DIRECT.isdisjoint(self.declared.directory.modes_of(member))
            for access, request in self.rows(member) if member.services and (is_direct or self.has_gateway) else ():
                names = self._names(member, direct=True)
                for cluster in self._calling if is_direct else ():
                    found += (replace(each, names=names) for each in self.direct(access, request, cluster))
                found += self._through_the_gateway(access, request, self._names(member, direct=False))
            if self.has_gateway and member.ports:
                # It may have Services that the settings do not name.
                other = self.declared.access(str(member), None)
                if other.gate != self.default(member.namespace).gate:
                    found += self._through_the_gateway(other, REST, ())
        for access in self.defaults() if self.has_gateway else ():
            found += self._through_the_gateway(access, REST, ())
        return found

    def rows(self, member: TraitTarget) -> Iterator[tuple[PortAccess, Request]]:
        """Each port and route. Its Services lead to the declared ports; with none of those, one row stands for all."""
        for port, whole in self.declared.ports(str(member)).items():
            for request in whole.gate.requests if port or not member.ports else ():
                yield self.declared.access(str(member), port, request), request

    def defaults(self) -> Iterator[PortAccess]:
        """For the pods that the settings do not declare."""
        own = (name for name, each in self.declared.settings.namespaces.items() if each.default_inbound_policy)
        for namespace in (*own, ""):
            yield self.default(namespace)

    def default(self, namespace: str) -> PortAccess:
        gate = gate_of(self.declared.policies, self.declared.undeclared(namespace), OTHER_PORTS, through_the_mesh=True)
        return PortAccess(f"{namespace}/*" if namespace else UNDECLARED, None, gate)

    def gate(self, access: PortAccess, request: Request) -> Gate:
        """As a meshed caller finds it."""
        if access.target not in self.declared.directory.by_name:
            return access.gate
        target = self.declared.endpoint(access.target)
        return gate_of(self.declared.policies, target, access.port or OTHER_PORTS, request, through_the_mesh=True)

    def direct(self, access: PortAccess, request: Request, cluster: str) -> Iterator[Opening]:
        """Who gets in from a cluster that reaches the pods."""
        gate, suffix = self.gate(access, request), self.declared.directory.suffix_of(cluster)
        pods, everyone = self._pods.get(cluster) or EVERYWHERE, f"*.{suffix}"
        named = {identity for grant in access.grants if grant.cluster == cluster for identity in grant.identities}
        listed = {identity for each in gate.authorizations for identity in each.identities or ()}
        to_all = gate.addresses_for(everyone) & pods
        for identity in [everyone, *sorted(each for each in listed - {everyone} if each.endswith(f".{suffix}"))]:
            addresses = gate.addresses_for(identity) & pods
            if addresses and (identity == everyone or addresses != to_all):
                who = self._described(access, identity, suffix) + self._limit(addresses, pods)
                by_address = gate.default == "deny" and not gate.is_open and gate.addresses_for(None).covers(addresses)
                # In another trust domain, nobody else has that identity.
                is_theirs = identity != everyone and suffix != self.declared.config.identity_suffix
                is_named = by_address or is_theirs or not named.isdisjoint(patterns_for(identity))
                yield Opening(
                    access.target, access.port, request, cluster, identity, addresses, (), who, is_named, access
                )

    def _through_the_gateway(self, access: PortAccess, request: Request, names: tuple[str, ...]) -> Iterator[Opening]:
        identity = self.declared.directory.gateway
        if self.has_gateway and (addresses := self.gate(access, request).addresses_for(identity) & self._own_pods):
            who = ANY_POD + self._limit(addresses, self._own_pods, ", if the gateway's pod is in")
            yield Opening(access.target, access.port, request, None, identity, addresses, names, who, False, access)

    def _mirrors_us(self, other: MeshSettings | None) -> bool:
        links = other.multicluster.active_links if other else ()
        return all(link.mirror for link in links if link.name == self._own.name)

    def _names(self, member: TraitTarget, *, direct: bool) -> tuple[str, ...]:
        ways = product(sorted(DIRECT if direct else LABELS.keys() - DIRECT), member.services)
        exported = ((mode, name) for mode, name in ways if (member.namespace, name, mode) in self.exports)
        return tuple(mirror_name(name, mode, self._own.name) for mode, name in exported)

    def _described(self, access: PortAccess, identity: str, suffix: str) -> str:
        if identity == f"*.{suffix}":
            return ANY_POD
        grants = (each for each in access.grants if identity in each.identities)
        return min((each.caller.removesuffix(f" of {each.cluster}") for each in grants), key=len, default=identity)

    def _limit(self, admitted: Addresses, every: Addresses, words: str = " in") -> str:
        if admitted == every:
            return ""
        is_default = admitted == self.declared.config.cluster_networks & every
        return f"{words} {'clusterNetworks' if is_default else ' '.join(admitted.networks())}"


def trusted_clusters(settings: MeshSettings) -> set[str]:
    return {root.cluster for root in settings.trust.roots if root.cluster}
