"""Pulumi's configuration in the form that a program receives it, whether from the engine or from a stack file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from linkerd_stack.findings import Finding, did_you_mean, error, setting_path
from linkerd_stack.settings.parse import SECRET_SETTINGS

NAMESPACE = "linkerd"
RELEASE_SETTINGS = ("certManager", "crds", "controlPlane", "cni", "viz", "multicluster")

_REWRITTEN_DATE = re.compile(r"\d{4}-\S+ \d\d:\d\d:\d\d(\.\d+)? [-+]\d{4} [-+\w]+")


@dataclass
class Config:
    values: dict[str, str] = field(default_factory=dict)
    """By full key, such as linkerd:ha. Maps and lists are JSON."""
    secret_keys: set[str] = field(default_factory=set)

    def mesh_data(self) -> dict[str, Any]:
        """The `linkerd:` keys as plain data, ready to parse."""
        prefix = f"{NAMESPACE}:"
        return {key.removeprefix(prefix): self.decoded(key) for key in self.values if key.startswith(prefix)}

    def decoded(self, key: str) -> Any:
        text = self.values.get(key, "")
        if text[:1] in ("{", "[") and key != f"{NAMESPACE}:chartsPassword":
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        return text or None

    def is_secret(self, setting: str) -> bool:
        return f"{NAMESPACE}:{setting}" in self.secret_keys

    def findings(self) -> Iterator[Finding]:
        """What is wrong with the keys themselves, which the settings cannot show."""
        for key, text in self.values.items():
            namespace, _, name = key.partition(":")
            if namespace != NAMESPACE:
                if _is_misspelt(namespace):
                    yield error("unknown-setting", key, f"nothing reads this. Did you mean `{NAMESPACE}:{name}`?")
            elif name in SECRET_SETTINGS and text not in ("", "{}") and not self.is_secret(name):
                yield unencrypted(name)
            elif self.is_secret(name) and name not in SECRET_SETTINGS + RELEASE_SETTINGS:
                yield misplaced_secret(name)
            if namespace == NAMESPACE and _REWRITTEN_DATE.search(text):
                yield from _dates(self.decoded(key), (name,))


def _dates(value: Any, location: tuple[str | int, ...]) -> Iterator[Finding]:
    if isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _dates(item, (*location, part))
    elif isinstance(value, str) and _REWRITTEN_DATE.fullmatch(value):
        message = f"Pulumi rewrites a date without quotes, as {value!r}; put it in quotes."
        yield error("unquoted-date", setting_path(location), message)


def unencrypted(path: str) -> Finding:
    return error(
        "secret-not-encrypted",
        path,
        f"this is in plain text. Set it with `pulumi config set --secret --path {NAMESPACE}:{path}`, "
        "and treat it as leaked if it was ever committed.",
    )


def misplaced_secret(path: str) -> Finding:
    return error(
        "misplaced-secret",
        path,
        "this is a secret, but it would reach the state and the cluster's objects in plain text. Write it plainly: "
        f"only {', '.join(SECRET_SETTINGS)} and a release's `values` hold secrets.",
    )


def _is_misspelt(namespace: str) -> bool:
    """True for `linkerd2` or `Linkerd`, but not for a project called `linkerd-prod` or `team-linkerd`."""
    return (
        abs(len(namespace) - len(NAMESPACE)) <= 1
        and len(set(namespace.lower()) ^ set(NAMESPACE)) <= 2
        and bool(did_you_mean(namespace, [NAMESPACE]))
    )
