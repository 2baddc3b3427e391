"""Whether two Servers do the same on one port."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from linkerd_stack.access.endpoints import Endpoint
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import gate_under
from linkerd_stack.render.objects import Reference
from linkerd_stack.render.traits.matching import REGEX, REST, Match, Request, probe_match
from linkerd_stack.render.traits.routing import declared_name


class Obeyed(NamedTuple):
    """A Server among its policies."""

    server: Reference
    policies: Policies


def difference(before: Obeyed, after: Obeyed, target: Endpoint, port: int) -> str | None:
    """Worded to follow a colon. None if both admit the same callers to every request."""
    probes = [probe_match(each.path) for each in target.probes if each.port == port]
    matches = [match for _, own in before.policies.gate(before.server).routes for match in own]
    matches += [
        match for route, own in after.policies.gate(after.server).routes for match in own if declared_name(route.name)
    ]
    for request in sorted(_telling_requests([*matches, *probes]), key=lambda each: (each != REST, str(each))):
        old, new = (gate_under(*each, target, port, request) for each in (before, after))
        if effect := "more" if not old.covers(new) else "fewer" if not new.covers(old) else None:
            fix = ""
            if effect == "more" and any(each.score(request) for each in probes):
                fix = ". Set `probeNetworks` to the addresses that it admits there"
            elif effect == "more" and old.routes and not old.route:
                fix = ", where a request that matches no route now gets 404. Give it a route for the path prefix /"
            return f"the rules would admit {effect} callers to {_words(request)}port {port} of {target.name}{fix}"
    return None


def twin_of(match: Match) -> Match:
    """With a final slash, or without."""
    return match._replace(path=match.path[:-1] if match.path.endswith("/") else f"{match.path}/")


def _telling_requests(matches: Iterable[Match]) -> set[Request]:
    """Each path on and beside a match, with each method and each set of headers that any of them names."""
    every = set(matches)
    near = {
        Request(path=path) for each in every if each.kind != REGEX for path in (each.path, twin_of(each).path) if path
    }
    paths = {REST, *near, *(each.sample() for each in every)}
    methods = {"", *(each.method for each in every)}
    some = {frozenset[tuple[str, str]](), *(each.headers for each in every)}
    headers = {first | second for first, second in product(some, some)}
    return {path._replace(method=method, headers=own) for path, method, own in product(paths, methods, headers)}


def _words(request: Request) -> str:
    path = request.pattern or request.path.replace(REST.path, "/...")
    return "" if request == REST else f"{request.method} {path} on ".lstrip()
