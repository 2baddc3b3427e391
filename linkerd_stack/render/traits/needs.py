"""Who needs a proxy: without one, a protected port would be open, or a caller that a rule names would be denied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from linkerd_stack.render.parts.control_plane import vital_namespaces
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory
from linkerd_stack.render.traits.patches import PatchTarget, workload_target
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Caller


@dataclass(frozen=True)
class ProxyNeeds:
    workloads: dict[PatchTarget, dict[str, str]] = field(default_factory=dict)
    """Declared workloads. One that has rules comes with their selector, because they cover any pod that it matches."""
    accounts: set[str] = field(default_factory=set)
    """As namespace/name or namespace/*. Their pods need a proxy only if they ask for one."""

    @classmethod
    def of(cls, settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> Self:
        meshed = [each for each in everyone if each.meshed]
        named = set(_named_accounts(settings, everyone, {caller for each in meshed for caller in _callers(each)}))
        # The injector skips these namespaces, so that it can start again itself.
        skipped = set(vital_namespaces(settings))
        workloads = {}
        for each in (each for each in meshed if not each.member.is_machines and each.member.namespace not in skipped):
            member, has_rules = each.member, _has_rules(each)
            is_named = not named.isdisjoint((f"{member.namespace}/{member.service_account}", f"{member.namespace}/*"))
            if has_rules or is_named or _denies_some(each.inbound_policy):
                workloads[workload_target(member)] = dict(member.selector) if has_rules else {}
        closed = {
            f"{name}/*"
            for name, namespace in settings.namespaces.items()
            if _denies_some(namespace.default_inbound_policy or settings.default_inbound_policy)
        }
        return cls(workloads, {account for account in named | closed if account.partition("/")[0] not in skipped})

    def __bool__(self) -> bool:
        return bool(self.workloads or self.accounts)


def _denies_some(policy: str) -> bool:
    return policy not in ("all-unauthenticated", "audit")


def _has_rules(each: ResolvedWorkload) -> bool:
    """An audit rule denies nobody, so neither end needs a proxy for it."""
    return any(not rule.audit for port in each.member.ports for rule in each.member.rules_for(port))


def _callers(each: ResolvedWorkload) -> Iterator[Caller]:
    """Those in this cluster."""
    named = (caller for rule in each.member.traits.allow or () if not rule.audit for caller in rule.from_)
    return (caller for caller in named if isinstance(caller, str) or not caller.cluster)


def _named_accounts(
    settings: MeshSettings, everyone: Sequence[ResolvedWorkload], callers: set[Caller]
) -> Iterator[str]:
    directory = Directory(settings, everyone)
    suffix = f".serviceaccount.identity.{settings.control_plane.namespace}.{settings.identity_domain}"
    for identity in (name for caller in callers for grant in directory.grants(caller) for name in grant.identities):
        account, _, namespace = identity.removesuffix(suffix).rpartition(".")
        if identity.endswith(suffix) and account:
            yield f"{namespace}/{account}"
