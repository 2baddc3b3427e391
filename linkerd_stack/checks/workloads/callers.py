"""Checks the callers that rules name, and warns where a default policy shuts machines out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product

from linkerd_stack.access.declared import DeclaredAccess, requests_of
from linkerd_stack.access.reach import identity_of, reach
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.workloads.servers import how_to_mesh
from linkerd_stack.findings import Finding, did_you_mean, error, warning
from linkerd_stack.render.objects import NAMESPACE_NAME_LABEL
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.names import POD, SKIP_OUTBOUND
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import Caller
from linkerd_stack.settings.selector import selects

_MOST_HINTS = 20
"""A hint compares a name with every other, which is too slow for a file in which all are wrong."""


def check(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    directory = Directory(settings, everyone)
    named = [found for each in everyone for found in named_callers(each.member)]
    unknown = dict.fromkeys(c for _, c in named if isinstance(c, str) and c not in directory.by_name and c[-1] != "*")
    hints = {caller: did_you_mean(caller, directory.by_name) for caller in islice(unknown, _MOST_HINTS)}
    for path, caller in named:
        if isinstance(caller, str) and caller in unknown:
            hint = hints.get(caller) or f" Declare it, or write {{serviceAccount: {caller}}}."
            yield error("unknown-caller", path, f"{caller} is not a declared workload or machine group.{hint}")
        elif isinstance(caller, str) and caller in directory.by_name and not directory.by_name[caller].meshed:
            fix = how_to_mesh(directory.by_name[caller].member)
            yield error("caller-not-meshed", path, f"{caller} is not meshed, so it has no identity to admit. {fix}")
        elif ".rate-limit." in path and not directory.service_account(caller):
            message = "Linkerd overrides a rate only for a service account; name a workload or {serviceAccount: ...}."
            message += " That covers linked clusters of this trust domain too." * bool(getattr(caller, "cluster", None))
            yield error("invalid-value", path, message)
    yield from _shared_identities(everyone, directory)
    yield from _machines_shut_out(everyone)
    named += [(f"metrics.scrapers[{index}]", each) for index, each in enumerate(settings.metrics.scrapers)]
    if named:
        declared = DeclaredAccess(settings, everyone)
        yield from _never_injected(declared, named)
        yield from _callers_that_skip_the_proxy(declared, everyone)


def named_callers(member: TraitTarget) -> Iterator[tuple[str, Caller]]:
    limit = member.traits.rate_limit
    lists = {
        "allow": [rule.from_ for rule in member.traits.allow or ()],
        "rate-limit.overrides": [override.from_ for override in limit.overrides] if limit else [],
    }
    for key, rules in lists.items():
        for index, callers in enumerate(rules):
            for position, caller in enumerate(callers):
                yield f"{member.path}.traits.{key}[{index}].from[{position}]", caller


def _shared_identities(everyone: Sequence[ResolvedWorkload], directory: Directory) -> Iterator[Finding]:
    holders: dict[str, list[TraitTarget]] = defaultdict(list)
    for each in everyone:
        for identity in directory.identities(each.member) if each.meshed else ():
            holders[identity].append(each.member)
    granted = {
        c for each in everyone for rule in each.member.traits.allow or () for c in rule.from_ if isinstance(c, str)
    }
    for sharers in (members for members in holders.values() if len(members) > 1):
        if member := next((member for member in sharers if str(member) in granted), None):
            others = listed([str(other) for other in sharers if other is not member])
            what, key = ("identity", "identity") if member.is_machines else ("service account", "serviceAccount")
            message = (
                f"{member} shares its {what} {member.service_account or ''} with {others}, so a grant to one is a "
                "grant to all. Give each its own."
            )
            yield warning("shared-identity", f"{member.path}.{key}", message.replace("  ", " "))


def _never_injected(declared: DeclaredAccess, named: list[tuple[str, Caller]]) -> Iterator[Finding]:
    tests = declared.config.injected_namespaces.get("matchExpressions") or ()
    by_name = {"matchExpressions": [each for each in tests if each["key"] == NAMESPACE_NAME_LABEL]}
    for path, caller in named:
        name = caller if isinstance(caller, str) else caller.local_account or ""
        namespace = name.partition("/")[0]
        # The control plane's pods come with their proxies.
        is_known = name in declared.directory.by_name or namespace in ("", declared.settings.control_plane.namespace)
        if not is_known and not selects(by_name, {NAMESPACE_NAME_LABEL: namespace}):
            message = (
                f"Linkerd never injects pods in {namespace}, so {name} has no identity and would get 403. Move it to "
                "another namespace, or allow its addresses with {networks: [...]}. If you wrote a proxy into its "
                "manifest, name it with {identity: ...}."
            )
            yield error("caller-not-meshed", path, message)


def _callers_that_skip_the_proxy(declared: DeclaredAccess, everyone: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    skipping: dict[str, list[str]] = defaultdict(list)
    """By name and by service account. Without a trait, a workload skips what the whole mesh does."""
    for each in (each for each in everyone if each.meshed and not each.member.is_machines):
        skipping[str(each.member)].append(str(each.member))
        if SKIP_OUTBOUND in each.at[POD]:
            skipping[f"account {each.member.namespace}/{each.member.service_account}"].append(str(each.member))
    for member in (each.member for each in everyone if each.meshed):
        for index, rule in enumerate(member.traits.allow or ()):
            target = declared.endpoint(str(member))
            for position, written in enumerate(rule.from_):
                names = skipping.get(written if isinstance(written, str) else f"account {written.local_account}", ())
                for caller, port in product(map(declared.endpoint, names), member.ports_of(rule)):
                    if identity_of(caller, target, port.port)[0]:
                        continue
                    request = requests_of(member, port, rule)[0]
                    if not (answer := reach(declared.policies, caller, target, port.port, request=request)).allowed:
                        message = (
                            f"{caller.name} cannot call {member}: {answer.why}. Take the port out of its skipped ports."
                        )
                        yield error(
                            "caller-skips-proxy", f"{member.path}.traits.allow[{index}].from[{position}]", message
                        )


def _machines_shut_out(everyone: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    machines = [str(each.member) for each in everyone if each.member.is_machines]
    targets: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in everyone if machines else ():
        if each.meshed and each.inbound_policy.endswith("-authenticated"):
            ports = each.member.ports
            if not ports or not all(map(each.member.rules_for, ports)):
                targets[each.inbound_policy_path, each.inbound_policy].append(str(each.member))
    for (path, policy), shut in targets.items():
        message = (
            f"`{policy}` admits only pods, so the machines of {listed(machines)} cannot call {listed(shut)}. "
            "If they need to, name them in an `allow` rule."
        )
        yield warning("machines-shut-out", path, message)
