"""Adds settings to a stack file, and never changes one that is there."""

import io
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from linkerd_stack.adopt.pulumi_cli import set_secret
from linkerd_stack.adopt.secrets import hidden, replacing_secrets, revealed, secrets_in
from linkerd_stack.automation import PulumiStack
from linkerd_stack.findings import Finding, error
from linkerd_stack.settings.config import NAMESPACE, Config
from linkerd_stack.settings.files import ReadFile
from linkerd_stack.settings.parse import SECRET_SETTINGS, parse_settings

# These say how the stack works, or hold what only their owner can know. None describes the running mesh.
_THE_USERS_OWN = ("charts", "helm", "protect", "acknowledge", "alerts", *SECRET_SETTINGS)
_SCRATCH_KEY = "linkerd-stack-adopt:secret"


def conflicts(existing: Config, adopted: dict[str, Any], read: ReadFile) -> Iterator[Finding]:
    """The settings of the file that describe some other mesh."""
    written = existing.mesh_data()
    theirs, ours = (
        parse_settings(data, read).settings.model_dump(mode="json", by_alias=True)
        for data in (written, hidden(adopted))
    )
    for key in written:
        if key not in _THE_USERS_OWN and theirs.get(key) != ours.get(key):
            message = (
                "the stack has this setting already, and it is not the running mesh's. `adopt` overwrites none: "
                "remove it, use a new stack, or pass --keep-settings to have `pulumi up` change the mesh to it."
            )
            yield error("settings-exist", key, message)


def additions(existing: Config, adopted: dict[str, Any], context: str | None) -> dict[str, Any]:
    """By full key, what the file lacks."""
    cluster = {"kubernetes:context": context, "kubernetes:clusterIdentifier": context} if context else {}
    wanted = cluster | {f"{NAMESPACE}:{key}": value for key, value in adopted.items()}
    if f"{NAMESPACE}:charts" in existing.values:
        # It is the password of some other repository.
        wanted.pop(f"{NAMESPACE}:chartsPassword", None)
    return {key: value for key, value in wanted.items() if key not in existing.values}


def config_with(existing: Config, added: dict[str, Any]) -> Config:
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in revealed(added).items()}
    secret_keys = {key for key, value in added.items() if any(secrets_in(value))}
    return Config(existing.values | texts, existing.secret_keys | secret_keys)


def as_yaml(added: dict[str, Any]) -> str:
    """With no secret in it."""
    text = io.StringIO()
    _yaml().dump(_in_blocks(hidden(added)), text)
    return text.getvalue()


def write(stack: PulumiStack, path: Path, added: dict[str, Any]) -> None:
    """All or nothing, by way of a copy in which Pulumi encrypts each secret."""
    file = path.resolve()
    copy = file.with_name(f".adopting.{file.name}")
    yaml = _yaml()

    def encrypted(secret: str) -> Any:
        set_secret(stack, copy, _SCRATCH_KEY, secret)
        return dict(yaml.load(copy)["config"][_SCRATCH_KEY])

    try:
        if file.exists():
            shutil.copy(file, copy)
        else:
            copy.write_bytes(b"")
        settings = replacing_secrets(added, encrypted)
        document = yaml.load(copy) or {}
        config = document["config"] = document.get("config") or {}
        config.pop(_SCRATCH_KEY, None)
        config.update(_in_blocks(settings))
        yaml.dump(document, copy)
        copy.replace(file)
    finally:
        copy.unlink(missing_ok=True)


def may_be_missing(path: Path, read: ReadFile) -> ReadFile:
    """Reads a stack file that does not exist yet as an empty one."""
    return lambda name: b"" if Path(name) == path and not path.exists() else read(name)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _in_blocks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_blocks(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_in_blocks, value))
    return LiteralScalarString(value) if isinstance(value, str) and value.startswith("-----BEGIN") else value
