"""Turns plain data into settings, and everything wrong with it into findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from linkerd_stack.findings import Finding, did_you_mean, error, setting_path, shown
from linkerd_stack.settings.files import ReadFile
from linkerd_stack.settings.mesh import MeshSettings
from linkerd_stack.settings.model import MUST_BE_PLAIN, is_deferred
from linkerd_stack.settings.yaml_reader import Location

SECRET_SETTINGS = ("chartsPassword", "trustKeys", "webhookTrustKeys", "vizTrustKeys", "linkCredentials")
EXTENDS = "extends"
"""A key of stack files only. It is gone by the time that the settings are parsed."""

_EXPECTED = {
    "model_type": "expected a map of settings",
    "dict_type": "expected a map",
    "tuple_type": "expected a list",
    "list_type": "expected a list",
    "string_type": "expected text",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
}


@dataclass
class Parsed:
    settings: MeshSettings
    """With defaults in place of whatever was wrong, so that the rest can be checked in the same run."""
    findings: list[Finding] = field(default_factory=list)
    defaulted: list[Location] = field(default_factory=list)


def parse_settings(data: Mapping[str, Any], read: ReadFile | None = None, *, snake_case: bool = True) -> Parsed:
    findings: list[Finding] | None = None
    defaulted: list[Location] = []
    data = dict(data)
    while True:
        try:
            settings = MeshSettings.model_validate(data, context=read, by_alias=True, by_name=snake_case)
            return Parsed(settings, findings or [], defaulted)
        except ValidationError as invalid:
            problems = [(_written_location(data, problem), problem) for problem in invalid.errors()]
        # Later rounds only trip over the holes that the first one left.
        if findings is None:
            findings = list(dict.fromkeys(_findings(problems)))
        for location, problem in problems:
            removed = removable(location[:-1] if problem["type"] == "missing" else location)
            data = without(data, removed)
            if problem["type"] != "extra_forbidden":
                defaulted.append(removed)


def _written_location(data: Any, problem: ErrorDetails) -> Location:
    """pydantic's location, less the labels that it adds for unions and keys."""
    location: list[str | int] = []
    for part in problem["loc"]:
        in_list = isinstance(data, list | tuple) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, Mapping) and part in data):
            location.append(part)
            data = data[part]
    return (*location, problem["loc"][-1]) if problem["type"] == "missing" else tuple(location)


def removable(location: Location) -> Location:
    """A list goes whole, because taking out one item would renumber the others' findings."""
    while location and isinstance(location[-1], int):
        location = location[:-1]
    return location


def without(data: Any, location: Location) -> Any:
    if not location:
        return {}
    head, rest = location[0], location[1:]
    if isinstance(data, list | tuple):
        return [without(item, rest) if index == head else item for index, item in enumerate(data)]
    if not isinstance(data, Mapping) or head not in data:
        return data
    return {**data, head: without(data[head], rest)} if rest else {k: v for k, v in data.items() if k != head}


def _findings(problems: list[tuple[Location, ErrorDetails]]) -> Iterator[Finding]:
    for location, problem in problems:
        path, value = setting_path(location), problem["input"]
        if problem["type"] == "extra_forbidden":
            known = _keys_at(location[:-1]) + [EXTENDS] * (len(location) == 1 and path != EXTENDS)
            hint = did_you_mean(str(location[-1]), known) or (known and f" Expected one of: {', '.join(known)}.") or ""
            yield error("unknown-setting", path, f"there is no such setting.{hint}")
        elif problem["type"] == "missing":
            yield error("missing-setting", path, "this setting is required; add it.")
        elif is_deferred(value):
            yield must_be_plain(path)
        elif problem["type"] != "too_short" or not any(other[:-1] == location for other, _ in problems):
            expected = _EXPECTED.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
            expected = expected.replace("Input should be", "expected")
            secret = str(location[0]).replace("_", "").lower() in map(str.lower, SECRET_SETTINGS)
            quiet = secret or isinstance(value, Mapping | list | tuple | BaseModel)
            yield error("invalid-value", path, f"{expected}." if quiet else f"got {shown(value)}; {expected}.")


def must_be_plain(path: str) -> Finding:
    return error("invalid-value", path, MUST_BE_PLAIN)


def _keys_at(location: Location) -> list[str]:
    models = [MeshSettings]
    for part in location:
        fields = [info for model in models for name, info in model.model_fields.items() if part in (name, info.alias)]
        # Any other part is a list's index or a map's key, and the models stay the same.
        models = [model for info in fields for model in _models_in(info.annotation)] or models
    return [info.alias or name for model in models for name, info in model.model_fields.items()]


def _models_in(annotation: Any) -> list[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
