"""Rules with the same effect as hand-written policies. A Server is taken over whole, or left alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.gate import Authorization, Gate
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.same_effect import Obeyed, difference
from linkerd_stack.cluster.live.survey import OWNER_LABEL
from linkerd_stack.discover.applications import Application, Applications
from linkerd_stack.discover.callers import CallerNames
from linkerd_stack.discover.describe import port_reference
from linkerd_stack.discover.drafts import CannotAdd, Draft
from linkerd_stack.discover.hand_written import HandWritten, Port, is_the_stacks
from linkerd_stack.discover.review import Reviewer
from linkerd_stack.discover.routes import named_routes
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.annotations import resolved_workloads
from linkerd_stack.render.traits.kinds import SERVER
from linkerd_stack.render.traits.matching import Match, probe_match
from linkerd_stack.render.traits.policies import policy_objects
from linkerd_stack.render.traits.ports import is_listed
from linkerd_stack.render.traits.probes import probe_networks
from linkerd_stack.render.traits.routing import routed
from linkerd_stack.settings import MeshSettings

_NEWEST = "~"
"""Sorts after every creationTimestamp."""


@dataclass
class Takeover:
    ports: dict[Reference, list[Port]] = field(default_factory=dict)
    """Each Server that rules replace, with the ports that it selects."""
    left_alone: dict[Reference, str] = field(default_factory=dict)
    """With the reason."""
    unneeded: list[Reference] = field(default_factory=list)
    """The policies, routes and authentications that only those Servers use."""
    is_in_place: bool = False
    """Whether the stack's own policies are there already, and do the same."""


