"""Turns the callers that rules name into identities and networks."""

from collections.abc import Iterable
from dataclasses import dataclass

from linkerd_stack.render.machine_groups import group_identities
from linkerd_stack.render.parts.multicluster import GATEWAY
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.exports import DIRECT, LABELS
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Caller, Network, OtherCaller
from linkerd_stack.settings.machines import MachineGroup
from linkerd_stack.settings.traits import ExportMode


@dataclass(frozen=True)
class Grant:
    caller: str
    """As a person would name it, such as shop/web."""
    identities: tuple[str, ...] = ()
    network: Network | None = None
    within: tuple[str, ...] = ()
    """Under `clusterOnly`, the cluster's networks. The identities count only from there."""
    cluster: str | None = None
    """The linked cluster that the rule names. The identities themselves name no cluster."""


class Directory:
    """Looks up callers among the declared workloads and machine groups."""

    def __init__(self, settings: MeshSettings, everyone: Iterable[ResolvedWorkload]) -> None:
        self._settings = settings
        self._suffix = self.suffix_of(None)
        self.gateway = f"{GATEWAY}.{settings.multicluster.namespace}.{self._suffix}"
        self.by_name = {str(each.member): each for each in everyone}
        self._groups = [each.member for each in self.by_name.values() if each.member.is_machines]
        self.exports = {
            (member.namespace, service, mode)
            for member in (each.member for each in self.by_name.values())
            for mode in member.exports
            for service in member.services
        }
        """The namespace and name of each exported Service, with each of its modes."""

    def modes_of(self, member: TraitTarget) -> set[ExportMode]:
        """A Service may be exported by another workload that shares it."""
        return {mode for mode in LABELS for name in member.services if (member.namespace, name, mode) in self.exports}

    def suffix_of(self, cluster: str | None) -> str:
        """What the identities of a linked cluster end in, or with None, those of this one."""
        settings = self._settings
        domains = (link.trust_domain for link in settings.multicluster.links if link.name == cluster)
        domain = next(domains, None) or settings.identity_domain
        return f"serviceaccount.identity.{settings.control_plane.namespace}.{domain}"

    def remote_identity(self, caller: OtherCaller) -> str:
        """A workload has the service account of its namesake here, or else one of its own name."""
        name = caller.service_account or (
            caller.workload and (self.service_account(caller.workload) or caller.workload)
        )
        return ".".join([*(reversed(name.split("/")) if name else "*"), self.suffix_of(caller.cluster)])

    def identities(self, member: TraitTarget) -> tuple[str, ...]:
        if isinstance(member.declared, MachineGroup):
            return tuple(group_identities(self._settings, member.declared))
        return (f"{member.service_account}.{member.namespace}.{self._suffix}",)

    def service_account(self, caller: Caller) -> str | None:
        """As namespace/name, for a caller that is exactly one."""
        if not isinstance(caller, str):
            return caller.local_account
        member = self.by_name[caller].member if caller in self.by_name else None
        return f"{member.namespace}/{member.service_account}" if member and member.service_account else None

    def grants(self, caller: Caller, target: TraitTarget | None = None) -> list[Grant]:
        """None for an unknown caller, which the checks report. How `target` is exported decides who it sees."""
        if isinstance(caller, str):
            namespace, name = caller.split("/")
            if name != "*":
                return [Grant(caller, self.identities(self.by_name[caller].member))] if caller in self.by_name else []
            # No wildcard matches a SPIFFE identity, so each group is named.
            machines = [
                name for group in self._groups if group.namespace == namespace for name in self.identities(group)
            ]
            return [Grant(caller, (f"*.{namespace}.{self._suffix}", *machines))]
        if caller.cluster:
            return self._remote_grants(caller, self.modes_of(target) if target else set())
        if caller.service_account:
            namespace, name = caller.service_account.split("/")
            return [Grant(f"service account {caller.service_account}", (f"{name}.{namespace}.{self._suffix}",))]
        if caller.identity:
            return [Grant(f"identity {caller.identity}", (caller.identity,))]
        return [Grant(f"network {network}", network=network) for network in caller.networks]

    def _remote_grants(self, caller: OtherCaller, modes: set[ExportMode]) -> list[Grant]:
        who = caller.workload or (f"service account {caller.service_account}" if caller.service_account else "*")
        own = Grant(f"{who} of {caller.cluster}", (self.remote_identity(caller),), cluster=caller.cluster)
        if "gateway" not in modes:
            return [own]
        return [Grant("the gateway", (self.gateway,)), *([] if DIRECT.isdisjoint(modes) else [own])]
