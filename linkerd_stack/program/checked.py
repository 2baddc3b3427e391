"""Settings that have passed the checks, and the checks that can only finish later."""

import asyncio
import re
from collections.abc import Awaitable, Coroutine, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pulumi
from pulumi.runtime import config as runtime_config

from linkerd_stack.checks.review import for_deployment, review_config, review_settings
from linkerd_stack.findings import Finding
from linkerd_stack.program.outputs import as_data, outputs_in
from linkerd_stack.program.report import report
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.config import RELEASE_SETTINGS, Config
from linkerd_stack.settings.files import files_in


class CheckedSettings:
    """Shared by the components of one mesh, so that it is checked once and all of them wait for the same gates."""

    def __init__(self, settings: MeshSettings, secret_releases: Iterable[str] = ()) -> None:
        self.settings = settings
        self.secret_releases = frozenset(secret_releases)
        """The releases whose values hold a secret of the stack file."""
        self._resolved: Awaitable[MeshSettings] | None = None
        self._gates: list[asyncio.Future[Any]] = []

    @classmethod
    def of(cls, given: "SettingsInput") -> "CheckedSettings":
        """Raises Refusal, with every finding, before any resource exists."""
        if isinstance(given, CheckedSettings):
            return given
        review = review_settings(given or {})
        report(for_deployment(review.findings))
        checked = cls(review.settings)
        if outputs := list(outputs_in(review.settings)):
            checked._resolved = checked.require(checked._check_again(outputs, review.findings))
        return checked

    def require(self, gate: Coroutine[Any, Any, Any]) -> "asyncio.Future[Any]":
        """No object or release is touched until `gate` has returned. It refuses by raising."""
        self._gates.append(asyncio.ensure_future(gate))
        return self._gates[-1]

    async def passed(self) -> list[pulumi.Resource]:
        """Fits `depends_on`, which makes a resource wait without recording a dependency."""
        await asyncio.gather(*self._gates)
        return []

    async def resolved(self) -> MeshSettings:
        """The settings with the value of every Output that this run knows."""
        return await self._resolved if self._resolved else self.settings

    async def _check_again(self, outputs: list[pulumi.Output[Any]], earlier: list[Finding]) -> MeshSettings:
        known = {id(output): await output.future() for output in outputs if await output.is_known()}
        review = review_settings(as_data(self.settings, known))
        findings = for_deployment(finding for finding in review.findings if finding not in earlier)
        has_secrets = any([await output.is_secret() for output in outputs])
        report(map(_without_value, findings) if has_secrets else findings)
        return review.settings


SettingsInput: TypeAlias = CheckedSettings | MeshSettings | Mapping[str, Any] | None


def stack_settings() -> CheckedSettings:
    """The `linkerd:` settings of the running stack. Raises Refusal, with every finding."""
    # pulumi.Config cannot list keys, and a misspelt one must be noticed.
    values = {**runtime_config.get_config_env(), **runtime_config.CONFIG.get()}
    config = Config(values, set(filter(runtime_config.is_config_secret, values)))
    review = review_config(config, files_in(Path()))
    secret = [name for name in RELEASE_SETTINGS if config.is_secret(name)]
    secret_values = tuple(f"{name}.values." for name in secret)
    report(_without_value(f) if f.path.startswith(secret_values) else f for f in for_deployment(review.findings))
    return CheckedSettings(review.settings, secret)


def _without_value(finding: Finding) -> Finding:
    return replace(finding, message=re.sub(r"^got .*; (?=expected)", "", finding.message))
