"""Checks the trait `export` and callers in other clusters, as far as one stack's settings can tell."""

from collections.abc import Iterator, Sequence

from linkerd_stack.checks.workloads.callers import named_callers
from linkerd_stack.checks.workloads.servers import how_to_mesh
from linkerd_stack.findings import Finding, did_you_mean, error, warning
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory
from linkerd_stack.render.traits.exports import DIRECT, mirror_name
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Caller, OtherCaller

_LONGEST_NAME = 63


def check(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    links = [link.name for link in settings.multicluster.active_links]
    declared = {(each.member.namespace, name): each.member for each in everyone for name in each.member.services}
    for each in everyone:
        if each.member.exports and each.member.services and not each.member.is_machines:
            yield from _export(each, declared)
    directory = Directory(settings, everyone)
    for path, caller, member in remote_callers(settings, everyone):
        modes = directory.modes_of(member) if member else set()
        if caller.cluster == settings.multicluster.name:
            message = f"`{caller.cluster}` is this cluster. Name its callers with no `cluster`, as namespace/name."
            yield error("unknown-cluster", f"{path}.cluster", message)
        elif not links and any(link.name == caller.cluster for link in settings.multicluster.links):
            message = f"the link to `{caller.cluster}` is off. Set multicluster.enabled to true, or remove this caller."
            yield error("unknown-cluster", f"{path}.cluster", message)
        elif caller.cluster not in links:
            hint = did_you_mean(str(caller.cluster), links) or " Add it to multicluster.links, or remove this caller."
            yield error("unknown-cluster", f"{path}.cluster", f"no link is named `{caller.cluster}`.{hint}")
        elif member and not modes:
            message = f"{member} is not exported, so {caller.cluster} has no name to call it by. Add `export`."
            yield warning("not-exported", path, message)
        elif "gateway" in modes and (name := caller.workload or caller.service_account):
            message = (
                f"through the gateway every caller is the gateway, so this admits every meshed pod that reaches it, "
                f"not only {name}. Use `export: flat` to tell callers apart, or write {{cluster: {caller.cluster}}}."
            )
            yield warning("gateway-hides-callers", path, message)


def remote_callers(
    settings: MeshSettings, everyone: Sequence[ResolvedWorkload]
) -> Iterator[tuple[str, OtherCaller, TraitTarget | None]]:
    """Each with its setting, and the workload that it may call. A scraper has none."""
    named: list[tuple[str, Caller, TraitTarget | None]] = [
        *((path, caller, each.member) for each in everyone for path, caller in named_callers(each.member)),
        *((f"metrics.scrapers[{index}]", caller, None) for index, caller in enumerate(settings.metrics.scrapers)),
    ]
    return ((path, caller, member) for path, caller, member in named if not isinstance(caller, str) and caller.cluster)


def _export(each: ResolvedWorkload, declared: dict[tuple[str, str], TraitTarget]) -> Iterator[Finding]:
    member, own, path = each.member, each.settings.multicluster, f"{each.member.path}.traits.export"
    if not own.enabled:
        message = f"nothing would mirror {member}. Set multicluster.enabled to true, or remove `export`."
        yield error("cannot-export", path, message)
        return
    if "gateway" in member.exports and not own.gateway.enabled:
        message = (
            "the gateway is off. Set multicluster.gateway.enabled to true. If linked clusters can reach this one's "
            "pods, use `flat` instead, which keeps each caller's identity."
        )
        yield error("cannot-export", path, message)
    for mode in member.exports:
        for service in member.services if own.name or mode == "federated" else ():
            if len(name := mirror_name(service, mode, own.name)) > _LONGEST_NAME:
                message = (
                    f"other clusters would call it {name}, which has {len(name)} characters. A Service's name can "
                    f"have {_LONGEST_NAME}. Export a Service with a shorter name."
                )
                yield error("cannot-export", path, message)
            elif mode == "federated" and (holder := declared.get((member.namespace, name))):
                message = f"Linkerd would make the Service {name}, but {holder} has that name. Rename one of the two."
                yield error("cannot-export", path, message)
    if not each.meshed and not DIRECT.isdisjoint(member.exports):
        message = f"{member} is not meshed, so calls from other clusters have no mTLS and no rules. "
        yield warning("export-not-meshed", path, message + how_to_mesh(member))
