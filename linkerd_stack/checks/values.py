"""A user's chart values: the chart reads them, they are of the right kind, and the stack does not own them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from linkerd_stack.checks.chart_keys import is_shipped_but_unread, kinds_by_key, versions_with
from linkerd_stack.checks.pods import chart_values, resources
from linkerd_stack.checks.pods.grammars import go_duration, one_of
from linkerd_stack.findings import Finding, did_you_mean, error, shown, warning
from linkerd_stack.render.parts import enabled_parts
from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import leaves
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.trust import ENCRYPTED
from linkerd_stack.settings.types import parse_quantity
from linkerd_stack.versions import CONTROL_PLANE_CHART

_CHOICES = {
    "webhookFailurePolicy": ("Fail", "Ignore"),
    "failurePolicy": ("Fail", "Ignore"),
    "imagePullPolicy": ("Always", "IfNotPresent", "Never"),
    "pullPolicy": ("Always", "IfNotPresent", "Never"),
}
_MAPS_OF_TEXT = ("podAnnotations", "podLabels", "commonLabels", "nodeSelector")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "map": ((Mapping,), "a map"),
    "list": ((list, tuple), "a list"),
    "bool": ((bool,), "true or false, without quotes"),
    "scalar": ((str, int, float), "a single value"),
}


def check(settings: MeshSettings) -> Iterator[Finding]:
    for part in enabled_parts(settings):
        if (release := part.release).own.values:
            yield from _check_map(part, kinds_by_key(release), release.own.values, "")
            yield from chart_values.check(part)
            yield from resources.check(part)


def _check_map(part: Part, kinds: dict[str, str], values: Mapping[str, Any], parent: str) -> Iterator[Finding]:
    release = part.release
    for name, value in values.items():
        key = f"{parent}{name}"
        path = f"{release.path}.values.{key}"
        if "." in str(name):
            message = f"Helm takes {shown(name)} for one key, which the chart does not read. Write it as nested maps."
            yield error("unknown-value", path, message)
        elif instead := _owner(part, key, value):
            yield error("owned-value", path, f"the stack manages this value. {instead}.")
        elif key not in kinds:
            yield _unknown(release, kinds, parent, str(name))
        elif _is_off(kinds[key], value) and (why := part.needed.get(key)):
            yield error("broken-value", path, f"this cannot be {json.dumps(value)}: {why}.")
        elif kinds[key] == "map" and isinstance(value, Mapping):
            yield from _check_map(part, kinds, value, f"{key}.")
        elif expected := _expected(part, key, kinds[key], value):
            # A secret could be anywhere in here, so only the kind of value is shown.
            got = type(value).__name__ if isinstance(value, Mapping | list) else shown(value)
            yield error("invalid-value", path, f"got {got}; {expected}.")


def _is_off(kind: str, value: Any) -> bool:
    """A null removes the chart's default, which leaves a count to Kubernetes, and anything else empty."""
    return value in (False, "0") or (kind != "number" and value in (None, ""))


def _owner(part: Part, key: str, value: Any) -> str | None:
    """What to do instead, if the stack manages this value or one that a null or a scalar here would erase."""
    wipes = not isinstance(value, Mapping)
    owned = (setting for at, setting in part.owned.items() if at == key or (wipes and at.startswith(f"{key}.")))
    setting = next(owned, None)
    return setting if not setting or " " in setting else f"Use the setting linkerd:{setting} instead"


def _unknown(release: Release, kinds: dict[str, str], parent: str, name: str) -> Finding:
    key = parent + name
    path = f"{release.path}.values.{key}"
    if is_shipped_but_unread(release, key):
        message = (
            "this has no effect: Linkerd's values-ha.yaml has it, but the chart never reads it. You can remove it."
        )
        return warning("unread-value", path, message)
    siblings = [known.removeprefix(parent) for known in kinds if known.rpartition(".")[0] == parent.rstrip(".")]
    elsewhere = [known for known in kinds if known.endswith(f".{name}")]
    hint = did_you_mean(name, siblings) or (
        f" Did you mean `{elsewhere[0]}`?" if len(elsewhere) == 1 else " Remove it."
    )
    if name in ("requests", "limits") and "cpu" in siblings:
        hint = " Linkerd's charts put the resource first, as in `cpu: {request: 100m}`."
    if others := versions_with(release, key):
        hint = f" It exists in {', '.join(others)}."
    if release.upstream.is_listed:
        return error("unknown-value", path, f"{release.upstream_chart} {release.version} has no such value.{hint}")
    return warning("unknown-value", path, f"the nearest tested {release.upstream_chart} has no such value.{hint}")


def _expected(part: Part, key: str, kind: str, value: Any) -> str | None:
    if value is None or value == ENCRYPTED:
        return None
    try:
        if part.chart == CONTROL_PLANE_CHART:
            chart_values.parse_for_the_injector(key, value)
        if value != "" or kind in ("map", "number", "bool"):
            _parse(key, kind, value)
    except ValueError as problem:
        return str(problem)
    return None


def _parse(key: str, kind: str, value: Any) -> None:
    name, text = key.rpartition(".")[2], chart_values.as_helm_prints(value)
    if choices := _CHOICES.get(name):
        one_of(*choices)(text)
    if kind in _TYPES and not isinstance(value, _TYPES[kind][0]):
        raise ValueError(f"expected {_TYPES[kind][1]}")
    if name in _MAPS_OF_TEXT and isinstance(value, Mapping):
        for entry in (entry for entry, item in value.items() if not isinstance(item, str | None)):
            raise ValueError(f"expected the value of {entry} in quotes, because Kubernetes takes only text there")
    if name in ("replicas", "replicaCount") and not re.fullmatch(r"[0-9]+", text):
        raise ValueError("expected a number of pods")
    if kind == "number" and not re.fullmatch(r"-?[0-9]*\.?[0-9]+%?", str(value)):
        raise ValueError("expected a number")
    if grammar := chart_values.grammar_of(key, kind):
        grammar(",".join(map(str, value)) if kind == "list" else text)
    elif kind == "duration":
        go_duration(text)
    elif kind == "quantity":
        parse_quantity(value)
    elif name == "resources":
        for _, quantity in leaves(value):
            if isinstance(quantity, str) and quantity not in ("", ENCRYPTED):
                parse_quantity(quantity)
