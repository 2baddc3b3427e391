"""Reads Linkerd's policy objects as its policy controller does, whoever wrote them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from linkerd_stack.access.addresses import EVERYWHERE, Addresses
from linkerd_stack.access.endpoints import Endpoint, MeshConfig
from linkerd_stack.access.gate import ANY_MESHED_POD, Authorization, Gate, default_authorizations
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.kinds import AUTHORIZATION, GROUP, IDENTITIES, NETWORKS, SERVER
from linkerd_stack.render.traits.matching import REGEX, Match, matches_in
from linkerd_stack.render.traits.routing import plain_name
from linkerd_stack.settings.selector import selects

SERVER_AUTHORIZATION = "ServerAuthorization"
ROUTES = ("HTTPRoute", "GRPCRoute")
_NOT_CREATED_YET = "9999"
_ANCHORED = re.compile(r"\^\(\?:.*\)\$")


class Policies:
    def __init__(self, objects: Iterable[Object], config: MeshConfig) -> None:
        self.config = config
        self.servers: dict[Reference, Object] = {}
        self._authentications: dict[tuple[str, str, str], Object] = {}
        self._attached: dict[tuple[str, str, str], list[Object]] = defaultdict(list)
        """Policies and routes, by the namespace, kind and name of what they apply to."""
        self._gates: dict[Reference, Gate] = {}
        for each in objects:
            self._add(each)
        self._index = _ServerIndex(self.servers.values())
        self._by_plain_name = {(each.namespace, plain_name(each.name)): each for each in self.servers}

    def server_for(self, target: Endpoint, port: int) -> Reference | None:
        """Of several Servers that select one port, only the oldest counts."""
        server = min(self._index.selecting(target, port), key=_age, default=None)
        return Reference.to(server) if server else None

    def server_named(self, namespace: str, name: str) -> Reference | None:
        """By the name that one of the stack's Servers has without routes."""
        return self._by_plain_name.get((namespace, name))

    def served_ports(self, target: Endpoint) -> set[int]:
        """The numbers that its Servers give. A Server may also give the name of one of its ports."""
        return self._index.numbers(target)

    def gate(self, server: Reference) -> Gate:
        if server not in self._gates:
            self._gates[server] = self._gate(server, self.servers[server])
        return self._gates[server]

    def _add(self, manifest: Object) -> None:
        reference, spec = Reference.to(manifest), manifest.get("spec", {})
        kind, namespace = reference.kind, reference.namespace
        if kind == SERVER:
            self.servers[reference] = manifest
        elif kind in (IDENTITIES, NETWORKS):
            self._authentications[kind.lower(), namespace, reference.name] = spec
        elif kind == AUTHORIZATION:
            target = spec["targetRef"]
            self._attached[namespace, target["kind"].lower(), target["name"]].append(manifest)
        elif kind == SERVER_AUTHORIZATION:
            self._attached[namespace, "server", spec["server"].get("name", "")].append(manifest)
        elif kind in ROUTES:
            for parent in spec.get("parentRefs", ()):
                if (parent.get("group"), parent.get("kind")) == (GROUP, SERVER):
                    self._attached[namespace, "routes", parent["name"]].append(manifest)

    def _gate(self, server: Reference, manifest: Object) -> Gate:
        namespace, spec, labels = server.namespace, manifest["spec"], manifest["metadata"].get("labels", {})
        by_label = self._attached.get((namespace, "server", ""), ())
        policies = [
            *self._attached.get((namespace, "server", server.name), ()),
            *self._attached.get((namespace, "namespace", namespace), ()),
            *(each for each in by_label if selects(each["spec"]["server"].get("selector"), labels)),
        ]
        found = [self._authorization(each) for each in policies]
        protocol = spec.get("proxyProtocol") or "unknown"
        kind = None if protocol in ("opaque", "TLS") else ROUTES[protocol == "gRPC"]
        attached = sorted(self._attached.get((namespace, "routes", server.name), ()), key=_age)
        routes = tuple((Reference.to(each), _matches(each)) for each in attached if each["kind"] == kind)
        for route, _ in routes:
            on_route = self._attached.get((namespace, route.kind.lower(), route.name), ())
            found += [self._authorization(each, route) for each in on_route]
        default = spec.get("accessPolicy") or "deny"
        authorizations = (*filter(None, found), *default_authorizations(default, self.config.cluster_networks))
        return Gate(authorizations, default, protocol, server, routes)

    def _authorization(self, policy: Object, route: Reference | None = None) -> Authorization | None:
        """None for a policy that Linkerd ignores, such as one whose authentication is missing."""
        source, spec = Reference.to(policy), policy["spec"]
        if source.kind == SERVER_AUTHORIZATION:
            return self._server_authorization(source, spec["client"])
        identities, networks = None, EVERYWHERE
        for ref in spec.get("requiredAuthenticationRefs") or ():
            kind, namespace = ref["kind"].lower(), ref.get("namespace") or source.namespace
            if kind == "serviceaccount":
                identities = self._identities({"identityRefs": [ref]}, source.namespace)
            elif (authentication := self._authentications.get((kind, namespace, ref["name"]))) is None:
                return None
            elif kind == IDENTITIES.lower():
                identities = self._identities(authentication, namespace)
            else:
                networks = addresses_of(authentication["networks"])
        return Authorization(source, identities, networks, route)

    def _server_authorization(self, source: Reference, client: Object) -> Authorization | None:
        networks = addresses_of(client["networks"]) if client.get("networks") else self.config.cluster_networks
        tls = client.get("meshTLS")
        if client.get("unauthenticated"):
            return Authorization(source, None, networks)
        if not tls:
            return None
        accounts = [{"kind": "ServiceAccount", **each} for each in tls.get("serviceAccounts", ())]
        named = [ANY_MESHED_POD] if tls.get("unauthenticatedTLS") else tls.get("identities", ())
        return Authorization(
            source, self._identities({"identities": named, "identityRefs": accounts}, source.namespace), networks
        )

    def _identities(self, spec: Object, namespace: str) -> frozenset[str]:
        referred = (
            self.config.identity(ref["name"], "*")
            if ref["kind"].lower() == "namespace"
            else self.config.identity(ref.get("namespace") or namespace, ref["name"])
            for ref in spec.get("identityRefs") or ()
        )
        return frozenset([*(spec.get("identities") or ()), *referred])


