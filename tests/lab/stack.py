"""A Pulumi stack in a temporary project, on the checkout's code."""

import copy
import json
import shutil
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.lab.programs import CHECKOUT, LAB, charts

PLUGINS = (
    "pulumi-language-python",
    "pulumi-resource-kubernetes",
    "pulumi-resource-tls",
    "pulumi-resource-random",
)


class Stack:
    def __init__(self, sandbox, folder, name, program):
        self._sandbox, self.name = sandbox, name
        self.dir = folder / "project"
        self.file = self.dir / f"Pulumi.{name}.yaml"
        self.env = sandbox.env | {
            "PULUMI_HOME": str(folder / f"home-{name}"),  # It holds which stack is selected.
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "lab",
        }
        self.defaults = {}
        if not self.dir.exists():
            self.dir.mkdir()
            (self.dir / "venv").symlink_to(sys.prefix)
        self.use_code(CHECKOUT, program)
        self.pulumi("stack", "init", name)

    def use_code(self, code, program=None):
        """From now on, the project is that of the folder `code`, and imports from there."""
        self.env["PYTHONPATH"] = str(code)
        shutil.copy(code / "Pulumi.yaml", self.dir)
        program = program or code / "__main__.py"
        text = program.read_text("utf-8") if isinstance(program, Path) else program
        (self.dir / "__main__.py").write_text(text, "utf-8")

    def configure(self, settings):
        self._write(settings, keep=_holds_secret)

    def change(self, settings):
        """Replaces these keys only, so that what a command has written to the file stays."""
        self._write(settings, keep=lambda value: True)

    def _write(self, settings, keep):
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        stack_file = yaml.load(self.file)
        kept = {k: v for k, v in stack_file.get("config", {}).items() if keep(v)}
        given = {k if ":" in k else f"linkerd:{k}": copy.deepcopy(v) for k, v in settings.items()}
        config = kept | given
        for key, default in self.defaults.items():
            config[key] = default | config.get(key, {}) if isinstance(default, dict) else config.get(key, default)
        yaml.dump(stack_file | {"config": _with_lab_defaults(config)}, self.file)

    def set_secret(self, key, value, *, path=False):
        self.pulumi("config", "set", "--secret", *(["--path"] if path else []), key, input=value)

    def run(self, *args, **options):
        return self._sandbox.run(*args, **{"cwd": self.dir, "env": self.env} | options)

    def start(self, *args, **options):
        return self._sandbox.start(*args, **{"cwd": self.dir, "env": self.env} | options)

    def cli(self, *args, **options):
        return self.run(sys.executable, "-m", "linkerd_stack", *args, **options)

    def pulumi(self, *args, **options):
        return self.run("pulumi", "--non-interactive", "--color=never", *args, **options)

    def preview(self, *flags, **options):
        return self.pulumi("preview", *flags, **options)

    def up(self, *flags, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **options)

    def refresh(self, *flags, **options):
        return self.pulumi("refresh", "--yes", "--skip-preview", *flags, **options)

    def destroy(self, *flags, **options):
        return self.pulumi("destroy", "--yes", "--skip-preview", *flags, **options)

    def destroy_anyway(self):
        """Even if meshed pods remain."""
        uid = self.run("kubectl", "get", "namespace", "kube-system", "--output=jsonpath={.metadata.uid}").stdout
        return self.destroy(env=self.env | {"LINKERD_STACK_ACKNOWLEDGE": f"meshed-pods-remain@{uid[:8]}"})

    def outputs(self, *flags):
        return json.loads(self.pulumi("stack", "output", "--json", *flags).stdout)

    def export(self, *flags):
        return json.loads(self.pulumi("stack", "export", *flags).stdout)


def _with_lab_defaults(config):
    version = str(config.get("linkerd:version", "2.20"))
    if "linkerd:charts" not in config:
        known = (LAB / "charts" / version).is_dir()
        config["linkerd:charts"] = {"path": str(charts(version if known else "2.20"))}
    config.setdefault("linkerd:helm", {}).setdefault("wait", False)
    if config.get("linkerd:certManager", {}).get("install"):
        config["linkerd:certManager"].setdefault("charts", {"path": str(charts("cert-manager"))})
    return config


def _holds_secret(value):
    return isinstance(value, dict) and ("secure" in value or any(map(_holds_secret, value.values())))
