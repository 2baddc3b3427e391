"""OpenTofu in a copy of a configuration folder, with providers from the lab."""

import json
import shutil

from tests.lab.programs import LAB, MissingError

PROVIDERS = LAB / "tofu-providers"


class Tofu:
    def __init__(self, cluster, source, folder, variables):
        if not PROVIDERS.is_dir():
            raise MissingError("engine", PROVIDERS.name)
        self._cluster, self.dir = cluster, folder
        self.state_file = folder / "terraform.tfstate"
        shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".terraform*"))
        (folder / "lab.tfrc").touch()
        self.env = cluster.env | {
            "TF_CLI_CONFIG_FILE": str(folder / "lab.tfrc"),
            "TF_CLI_ARGS": "-no-color",
            "TF_INPUT": "false",
            "KUBE_CONFIG_PATH": str(cluster.kubeconfig),
            "TF_VAR_kubeconfig": str(cluster.kubeconfig),
        }
        self._variables = {}
        self.configure(**variables)
        self.run("init", f"-plugin-dir={PROVIDERS}")

    def configure(self, **variables):
        """Sets these variables, and keeps the others."""
        self._variables |= variables
        (self.dir / "lab.auto.tfvars.json").write_text(json.dumps(self._variables, default=str))

    def run(self, *args, **options):
        return self._cluster.run("tofu", *args, cwd=self.dir, env=self.env, **options)

    def plan(self, *flags, **options):
        return self.run("plan", *flags, **options)

    def apply(self, *flags, **options):
        return self.run("apply", "-auto-approve", *flags, **options)

    def destroy(self, *flags, **options):
        return self.run("destroy", "-auto-approve", *flags, **options)
