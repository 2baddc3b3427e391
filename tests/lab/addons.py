"""The real Terraform module, cut down to its Linkerd files, and a repository with the lab's charts."""

import json
import shutil
import sys

import yaml

from tests.lab.programs import LAB, MissingError, charts

MODULE = LAB / "terraform-kubernetes-addons"
PORT = 8879
REPOSITORY = f"http://127.0.0.1:{PORT}"
FILES = ("linkerd.tf", "linkerd2-cni.tf", "linkerd-viz.tf", "locals.tf", "variables.tf")
PROVIDERS = {
    name: {"source": f"registry.terraform.io/hashicorp/{name}"} for name in ("helm", "kubernetes", "kubectl", "tls")
}


def serve_charts(cluster, *versions):
    """Starts a chart repository inside the cluster's namespaces, at REPOSITORY."""
    folder = cluster.dir / "repository"
    cluster.helm("package", f"--destination={folder}", *(each for name in versions for each in charts(name).iterdir()))
    cluster.helm("repo", "index", folder)
    server = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={folder}", str(PORT)]
    cluster.sandbox.daemon("repository", *server)
    probe = ["show", "chart", "linkerd-crds", f"--repo={REPOSITORY}"]
    cluster.wait_until(lambda: cluster.helm(*probe, check=False).returncode == 0, "the chart repository")


def configuration(folder, version):
    """The module is two levels down. The variables `linkerd`, `cni` and `viz` are its three maps of settings."""
    if not MODULE.is_dir():
        raise MissingError("engine", MODULE.name)
    addons = folder / "platform" / "addons"
    addons.mkdir(parents=True)
    for name in FILES:
        shutil.copy(MODULE / name, addons)
    dependencies = [
        {"name": chart.name, "repository": REPOSITORY, "version": _version_of(chart)}
        for chart in charts(version).iterdir()
    ]
    (addons / "helm-dependencies.yaml").write_text(json.dumps({"dependencies": dependencies}))
    _write(addons, locals={"kube-prometheus-stack": {"enabled": False}})

    variables = {name: {"type": "any", "default": {}} for name in ("linkerd", "cni", "viz")}
    settings = {"linkerd": "${var.linkerd}", "linkerd2-cni": "${var.cni}", "linkerd-viz": "${var.viz}"}
    addons_call = {"source": "./addons", "helm_defaults": {"wait": False}, **settings}
    _write(addons.parent, variable=variables, module={"addons": addons_call})
    platform_call = {"source": "./platform", "for_each": {"eu": 1}, **{name: f"${{var.{name}}}" for name in variables}}
    _write(folder, variable=variables, module={"platform": platform_call})
    return folder


def _version_of(chart):
    return str(yaml.safe_load((chart / "Chart.yaml").read_bytes())["version"])


def _write(folder, **blocks):
    (folder / "main.tf.json").write_text(json.dumps({"terraform": {"required_providers": PROVIDERS}, **blocks}))