class Conversion:
    def __init__(self, old: HandWritten, everyone: Applications, reviewer: Reviewer) -> None:
        self._old, self._everyone, self._reviewer, self._config = old, everyone, reviewer, old.policies.config

    def take_over(self, drafts: dict[str, Draft], namespaces: Iterable[str]) -> Takeover:
        """Adds the rules to the drafts."""
        found, homes = Takeover(), set(namespaces)
        for server in sorted(each for each in self._old.theirs if each.kind == SERVER and each.namespace in homes):
            try:
                found.ports[server] = self._old.ports_of(server)
            except CannotAdd as why:
                found.left_alone[server] = str(why)
        names = CallerNames(DeclaredAccess(self._reviewer.settings(drafts)), self._config) if found.ports else None
        while found.ports and names:
            touched = {app.name for ports in found.ports.values() for app, _ in ports}
            trial = drafts | {name: drafts[name].copy() for name in touched & drafts.keys()}
            failed = dict(self._add_rules(found, trial, names)) or dict(self._problems(found, drafts, trial))
            if not failed:
                drafts |= trial
                break
            found.left_alone |= failed
            found.ports = {server: ports for server, ports in found.ports.items() if server not in failed}
        found.unneeded = self._old.unneeded(found.ports)
        found.left_alone |= dict(self._old.aimless(homes))
        if found.ports and self._old.is_live:
            rest = Policies(self._old.without([*found.ports, *found.unneeded]), self._config)
            found.is_in_place = not any(self._differences(found, rest))
        return found

    def _add_rules(
        self, found: Takeover, drafts: Mapping[str, Draft], names: CallerNames
    ) -> Iterator[tuple[Reference, str]]:
        for server, ports in found.ports.items():
            try:
                for app, number in ports:
                    # Rules that are there already are only compared.
                    if (draft := drafts.get(app.name)) and not draft.rules_on(number):
                        self._add_port(app, draft, number, self._old.policies.gate(server), names)
            except CannotAdd as why:
                yield server, str(why)

    def _add_port(self, app: Application, draft: Draft, number: int, gate: Gate, names: CallerNames) -> None:
        def on(route: Reference | None) -> list[Authorization]:
            return [each for each in gate.authorizations if each.route in (None, route) and each.source != "audit"]

        if rival := self._everyone.rival(app, draft.entry.get("selector") or {}, number):
            raise CannotAdd(f"no label tells the pods of {app.name} from those of {rival.reference}")
        port, is_audit = draft.add_port({"port": number}), gate.default == "audit"
        if number not in draft.written_ports:
            port.pop("protocol", None)
        opaque = f"{self._config.opaque_ports},{app.endpoint.proxy.opaque_ports if app.endpoint.proxy else ''}"
        if not port.get("protocol") and (gate.protocol != "unknown" or is_listed(number, opaque)):
            port["protocol"] = gate.protocol
        rest = next((route for route, matches in gate.routes if Match() in matches), None)
        admitted = on(rest) if rest or not gate.routes else []
        names.add_rules(draft, {"ports": [port_reference(port)]}, admitted, f"as {gate.server}", audit=is_audit)
        probes = (probe_match(each.path) for each in app.endpoint.probes if each.port == number)
        open_probes = [each for each in probes if gate.for_request(each.sample()).is_open]
        by_route: dict[Reference, list[str]] = defaultdict(list)
        for route, name, fields in named_routes(gate, open_probes, draft.entry.get("routes") or ()):
            draft.entry["routes"] = (draft.entry.get("routes") or {}) | {name: {"port": port_reference(port)} | fields}
            by_route[route].append(name)
        if by_route:
            draft.entry["traits"] = draft.entry.pop("traits")  # So that the routes stand above their rules.
        for route, own in by_route.items():
            names.add_rules(draft, {"routes": own}, on(route), f"as {route}", audit=is_audit)

    def _problems(
        self, found: Takeover, before: Mapping[str, Draft], drafts: Mapping[str, Draft]
    ) -> Iterator[tuple[Reference, str]]:
        if errors := self._reviewer.new_errors(before, drafts):
            for server, ports in found.ports.items():
                first = next((errors[app.name] for app, _ in ports if app.name in errors), None)
                if first or not any(app.name in errors for own in found.ports.values() for app, _ in own):
                    yield server, f"`check` would refuse its rules: {(first or next(iter(errors.values())))}"
            return
        settings = self._reviewer.settings(drafts)
        rendered, declared = self._rendered(settings, found), DeclaredAccess(settings)
        for server, ports in found.ports.items():
            protocol = self._old.policies.gate(server).protocol
            for app, number in ports:
                each = declared.directory.by_name.get(app.name)
                port = each.member.port(str(number)) if each else None
                if not each or not port or not each.member.rules_for(port):
                    yield server, f"{app.name} is left out, or is declared in another file"
                elif each.protocol(port) != protocol:
                    yield server, f"its protocol is {protocol}. Give port {number} of {app.name} that `protocol` too"
                elif (twin := replace(server, name=f"{app.reference.name}-{number}")) in self._old.theirs:
                    yield server, f"the stack needs the name of {twin} for its own Server. Give that another name"
        # Once without the old Servers, and once without their policies too.
        for gone in ([*found.ports], [*found.ports, *self._old.unneeded(found.ports)]):
            kept = (each for each in self._old.without(gone) if not is_the_stacks(each))
            yield from self._differences(found, Policies([*kept, *rendered], self._config))

    def _rendered(self, settings: MeshSettings, found: Takeover) -> list[Object]:
        probes = {
            (app.namespace.name, f"{app.reference.name}-{number}"): {
                each.path for each in app.endpoint.probes if each.port == number
            }
            for ports in found.ports.values()
            for app, number in ports
        }
        objects = routed(policy_objects(settings, resolved_workloads(settings)), probes, probe_networks(settings))
        marks = {"creationTimestamp": _NEWEST, "labels": {OWNER_LABEL: ""}}
        return [each | {"metadata": each["metadata"] | marks} for each in objects]

    def _differences(self, found: Takeover, after: Policies) -> Iterator[tuple[Reference, str]]:
        for server, ports in found.ports.items():
            for endpoint, number in ((each, number) for app, number in ports for each in self._old.endpoints(app)):
                successor = after.server_for(endpoint, number)
                if not successor or not is_the_stacks(after.servers[successor]):
                    yield server, f"{successor or 'no Server'} would take its place on port {number} of {endpoint.name}"
                elif why := difference(Obeyed(server, self._old.policies), Obeyed(successor, after), endpoint, number):
                    yield server, why
