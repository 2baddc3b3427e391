"""Writes the list of chart values that the checks accept, and that of their defaults for `diff`.

    python -m tools.chart_keys CHARTS

CHARTS has a folder for each Linkerd version in the table, and one named cert-manager, each with its charts unpacked.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from linkerd_stack import versions
from linkerd_stack.checks.chart_keys import KEY_LIST, UNREAD
from linkerd_stack.diff.chart_defaults import DEFAULTS_LIST, checksum
from linkerd_stack.render.parts import PARTS
from linkerd_stack.render.values import leaves

_REFERENCE = re.compile(r"\.Values((?:\)?\.[A-Za-z_]\w*)+)")
_PASSED_ON_WHOLE = re.compile(r"\b(toYaml|toJson|range|with|mergeOverwrite|merge|hasKey|index|dig)\b")
_RESOURCES = {
    key: kind
    for resource in ("cpu", "memory", "ephemeral-storage")
    for key, kind in {resource: "map", f"{resource}.limit": "quantity", f"{resource}.request": "quantity"}.items()
}
# What the charts do not show: only `linkerd check` reads the first, and the second has no default.
_KNOWN_KINDS = {versions.CONTROL_PLANE_CHART: {"highAvailability": "bool", "proxy.shutdownGracePeriod": "duration"}}


def _kind(default: Any) -> str:
    if isinstance(default, dict):
        return "map" if default else "any"
    if isinstance(default, str):
        return "duration" if re.fullmatch(r"(\d+(ms|h|m|s))+", default) else "scalar" if default else "any"
    return {bool: "bool", int: "number", list: "list"}.get(type(default), "any")


def _defaults(values: dict[str, Any], parent: str = "") -> Iterator[tuple[str, str]]:
    for name, default in values.items():
        yield parent + name, _kind(default)
        if isinstance(default, dict):
            yield from _defaults(default, f"{parent}{name}.")


def _actions(chart: Path) -> Iterator[str]:
    """The actions of the chart's templates, and of the shared templates that those include."""
    shared: dict[str, str] = {}
    for file in chart.glob("charts/*/templates/*"):
        parts = re.split(r'\bdefine "([^"]+)"', file.read_text())
        shared |= zip(parts[1::2], parts[2::2], strict=True)
    pending = [file.read_text() for file in (chart / "templates").rglob("*") if file.is_file()]
    while pending:
        for action in re.findall(r"\{\{(.*?)\}\}", pending.pop(), re.DOTALL):
            pending += [shared.pop(name) for name in re.findall(r'"([^"]+)"', action) if name in shared]
            yield action


def chart_keys(chart: Path) -> dict[str, str]:
    kinds = dict(_defaults(yaml.safe_load((chart / "values.yaml").read_bytes())))
    kinds |= _KNOWN_KINDS.get(chart.name, {})
    passed_on, resources = set(), set()
    for action in _actions(chart):
        for reference in _REFERENCE.findall(action):
            key = reference.replace(")", "")[1:]
            parts = key.split(".")
            for length in range(1, len(parts) + 1):
                kinds.setdefault(".".join(parts[:length]), "any")
            if '"partials.resources"' in action:
                resources.add(key)
            elif _PASSED_ON_WHOLE.search(action) and not re.search(r"\b(set|unset|omit|if)\b", action):
                passed_on.add(key)
    resources |= {key for key in kinds if f"{key}.cpu.request" in kinds or key.endswith("ProxyResources")}
    passed_on |= {key for key in kinds if key.endswith("nodeSelector")}
    kinds |= {key: "any" for key in passed_on if kinds[key] in ("map", "scalar")}
    for key in resources:
        kinds |= {key: "map", **{f"{key}.{below}": kind for below, kind in _RESOURCES.items()}}
    closed = {key for key, kind in kinds.items() if kind == "map"} | {""}
    return {
        key: kind for key, kind in kinds.items() if all(key[:dot] in closed for dot, c in enumerate(key) if c == ".")
    }


def _charts(folder: Path) -> list[tuple[str, Path]]:
    linkerd = [
        (version.name, folder / version.name / part.chart)
        for version in versions.VERSIONS
        for part in PARTS
        if part.is_linkerd and version.at_least(part.since)
    ]
    return [*linkerd, (versions.CERT_MANAGER_VERSION, folder / "cert-manager" / versions.CERT_MANAGER_CHART)]


def key_list(folder: Path) -> dict[str, dict[str, str]]:
    """For each chart and key: its kind, then the versions that have it."""
    listed: dict[str, dict[str, str]] = {}
    for version, chart in _charts(folder):
        entries = listed.setdefault(chart.name, {})
        for key, kind in chart_keys(chart).items():
            earlier_kind, *earlier = entries.get(key, kind).split()
            entries[key] = " ".join([kind if kind == earlier_kind else "any", *earlier, version])
    for _, chart in _charts(folder):
        for example in chart.glob("values-*.yaml"):
            for key in yaml.safe_load(example.read_bytes()):
                listed[chart.name].setdefault(key, UNREAD)
    return listed


def defaults_list(folder: Path) -> dict[str, dict[str, str]]:
    """For each chart, key and checksum of a default: the versions that have it."""
    listed: dict[str, dict[str, str]] = {}
    for version, chart in _charts(folder):
        entries = listed.setdefault(chart.name, {})
        for location, default in leaves(yaml.safe_load((chart / "values.yaml").read_bytes())):
            entry = f"{'.'.join(location)} {checksum(default)}"
            entries[entry] = f"{entries.get(entry, '')} {version}".lstrip()
    return listed


if __name__ == "__main__":
    for path, make in ((KEY_LIST, key_list), (DEFAULTS_LIST, defaults_list)):
        path.write_text(json.dumps(make(Path(sys.argv[1])), indent=0, sort_keys=True) + "\n")
