"""The routes of a hand-written Server, as routes of the settings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count

from linkerd_stack.access.gate import Gate
from linkerd_stack.access.same_effect import twin_of
from linkerd_stack.discover.drafts import CannotAdd
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.matching import EXACT, PREFIX, REGEX, Match

_LONGEST_NAME = 40


def refuse_what_would_be_lost(route: Object) -> None:
    rules = route["spec"].get("rules") or ()
    matches = [each for rule in rules for each in rule.get("matches") or ()]
    calls = [each["method"] for each in matches if isinstance(each.get("method"), Mapping)]
    tests = [*calls, *(header for each in matches for header in each.get("headers", ()))]
    conditions = [each for parent in route.get("status", {}).get("parents", ()) for each in parent["conditions"]]
    lost = {
        "has filters": any(rule.get("filters") for rule in rules),
        "has hostnames": route["spec"].get("hostnames"),
        "matches a query": any(each.get("queryParams") for each in matches),
        "matches a header or a gRPC call by a pattern": any(each.get("type", EXACT) != EXACT for each in tests),
        "has a pattern with `|` or a lazy repeat and no final `$`": any(map(_may_stop_early, matches)),
        "matches a gRPC method of any service": any(each.get("method") and not each.get("service") for each in calls),
    }
    if what := next((what for what, is_so in lost.items() if is_so), None):
        raise CannotAdd(f"{Reference.to(route)} {what}, which a route of the settings cannot")
    if any((each["type"], each["status"]) == ("Accepted", "False") for each in conditions):
        raise CannotAdd(f"Linkerd has not accepted {Reference.to(route)}")


def _may_stop_early(match: Object) -> bool:
    """The proxy takes the first match that it finds, and then asks whether that is the whole path."""
    path = match.get("path", {})
    pattern = path.get("value", "") if path.get("type") == REGEX else ""
    return bool(re.search(r"\||[*+?}]\?", pattern)) and not pattern.endswith("$")


def named_routes(
    gate: Gate, left_out: Iterable[Match], taken: Iterable[str]
) -> Iterator[tuple[Reference, str, Object]]:
    """Each match of its routes, with a name and as a route of the settings. The first of equal matches wins."""
    owners: dict[Match, Reference] = {}
    for route, matches in gate.routes:
        owners |= {match: route for match in matches if match not in owners}
    skipped = {Match(), *left_out}
    twins = {each for each in owners if each.kind == EXACT and owners.get(twin_of(each)) == owners[each]}
    kept = [each for each in owners if each not in skipped and not (each in twins and each.path.endswith("/"))]
    names, used = [], set(taken)
    for match in kept:
        stem = re.sub(r"[^a-z0-9]+", "-", owners[match].name)[:_LONGEST_NAME].strip("-")
        name = next(each for each in chain([stem], (f"{stem}-{n}" for n in count(2))) if each not in used)
        used.add(name)
        names.append(name)
    # Of patterns that match one path, the stack's routes win in the order of their names.
    if any(each.kind == REGEX for each in kept) and names != sorted(names):
        names = [f"r{index:02}-{name}" for index, name in enumerate(names, start=1)]
    for match, name in zip(kept, names, strict=True):
        yield owners[match], name, _route(match, is_grpc=owners[match].kind == "GRPCRoute", has_twin=match in twins)


def _route(match: Match, *, is_grpc: bool, has_twin: bool) -> Object:
    fields: Object = {"method": match.method}
    if is_grpc:
        service, _, method = match.path[1:].partition("/")
        fields = {"service": service, "method": method}
    elif match.kind == PREFIX:
        fields["pathPrefix"] = match.path
    elif match.kind == REGEX:
        fields["pathRegex"] = match.path.removeprefix("^(?:").removesuffix(")$")
    elif has_twin or match.path == "/":
        fields["path"] = match.path
    else:
        # `path` would also admit it with a final slash.
        fields["pathRegex"] = re.sub(r"[.$()+*]", r"\\\g<0>", match.path)
    return {key: value for key, value in (fields | {"headers": dict(sorted(match.headers))}).items() if value}
