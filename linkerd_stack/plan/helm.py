"""The objects that a release's chart produces, from `helm template`."""

import subprocess
from typing import NoReturn

import yaml

from linkerd_stack.findings import Refused, error
from linkerd_stack.render.objects import Object
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.trust import ENCRYPTED
from linkerd_stack.testing import Resource
from linkerd_stack.versions import DEFAULT_VERSION


def render_release(release: Resource, values: str, settings: MeshSettings) -> list[Object]:
    inputs = release.public_inputs
    if inputs.get("values") == ENCRYPTED:
        _refuse(release, "its values hold a secret, which only Pulumi can read")
    major, minor = max(settings.version.kubernetes, DEFAULT_VERSION.kubernetes)
    flags = {
        "namespace": inputs.get("namespace"),
        "version": inputs.get("version"),
        "repo": inputs.get("repositoryOpts", {}).get("repo"),
        "kube-version": f"{major}.{minor}.0",
        "values": "-",
    }
    options = [f"--{flag}={value}" for flag, value in flags.items() if value]
    try:
        run = subprocess.run(
            ["helm", "template", *options, "--", inputs["name"], inputs["chart"]],
            input=values,
            capture_output=True,
            encoding="utf-8",
        )
    except FileNotFoundError:
        _refuse(release, "`helm` is not on PATH")
    if run.returncode:
        _refuse(release, run.stderr.strip())
    objects = [manifest for manifest in yaml.load_all(run.stdout, yaml.CSafeLoader) if manifest]
    return [_without_secret_data(manifest) for manifest in objects]


def _without_secret_data(manifest: Object) -> Object:
    hidden = ("data", "stringData") if manifest.get("kind") == "Secret" else ()
    return {key: ENCRYPTED if key in hidden else value for key, value in manifest.items()}


def _refuse(release: Resource, why: str) -> NoReturn:
    raise Refused([error("render-failed", "", f"{release.inputs['name']} cannot be rendered: {why}.")]) from None
