"""The policies that a team wrote by hand: which ports each Server selects, and what else belongs to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from linkerd_stack.access.endpoints import Endpoint, MeshConfig, Proxy
from linkerd_stack.access.policies import Policies, is_for_machines, selector_of
from linkerd_stack.cluster.live.pods import MESHED
from linkerd_stack.cluster.live.survey import OWNER_LABEL
from linkerd_stack.discover.applications import Application, Applications
from linkerd_stack.discover.drafts import CannotAdd
from linkerd_stack.discover.routes import refuse_what_would_be_lost
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.kinds import AUTHORIZATION, RATE_LIMIT, SERVER
from linkerd_stack.render.traits.names import INJECT
from linkerd_stack.render.traits.ports import is_listed
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.selector import selects

Port = tuple[Application, int]


def is_the_stacks(manifest: Object) -> bool:
    return OWNER_LABEL in manifest["metadata"].get("labels", {})


class HandWritten:
    def __init__(self, everyone: Applications, config: MeshConfig, settings: MeshSettings, *, is_live: bool) -> None:
        self._everyone, self._config, self._settings, self.is_live = everyone, config, settings, is_live
        self._objects = {Reference.to(each): each for each in everyone.policies}
        self.theirs = {name: each for name, each in self._objects.items() if not is_the_stacks(each)}
        self.endpoints = cache(self._find_endpoints)
        self.policies = Policies(self._objects.values(), config)
        self._aimed_at: dict[tuple[str, str, str], list[Reference]] = defaultdict(list)
        for name, each in self.theirs.items():
            if target := each["spec"].get("targetRef"):
                self._aimed_at[name.namespace, target["kind"].lower(), target["name"]].append(name)

    def ports_of(self, server: Reference) -> list[Port]:
        """Raises CannotAdd if no rules could take its place."""
        manifest, ports = self.theirs[server], list[Port]()
        written = manifest["spec"]["port"]
        if is_for_machines(manifest):
            raise CannotAdd("it selects machines")
        if written == "linkerd-admin" or written in vars(self._settings.proxy.ports).values():
            raise CannotAdd("its port is the proxy's own. `metrics.scrapers` says who may read that")
        for app in self._near(server):
            if not (chosen := [each for each in self.endpoints(app) if selects(selector_of(manifest), each.labels)]):
                continue
            numbers = [port for port, name in app.endpoint.ports.items() if name == written]
            numbers = [written] if isinstance(written, int) else numbers
            if not app.types and (numbers or not app.template["spec"].get("containers")):
                raise CannotAdd(f"it also selects {app.reference}, which cannot be declared")
            for number in numbers:
                if not chosen[0].proxy or is_listed(number, chosen[0].proxy.skip_inbound):
                    raise CannotAdd(f"it selects port {number} of {app.name}, which no proxy guards")
                if (older := self.policies.server_for(chosen[0], number)) != server:
                    raise CannotAdd(f"Linkerd obeys the older {older} for port {number} of {app.name}")
                ports.append((app, number))
        if not ports:
            raise CannotAdd("it selects no port of the workloads that were found")
        self._refuse_what_would_be_lost(server)
        return ports

    def without(self, gone: Iterable[Reference]) -> list[Object]:
        names = set(gone)
        return [each for name, each in self._objects.items() if name not in names]

    def unneeded(self, servers: Mapping[Reference, list[Port]]) -> list[Reference]:
        """The policies, routes and authentications that only these Servers use."""

        def used_by(some: Iterable[Reference]) -> set[Reference]:
            gates = [self.policies.gate(each) for each in some]
            sources = {each.source for gate in gates for each in gate.authorizations}
            return self.theirs.keys() & {*sources, *(route for gate in gates for route, _ in gate.routes)}

        def authentications(policies: Iterable[Reference]) -> set[tuple[str, str, str]]:
            return {
                (ref["kind"].lower(), ref.get("namespace") or name.namespace, ref["name"])
                for name in policies
                for ref in self._objects[name]["spec"].get("requiredAuthenticationRefs") or ()
            }

        replacing = {(app.namespace.name, f"{app.reference.name}-{n}") for own in servers.values() for app, n in own}
        staying = self.policies.servers.keys() - {*servers, *(self.policies.server_named(*each) for each in replacing)}
        unneeded = {
            name
            for name in used_by(servers) - used_by(staying)
            if all(each.get("kind") == SERVER for each in self._objects[name]["spec"].get("parentRefs", ()))
        }
        free = authentications(unneeded) - authentications(self._objects.keys() - unneeded)
        return sorted([*unneeded, *(n for n in self.theirs if (n.kind.lower(), n.namespace, n.name) in free)])

    def aimless(self, namespaces: set[str]) -> Iterator[tuple[Reference, str]]:
        used = {each.source for server in self.policies.servers for each in self.policies.gate(server).authorizations}
        for name in self.theirs:
            if (
                name.kind in (AUTHORIZATION, "ServerAuthorization")
                and name.namespace in namespaces
                and name not in used
            ):
                yield name, "its target or its authentication was not found"

    def _near(self, server: Reference) -> Iterable[Application]:
        """Those that have its rarest label."""
        labels = (selector_of(self.theirs[server]).get("matchLabels") or {}).items()
        return min((self._by_label[(server.namespace, *label)] for label in ((), *labels)), key=len)

    @cached_property
    def _by_label(self) -> dict[tuple[str, ...], list[Application]]:
        found: dict[tuple[str, ...], list[Application]] = defaultdict(list)
        for app in self._everyone.all:
            for label in {(), *(label for each in self.endpoints(app) for label in each.labels.items())}:
                found[(app.namespace.name, *label)].append(app)
        return found

    def _find_endpoints(self, app: Application) -> list[Endpoint]:
        """Its next pod, and one for each other set of labels that its pods have."""
        endpoint, home = app.endpoint, app.namespace.name
        # Many teams pipe their manifests through `linkerd inject`.
        if not endpoint.proxy and not self.is_live and app.annotations.get(INJECT) != "disabled":
            identity = self._config.identity(home, endpoint.service_account)
            endpoint = replace(endpoint, proxy=Proxy.of(identity, app.annotations, self._config))
        injected = {
            MESHED: self._settings.control_plane.namespace,
            "linkerd.io/workload-ns": home,
            f"linkerd.io/proxy-{app.reference.kind.lower()}": app.reference.name,
        }
        label_sets = [{**endpoint.labels, **injected}, *(each.get("labels", {}) for each in app.pods)]
        return [replace(endpoint, labels=dict(each)) for each in dict.fromkeys(tuple(s.items()) for s in label_sets)]

    def _refuse_what_would_be_lost(self, server: Reference) -> None:
        gate, home = self.policies.gate(server), server.namespace
        targets = [server, Reference("v1", "Namespace", "", home), *(route for route, _ in gate.routes)]
        for policy in (name for each in targets for name in self._aimed_at[home, each.kind.lower(), each.name]):
            if policy.kind == RATE_LIMIT:
                raise CannotAdd(f"{policy} needs it. Write that as the `rate-limit` trait, and delete it")
            if policy.kind == AUTHORIZATION and all(each.source != policy for each in gate.authorizations):
                raise CannotAdd(f"an authentication of {policy} was not found")
        for route, _ in gate.routes:
            refuse_what_would_be_lost(self._objects[route])
