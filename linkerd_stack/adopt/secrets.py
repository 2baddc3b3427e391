"""Plain data in which each secret is a SecretStr."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pydantic import SecretStr

from linkerd_stack.findings import setting_path
from linkerd_stack.settings.trust import ENCRYPTED
from linkerd_stack.settings.yaml_reader import Location

_SECRET_NAME = re.compile(r"passw|token|credential|authorization|secret$|(api|access|secret|private).?key|keypem", re.I)
_SECRET_TEXT = re.compile(r"PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@|(password|token|secret)\W{0,2}[=:]", re.I)


def with_secrets_marked(value: Any, paths: Collection[str] = (), location: Location = ()) -> Any:
    """Helm values, with each text marked that lies under one of the dotted `paths` or looks like a credential."""
    if isinstance(value, list):
        return [with_secrets_marked(item, paths, (*location, index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        # An environment variable has its name beside its value.
        if isinstance(text := value.get("value"), str) and text and _SECRET_NAME.search(str(value.get("name"))):
            value = value | {"value": SecretStr(text)}
        return {key: with_secrets_marked(item, paths, (*location, key)) for key, item in value.items()}
    name = next(part for part in reversed(location) if isinstance(part, str))
    if type(value) is int and re.search("passw(or)?d$", name, re.I):
        return SecretStr(str(value))
    if not isinstance(value, str) or not value:
        return value
    is_secret = _SECRET_NAME.search(name) or _SECRET_TEXT.search(value) or any(_is_under(location, p) for p in paths)
    return SecretStr(value) if is_secret else value


def _is_under(location: Location, path: str) -> bool:
    """`path` is as Helm's --set takes it, with a backslash before each dot that is part of a key."""
    path = path.replace("\\", "")
    return not path or f"{setting_path(location)}.".startswith((f"{path}.", f"{path}["))


def secrets_in(value: Any, location: Location = ()) -> Iterator[tuple[Location, str]]:
    if isinstance(value, SecretStr):
        yield location, value.get_secret_value()
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from secrets_in(item, (*location, key))


def replacing_secrets(value: Any, replace: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: replacing_secrets(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [replacing_secrets(item, replace) for item in value]
    return replace(value.get_secret_value()) if isinstance(value, SecretStr) else value


def revealed(value: Any) -> Any:
    return replacing_secrets(value, str)


def hidden(value: Any) -> Any:
    """As a stack file reads without the Pulumi CLI."""
    return replacing_secrets(value, lambda _: ENCRYPTED)
