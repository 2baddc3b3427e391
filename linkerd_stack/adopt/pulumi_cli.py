"""What an adoption needs of the Pulumi CLI. Each call raises Refused, with Pulumi's own words, if it fails."""

import json
import subprocess
from pathlib import Path
from typing import Any

from linkerd_stack.automation import PulumiFailed, PulumiStack
from linkerd_stack.settings.config import Config


def create_if_missing(stack: PulumiStack) -> None:
    try:
        stack.state()
    except PulumiFailed as failure:
        if "no stack named" not in failure.output:
            raise
        stack.run("stack", "init", "--no-select")


def config_of(stack: PulumiStack) -> Config:
    """As the program gets it: decrypted, with what is secret, and with what its environments add."""
    entries = json.loads(stack.run("config", "--json", "--show-secrets"))
    secret_keys = {key for key, entry in entries.items() if entry["secret"]}
    return Config({key: entry.get("value", "") for key, entry in entries.items()}, secret_keys)


def export_state(stack: PulumiStack) -> dict[str, Any]:
    return dict(json.loads(stack.run("stack", "export")))


def import_state(stack: PulumiStack, state: dict[str, Any]) -> None:
    """Pulumi encrypts the secrets that are in plain text here."""
    _feed(stack, json.dumps(state), "stack", "import")


def set_secret(stack: PulumiStack, file: Path, key: str, value: str) -> None:
    # Pulumi takes one final newline off.
    _feed(stack, f"{value}\n", "config", "set", "--secret", f"--config-file={file}", key)


def _feed(stack: PulumiStack, text: str, *arguments: str) -> None:
    """On standard input. The Automation API would use a command line for a secret, and a plain file for a state."""
    command = ["pulumi", *arguments, f"--stack={stack.name}", "--non-interactive", "--color=never"]
    run = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    if run.returncode:
        raise PulumiFailed(arguments[0], run.stderr)
