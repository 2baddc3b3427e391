"""Turns the callers that rules name into identities and networks."""

from collections.abc import Iterable
from dataclasses import dataclass

from linkerd_stack.render.machine_groups import group_identities
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Caller, Network
from linkerd_stack.settings.machines import MachineGroup


@dataclass(frozen=True)
class Grant:
    caller: str
    """As a person would name it, such as shop/web."""
    identities: tuple[str, ...] = ()
    network: Network | None = None
    within: tuple[str, ...] = ()
    """Under `clusterOnly`, the cluster's networks. The identities count only from there."""


class Directory:
    """Looks up callers among the declared workloads and machine groups."""

    def __init__(self, settings: MeshSettings, everyone: Iterable[ResolvedWorkload]) -> None:
        self._settings = settings
        self._suffix = f"serviceaccount.identity.{settings.control_plane.namespace}.{settings.identity_domain}"
        self.by_name = {str(each.member): each for each in everyone}
        self._groups = [each.member for each in self.by_name.values() if each.member.is_machines]

    def identities(self, member: TraitTarget) -> tuple[str, ...]:
        if isinstance(member.declared, MachineGroup):
            return tuple(group_identities(self._settings, member.declared))
        return (f"{member.service_account}.{member.namespace}.{self._suffix}",)

    def service_account(self, caller: Caller) -> str | None:
        """As namespace/name, for a caller that is exactly one."""
        if not isinstance(caller, str):
            return caller.service_account
        member = self.by_name[caller].member if caller in self.by_name else None
        return f"{member.namespace}/{member.service_account}" if member and member.service_account else None

    def grants(self, caller: Caller) -> list[Grant]:
        """None for an unknown caller, which the checks report."""
        if isinstance(caller, str):
            namespace, name = caller.split("/")
            if name != "*":
                return [Grant(caller, self.identities(self.by_name[caller].member))] if caller in self.by_name else []
            # No wildcard matches a SPIFFE identity, so each group is named.
            machines = [
                name for group in self._groups if group.namespace == namespace for name in self.identities(group)
            ]
            return [Grant(caller, (f"*.{namespace}.{self._suffix}", *machines))]
        if caller.service_account:
            namespace, name = caller.service_account.split("/")
            return [Grant(f"service account {caller.service_account}", (f"{name}.{namespace}.{self._suffix}",))]
        if caller.identity:
            return [Grant(f"identity {caller.identity}", (caller.identity,))]
        return [Grant(f"network {network}", network=network) for network in caller.networks]
