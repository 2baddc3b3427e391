import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement

from tests.lab.programs import CHECKOUT


def test_the_wheel_runs_a_users_program_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert sorted(path.name.partition("-")[0] for path in (tmp_path / "site").iterdir()) == ["linkerd_stack"] * 2
    assert (tmp_path / "site/linkerd_stack/checks/chart_keys.json").exists()

    project = shutil.copytree(CHECKOUT / "examples/own-program", tmp_path / "project")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=project, env=env, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout


def test_the_stack_installs_what_the_wheel_needs():
    lines = (CHECKOUT / "requirements.txt").read_text().splitlines()
    stack = {each.name: each for each in (Requirement(line) for line in lines if not line.startswith("#"))}
    for needed in map(Requirement, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]):
        pins = [each.version for each in stack[needed.name].specifier if each.operator == "=="]
        assert pins[0] in needed.specifier if pins else stack[needed.name].specifier == needed.specifier
