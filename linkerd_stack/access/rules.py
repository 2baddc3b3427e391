"""Whether each `allow` rule does in the cluster what it says: it guards its port, and its callers get in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from linkerd_stack.access.change import AccessChange
from linkerd_stack.access.declared import requests_of
from linkerd_stack.access.endpoints import Endpoint
from linkerd_stack.access.pods import PodGroup
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import gate_of, why_open
from linkerd_stack.access.same_effect import Obeyed, difference
from linkerd_stack.render.objects import Reference
from linkerd_stack.render.traits.matching import Request, probe_match
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.policies import server_name
from linkerd_stack.settings.callers import Caller
from linkerd_stack.settings.workloads import WorkloadPort

IDLE, LOCKED_OUT, NO_PROXY_YET = "rule-protects-nothing", "caller-locked-out", "caller-has-no-proxy"
PROBE_OPENS_PATH = "probe-opens-path"


@dataclass(frozen=True)
class RuleProblem:
    code: str
    path: str
    subject: str
    """Such as `shop/web -> shop/cart:8080`."""
    message: str
    is_new: bool
    """Whether the update causes it."""


class RuleReview:
    def __init__(self, change: AccessChange) -> None:
        self._change, self._cluster, self._declared = change, change.cluster, change.declared
        self._doubtful_in = cache(self._find_doubtful)

    def problems(self, *, only_touched: bool) -> Iterator[RuleProblem]:
        """`only_touched` passes over the rules that the update cannot affect, and reads nothing for them."""
        change = self._change
        changed = {each.namespace for each in change.update.templates} | set(change.update.namespaces)
        for member in (each.member for each in self._declared.directory.by_name.values()):
            for port in filter(member.rules_for, member.ports):
                callers = [caller for rule in member.rules_for(port) for caller in rule.from_]
                homes = {member.namespace, *(self._pods_named(caller)[0] for caller in callers)}
                servers = (
                    (self._server(side, member, port) for side in (change.before, change.after))
                    if change.changed_servers
                    else ()
                )
                is_touched = change.changes_the_mesh or any(each in change.changed_servers for each in servers)
                if not only_touched or is_touched or not changed.isdisjoint(homes):
                    targets = change.groups_of(member)
                    yield from self._idle(member, port, targets)
                    yield from self._probed_pages(member, port, targets) if only_touched else ()
                    for rule in member.rules_for(port):
                        for caller, request in product(rule.from_, requests_of(member, port, rule)):
                            yield from self._locked_out(member, port, targets, caller, request)

    def _server(self, policies: Policies, member: TraitTarget, port: WorkloadPort) -> Reference | None:
        return policies.server_named(member.namespace, server_name(member, port))

    def _idle(self, member: TraitTarget, port: WorkloadPort, targets: list[PodGroup]) -> Iterator[RuleProblem]:
        change = self._change
        for group in targets if self._server(change.after, member, port) else ():
            if why := self._why_idle(change.after, change.settled(group), member, port):
                was_idle = self._server(change.before, member, port) and self._why_idle(
                    change.before, group.next, member, port
                )
                message = f"the rules for port {port.port} of {member} would protect nothing: {why}."
                yield RuleProblem(IDLE, f"{member.path}.traits.allow", f"{member}:{port.port}", message, not was_idle)
                return

    def _probed_pages(self, member: TraitTarget, port: WorkloadPort, targets: list[PodGroup]) -> Iterator[RuleProblem]:
        def exposed(policies: Policies, target: Endpoint) -> set[str]:
            rest, pages = gate_of(policies, target, port.port), member.guarded_pages(port)
            return {
                each.path
                for each in target.probes
                if each.port == port.port and each.path.rstrip("/") in pages and rest.server
                if each.path != "/" or not rest.is_open
                if gate_of(policies, target, port.port, probe_match(each.path).sample()).is_open
            }

        change = self._change
        new = (exposed(change.after, change.settled(each)) - exposed(change.before, each.next) for each in targets)
        if paths := set[str]().union(*new):
            message = (
                f"Linkerd lets anyone GET a probe's path, and {member} is probed at {min(paths)} on port {port.port}. "
                "So its rules would not protect that page. Give the probe a path of its own, or set probeNetworks."
            )
            yield RuleProblem(PROBE_OPENS_PATH, f"{member.path}.traits.allow", f"{member}:{port.port}", message, True)

    def _why_idle(self, policies: Policies, target: Endpoint, member: TraitTarget, port: WorkloadPort) -> str | None:
        gate, declared = gate_of(policies, target, port.port), self._declared.ports(str(member))[port.port]
        if gate.bypass:
            return why_open(target, port.port, gate)
        if gate.server and (ours := self._server(policies, member, port)) and gate.server != ours:
            # An older Server that does the same is on its way out: deleting it first would deny callers.
            why = difference(Obeyed(gate.server, policies), Obeyed(ours, policies), target, port.port)
            older = f"the older {gate.server} selects that port too, and Linkerd obeys only the oldest. Delete it"
            return older if why or gate.protocol != policies.gate(ours).protocol else None
        if gate.is_open and not declared.open_to_all:
            openers = [str(each) for each in gate.authorizations if each.identities is None and not each.route]
            return f"{' and '.join(openers)} opens the port to anyone. Delete that"
        real = {*target.ports, *target.service_ports}
        if port.port in real or target.name != str(member):
            return None
        for own, dialled in target.service_ports.items():
            if port.port in dialled:
                fix = f"Write `port: {own}, servicePort: {port.port}`"
                return f"{port.port} is its Service's port, and the pods listen on {own}. {fix}"
        # A container may listen on a port that it does not declare. But then the ports that it declares are known too.
        if unknown := sorted(real - {each.port for each in member.ports}):
            return f"no container or Service has that port. The pods listen on {' and '.join(map(str, unknown))}"
        return None

    def _pods_named(self, caller: Caller) -> tuple[str, str]:
        """A namespace and a name in it, which may be `*`. Empty for a caller that is not pods of this mesh."""
        name = caller if isinstance(caller, str) else caller.local_account
        if name:
            namespace, _, name = name.partition("/")
            return namespace, name
        identity = getattr(caller, "identity", None)
        return (identity and self._change.update.config.service_account(identity)) or ("", "")

    def _locked_out(
        self, member: TraitTarget, port: WorkloadPort, targets: list[PodGroup], caller: Caller, request: Request
    ) -> Iterator[RuleProblem]:
        change, (namespace, name) = self._change, self._pods_named(caller)
        named = self._declared.directory.by_name.get(caller) if isinstance(caller, str) else None
        if not namespace or (named and named.member.is_machines) or not self._server(change.after, member, port):
            return
        if named:
            groups = suspects = change.groups_of(named.member)
        elif name == "*":
            groups, suspects = self._cluster.groups(namespace), self._doubtful_in(namespace)
        else:
            groups = suspects = self._cluster.groups(namespace, account=name)
        grants = self._declared.directory.grants(caller)
        identities = [identity for grant in grants for identity in grant.identities]
        # A wildcard or an account may cover pods that are not meant. It is wrong only if it admits none.
        must_all_pass = bool(named) or (len(suspects) == len(groups) and len(identities) == 1)
        for target in targets or [PodGroup(str(member), None, self._declared.endpoint(str(member)))]:
            outcomes = {each: list(change.outcomes(each, target, port.port, request)) for each in suspects}
            any_passes = not named and any(found[-1].after.allowed for found in outcomes.values())
            was_named = any(
                each.identities and each.accepts(identities[0])
                for each in gate_of(change.before, target.next, port.port, request).authorizations
            )
            for group, found in outcomes.items():
                subject = f"{group.name} -> {member}:{port.port}"
                path, start = f"{member.path}.traits.allow", f"{group.name} may call port {port.port} of {member}"
                if not found[-1].after.allowed and must_all_pass and not any_passes:
                    message = f"{start}, but would be denied: {found[-1].after.why}. {self._fix(group, caller)}"
                    is_new = found[-1].is_loss if was_named else True
                    yield RuleProblem(LOCKED_OUT, path, subject, message, is_new)
                elif found[-1].after.allowed and (denied := [each for each in found if not each.after.allowed]):
                    message = f"{start}, but would be denied until it restarts: {denied[0].after.why}. {_IN_ORDER}"
                    yield RuleProblem(NO_PROXY_YET, path, subject, message, any(each.is_loss for each in denied))

    def _find_doubtful(self, namespace: str) -> list[PodGroup]:
        """The groups that may call with no identity, now or after a restart."""

        def is_plain(each: Endpoint) -> bool:
            proxy, usual = each.proxy, self._cluster.config.skip_outbound
            return bool(proxy and proxy.skip_outbound == usual and not proxy.shares_user)

        groups = self._cluster.groups(namespace)
        return [each for each in groups if not all(is_plain(after) for _, after in self._change.versions(each))]

    def _fix(self, group: PodGroup, caller: Caller) -> str:
        settled, named = self._change.settled(group), self._declared.directory.service_account(caller)
        if named and named != f"{settled.namespace}/{settled.service_account}":
            return f"Its pods run as `{settled.service_account}`: set its `serviceAccount` to that."
        return "Correct that, or allow its addresses with {networks: [...]}."


_IN_ORDER = "First run `pulumi up` with `audit: true` on the rules, then `linkerd-stack restart`, then remove `audit`."
