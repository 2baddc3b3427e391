"""Rules from the calls that the proxies have counted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import Proxy
from linkerd_stack.access.gate import ANY_MESHED_POD, Gate, patterns_for
from linkerd_stack.access.losses import is_only_probes
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import gate_of
from linkerd_stack.access.traffic import Flow, PodTraffic, Unreadable, combined, total, volume
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.discover.applications import Application, Applications
from linkerd_stack.discover.callers import CallerNames
from linkerd_stack.discover.describe import port_reference
from linkerd_stack.discover.drafts import Callers, CannotAdd, Draft
from linkerd_stack.discover.hand_written import is_the_stacks
from linkerd_stack.findings import Finding, warning
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.matching import HEALTH_CHECK
from linkerd_stack.render.traits.names import PROXY_VERSION
from linkerd_stack.render.traits.routing import declared_name
from linkerd_stack.render.values import value_at

Traffic = Mapping[str, PodTraffic | Unreadable]
"""By the namespace/name of each pod that has a proxy."""


class Observed:
    def __init__(self, everyone: Applications, traffic: Traffic, policies: Policies, declared: DeclaredAccess) -> None:
        self._everyone, self._traffic, self._policies, self._declared = everyone, traffic, policies, declared
        self._names = CallerNames(declared, policies.config)
        self._last_runs = {
            app.name: datetime.fromisoformat(value_at(app.manifest, "status.lastScheduleTime") or "0001-01-01T00:00Z")
            for app in everyone.all
            if app.reference.kind == "CronJob" and app.namespace.name != declared.settings.control_plane.namespace
        }
        self._shortest = timedelta.max
        self._added = set[str]()
        self.with_unmeshed_callers = set[str]()
        """Namespaces."""

    def add_rules(self, app: Application, draft: Draft) -> Iterator[Finding]:
        places = [f"{app.namespace.name}/{pod['name']}" for pod in app.pods if _has_proxy(pod)]
        if not draft.entry.get("ports") or not (places or app.endpoint.proxy):
            return
        answers = [self._traffic.get(place) or Unreadable(f"{place} was replaced meanwhile") for place in places]
        why_not = next((each.why for each in answers if isinstance(each, Unreadable)), None)
        if len(places) < len(app.pods):
            why_not = "some of its pods have no proxy to count callers. Run `linkerd-stack restart`"
        if why_not:
            yield warning("traffic-unreadable", "", f"{app.name} gets no new rules: {why_not}.")
            return
        seen = combined(each for each in answers if isinstance(each, PodTraffic))
        self._shortest = min(self._shortest, seen.window) if places else self._shortest
        for number in sorted({*(int(each["port"]) for each in draft.entry["ports"]), *(f.port for f in seen.flows)}):
            try:
                yield from self._port(app, draft, number, seen)
            except CannotAdd as why:
                yield warning("no-rule", "", f"port {number} of {app.name} gets no rule: {why}.")

    def idle_jobs(self) -> Iterator[Finding]:
        """Ask after all rules are added."""
        for name in self._idle(self._shortest) if self._shortest < timedelta.max else ():
            message = f"the CronJob {name} has not run in the time that the counts cover, so a rule may lack it."
            yield warning("job-not-seen", "", f"{message} Run it once, and then `discover` again.")

    def shared_identities(self) -> Iterator[Finding]:
        """Ask after all rules are added."""
        for sharers in sorted(each for each in map(self._names.holders, self._added) if len(each) > 1):
            message = f"{listed(sharers)} share a service account, so each may call all that the others may."
            yield warning("shared-identity", "", f"{message} For least privilege, give each its own account.")

    def _idle(self, window: timedelta) -> list[str]:
        return [name for name, last in self._last_runs.items() if datetime.now(UTC) - last > window]

    def _port(self, app: Application, draft: Draft, number: int, seen: PodTraffic) -> Iterator[Finding]:
        gate, flows = self._gate(app, number), [each for each in seen.flows if each.port == number]
        if gate.bypass or (gate.server and not is_the_stacks(self._policies.servers[gate.server])):
            return
        said = ""
        pods, policies = len(app.pods), self._policies
        calls = (each for each in flows if not is_only_probes(policies, app.endpoint, pods, each, seen.window))
        if unmeshed := [each for each in calls if not each.identity]:
            said = f"callers with no proxy: {volume(total(unmeshed), seen.window)}"
            if any((each.port, each.path) == (number, HEALTH_CHECK) for each in app.endpoint.probes):
                said += ", with its gRPC probes"
        if rules := draft.rules_on(number):
            yield from self._extend(app, draft, number, rules, flows, seen.window)
            callers = (caller for each in rules.values() for caller in each.get("from") or ())
            has_networks = any(isinstance(each, dict) and "networks" in each for each in callers)
            said = said if any(each.get("audit") for each in rules.values()) and not has_networks else ""
        elif gate.authorizations and not gate.routes:
            self._begin(app, draft, number, gate, seen, said)
        if said:
            self.with_unmeshed_callers.add(app.namespace.name)
            yield warning("unmeshed-callers", "", f"port {number} of {app.name} has had {said}.")

    def _gate(self, app: Application, number: int) -> Gate:
        """As its newest pod has it."""
        endpoint = app.endpoint
        if pod := max(app.pods, key=lambda each: each.get("creationTimestamp", ""), default=None):
            identity = self._policies.config.identity(app.namespace.name, endpoint.service_account)
            proxy = Proxy.of(identity, pod["annotations"], self._policies.config)
            endpoint = replace(endpoint, proxy=proxy, labels=pod.get("labels", {}))
        return gate_of(self._policies, endpoint, number)

    def _begin(self, app: Application, draft: Draft, number: int, gate: Gate, seen: PodTraffic, unmeshed: str) -> None:
        if not (selector := draft.entry.get("selector")) or not app.is_selected_by(selector):
            raise CannotAdd("it has no `selector` that matches its pods")
        if rival := self._everyone.rival(app, selector, number):
            raise CannotAdd(f"no label tells its pods from those of {rival.reference}")
        for each in gate.authorizations:
            self._names.of_authorization(each)  # Raises before anything is added.
        port = draft.add_port({"port": number})
        if carried := seen.clashes(number, port.get("protocol")):
            if number in draft.written_ports:
                raise CannotAdd(f"it has carried {carried[0]}, which its `protocol` would break")
            del port["protocol"]
        flows = [each for each in seen.flows if each.port == number]
        admitted = [each for each in flows if gate.addresses_for(each.identity)]
        idle = [name for name in self._idle(seen.window) if name.startswith(f"{app.namespace.name}/") and app.pods]
        remarks = unmeshed, f"CronJobs that have not run in that time: {', '.join(idle)}" if idle else ""
        scope, comment = {"ports": [port_reference(port)]}, "; ".join(filter(None, remarks))
        if not flows:
            quiet = f"no {volume(Flow(number, None), seen.window)}" if app.pods else "no pod runs"
            draft.comments["traits", "allow", len(draft.rules), "from"] = quiet
        # `audit` admits everyone, which would open a port that is not open now.
        is_limited = not gate.is_open and gate.addresses_for(ANY_MESHED_POD) == self._policies.config.cluster_networks
        limit = {"clusterOnly": True} if is_limited else {}
        draft.add_rule(scope | limit, self._callers(admitted, seen.window), comment, audit=gate.is_open)
        if not gate.is_open:
            self._names.add_rules(draft, scope, gate.authorizations, "all that may call today; remove to enforce")

    def _extend(
        self,
        app: Application,
        draft: Draft,
        number: int,
        rules: Mapping[int, Object],
        flows: list[Flow],
        window: timedelta,
    ) -> Iterator[Finding]:
        """Only under `audit`. A caller that an enforced rule lacks was taken out on purpose."""
        member, port = self._declared.directory.by_name[app.name].member, draft.port(number)
        guarded = {name for rule in rules.values() for name in rule.get("routes") or ()}
        missing: dict[str | None, list[Flow]] = defaultdict(list)
        for flow in (each for each in flows if each.identity):
            route = name if (name := flow.route and declared_name(flow.route)) in guarded else None
            written = [
                (member.traits.allow or ())[index]
                for index, rule in rules.items()
                if index >= 0 and (route in (rule.get("routes") or ()) if route else not rule.get("routes"))
            ]
            named = (caller for rule in written for caller in rule.from_)
            grants = (grant for caller in named for grant in self._declared.directory.grants(caller, member))
            if {each for grant in grants for each in grant.identities}.isdisjoint(patterns_for(flow.identity)):
                missing[route].append(flow)
        assert port
        for route, lacking in missing.items():
            scope: Object = {"routes": [route]} if route else {"ports": [port_reference(port)]}
            if not all(each.get("audit") for each in rules.values()):
                for flow in lacking:
                    message = f"{flow.identity} has called port {number} of {app.name}, and no rule names it."
                    yield warning("caller-not-added", "", f"{message} Its rules are enforced, so it was not added.")
            elif alike := [index for index, rule in rules.items() if scope.items() <= rule.items()]:
                draft.add_callers(alike[0], self._callers(lacking, window))
            else:
                draft.add_rule(scope, self._callers(lacking, window), "", audit=True)

    def _callers(self, flows: list[Flow], window: timedelta) -> Callers:
        by_identity: dict[str, list[Flow]] = defaultdict(list)
        for each in flows:
            by_identity[each.identity or ""].append(each)
        self._added |= by_identity.keys()
        return [(self._names.of_identity(key), volume(total(own), window)) for key, own in by_identity.items() if key]


def _has_proxy(metadata: Object) -> bool:
    return PROXY_VERSION in metadata.get("annotations", {})
