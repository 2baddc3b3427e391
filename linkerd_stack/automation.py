"""Runs the Pulumi CLI on one stack of the project in the current folder."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pulumi import automation

from linkerd_stack.findings import Refused, error

_SHOWN_LINES = 40


class PulumiFailed(Refused):
    def __init__(self, command: str, output: str) -> None:
        self.output = output
        last_lines = "\n".join(output.strip().splitlines()[-_SHOWN_LINES:])
        super().__init__([error("pulumi-failed", "", f"`pulumi {command}` failed:\n{last_lines}\n")])


@dataclass
class PulumiStack:
    """Not the Automation API's `Stack`, which selects the stack and so redirects the user's next `pulumi up`."""

    name: str
    config_file: str | None = None

    @cached_property
    def _cli(self) -> automation.PulumiCommand:
        try:
            return automation.PulumiCommand()
        except (OSError, automation.errors.InvalidVersionError) as problem:
            raise Refused([error("pulumi-missing", "", f"this needs the Pulumi CLI on PATH: {problem}.")]) from None

    def run(self, *args: str, env: Mapping[str, str] | None = None, show: Callable[[str], None] | None = None) -> str:
        """What the command printed. Raises PulumiFailed."""
        reads_config = args[0] in ("up", "preview", "refresh", "config")
        config = ["--config-file", self.config_file] if self.config_file and reads_config else []
        command = [*args, "--stack", self.name, "--color", "never", *config]
        try:
            return self._cli.run(command, str(Path.cwd()), env or {}, show).stdout
        except automation.CommandError as failure:
            raise PulumiFailed(args[0], str(failure)) from None

    def config(self) -> dict[str, str]:
        """With secrets decrypted, and with what its environments add."""
        entries = json.loads(self.run("config", "--json", "--show-secrets"))
        return {key: entry["value"] for key, entry in entries.items() if "value" in entry}

    def state(self) -> dict[str, Any]:
        """Its secrets stay encrypted."""
        return dict(json.loads(self.run("stack", "export")).get("deployment") or {})