class _ServerIndex:
    """Files each Server under its rarest label, so that a pod need not try every Server of its namespace."""

    def __init__(self, servers: Iterable[Object]) -> None:
        oldest_first = sorted(servers, key=_age)
        uses = Counter(label for each in oldest_first for label in _labels(each))
        self._filed: dict[tuple[Any, ...], dict[int | str, list[Object]]] = defaultdict(lambda: defaultdict(list))
        for each in oldest_first:
            label = min(_labels(each), key=uses.__getitem__, default=None)
            self._filed[each["metadata"]["namespace"], is_for_machines(each), label][each["spec"]["port"]].append(each)

    def selecting(self, target: Endpoint, port: int) -> Iterator[Object]:
        """The oldest is among these."""
        spellings: tuple[int | str, ...] = port, target.ports.get(port) or ""
        for written in spellings:
            for by_port in self._near(target):
                for server in by_port.get(written, ()):
                    if selects(selector_of(server), target.labels):
                        yield server
                        break

    def numbers(self, target: Endpoint) -> set[int]:
        return {port for by_port in self._near(target) for port in by_port if isinstance(port, int)}

    def _near(self, target: Endpoint) -> Iterator[dict[int | str, list[Object]]]:
        keys = ((target.namespace, target.is_machine, label) for label in (None, *target.labels.items()))
        return (self._filed[key] for key in keys if key in self._filed)


def is_for_machines(server: Object) -> bool:
    return "externalWorkloadSelector" in server["spec"]


def selector_of(server: Object) -> Object:
    return server["spec"].get("externalWorkloadSelector" if is_for_machines(server) else "podSelector") or {}


def addresses_of(networks: Iterable[Mapping[str, Any]]) -> Addresses:
    return Addresses.union(Addresses.of([each["cidr"]]) - Addresses.of(each.get("except") or ()) for each in networks)


def _matches(route: Object) -> tuple[Match, ...]:
    """With each pattern spelt as the stack spells it, because the model knows a pattern only by its text."""
    return tuple(
        each._replace(path=f"^(?:{each.path})$") if each.kind == REGEX and not _ANCHORED.fullmatch(each.path) else each
        for each in matches_in(route)
    )


def _labels(server: Object) -> Iterable[tuple[str, str]]:
    labels: dict[str, str] = selector_of(server).get("matchLabels") or {}
    return labels.items()


def _age(server: Object) -> tuple[str, str]:
    return server["metadata"].get("creationTimestamp", _NOT_CREATED_YET), server["metadata"]["name"]
