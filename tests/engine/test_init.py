"""A project that `init` wrote, on the package as its own requirements install it."""

import json

import pytest
import yaml

from tests.lab.programs import CHECKOUT, charts
from tests.unit.cli.test_init import pip_install, requirement, run


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_a_new_project_installs_a_mesh_from_its_shared_files(lab, tmp_path, monkeypatch, source):
    cluster = lab.cluster(cert_manager=False)
    stack = lab.stack(cluster, name="dev")
    salt = yaml.safe_load(stack.file.read_text())["encryptionsalt"]
    for name in ("__main__.py", "Pulumi.yaml", stack.file.name):
        (stack.dir / name).unlink()
    if source == "wheel":
        run("", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=CHECKOUT)
    pip_install(next(tmp_path.glob("*.whl"), f"git+{CHECKOUT.as_uri()}"), tmp_path / "first")
    monkeypatch.chdir(stack.dir)
    run(tmp_path / "first", "linkerd_stack", "init", "--stack=dev")
    pip_install(requirement(), site := stack.dir.parent / "site")
    stack.env["PYTHONPATH"] = str(site)

    context = cluster.kubectl("config", "current-context").stdout.strip()
    own = stack.file.read_text().replace('context: "dev"', f"context: {context}")
    stack.file.write_text(own.replace("mesh/base.yaml", "mesh/base.yaml, mesh/lab.yaml") + f"encryptionsalt: {salt}\n")
    in_the_lab = {
        "linkerd:charts": {"path": str(charts("2.20"))},
        "linkerd:certManager": {"charts": {"path": str(charts("cert-manager"))}},
        "linkerd:helm": {"wait": False},
        "linkerd:namespaces": {"shop": {"create": True, "inject": True}},
    }
    (stack.dir / "mesh/lab.yaml").write_text(json.dumps({"config": in_the_lab}))

    stack.up()
    cluster.wait_for_mesh()
    assert cluster.get("namespace", "shop")["metadata"]["annotations"]["linkerd.io/inject"] == "enabled"
    assert "Rotation: none under way" in stack.cli("status").stdout
