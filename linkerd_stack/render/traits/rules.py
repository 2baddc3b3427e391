"""What the `allow` rules of one port or route come to, from which its policy objects are made."""

from dataclasses import replace
from typing import NamedTuple

from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.callers import Directory, Grant
from linkerd_stack.settings.traits import AllowRule
from linkerd_stack.settings.workloads import WorkloadPort


class PortRules(NamedTuple):
    grants: tuple[Grant, ...]
    others: str
    """The policy for callers with no grant, in the words of `defaultInboundPolicy`."""


def rules_of(each: ResolvedWorkload, port: WorkloadPort, directory: Directory, route: str | None = None) -> PortRules:
    """With no `route`, for the rest of the port. A port with no rule keeps its default, which its Server repeats."""
    if rules := each.member.rules_for(port):
        own = [rule for rule in rules if (route in (rule.routes or ()) if route else not rule.routes)]
        # Of two rules for one caller, the wider one counts.
        own.sort(key=lambda rule: not rule.cluster_only)
        grants = {grant.caller: grant for rule in own for grant in _grants(rule, each, directory)}
        others = "audit" if all(rule.audit for rule in rules) else "deny"
        return PortRules(tuple(map(grants.__getitem__, sorted(grants))), others)
    default = each.inbound_policy
    return PortRules(
        (), default.replace("unauthenticated", "authenticated") if each.requires_identity(port.port) else default
    )


def _grants(rule: AllowRule, each: ResolvedWorkload, directory: Directory) -> list[Grant]:
    grants = [grant for caller in rule.from_ for grant in directory.grants(caller, each.member)]
    if not rule.cluster_only:
        return grants
    return [replace(grant, within=tuple(sorted(set(each.settings.cluster_networks)))) for grant in grants]
