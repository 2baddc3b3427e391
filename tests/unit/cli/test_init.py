import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from linkerd_stack.cli.main import main
from tests.lab.programs import CHECKOUT, require

URL = "git+https://git.example/linkerd-stack.git@v1"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*arguments):
    report = json.loads(CliRunner().invoke(main, ["init", *arguments, "--json"], catch_exceptions=False).stdout)
    return report | {"codes": [each["code"] for each in report["findings"]]}


def everything():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def requirement(project="."):
    return Path(project, "requirements.txt").read_text().splitlines()[1]


def test_every_stack_passes_check_and_the_schema():
    assert init("--source", URL, "-s", "dev", "-s", "acme/linkerd/prod.eu", "-s", "010")["codes"] == []
    checked = CliRunner().invoke(main, ["check"]).output
    assert checked == "No findings in Pulumi.010.yaml, Pulumi.dev.yaml, Pulumi.prod.eu.yaml.\n"
    for path in [*Path().glob("Pulumi.*.yaml"), Path("mesh/base.yaml")]:
        schema = path.parent / path.read_text().splitlines()[0].partition("$schema=")[2]
        jsonschema.Draft202012Validator(json.loads(schema.read_text())).validate(yaml.safe_load(path.read_text()))


def test_a_second_run_adds_only_what_is_missing():
    Path("requirements.txt").write_text("requests\n")
    assert init("--source", URL, "-s", "live")["codes"] == ["missing-requirement"]
    Path("Pulumi.live.yaml").rename("Pulumi.live.yml")
    Path("mesh/base.yaml").write_text("config: {}\n")
    before = everything()
    assert init()["written"] == []
    assert init("-s", "live", "-s", "test")["written"] == ["Pulumi.test.yaml"]
    assert everything().items() > before.items()


@pytest.mark.parametrize(
    ("existing", "source", "code"),
    [
        ("__main__.py", URL, "project-exists"),
        ("Pulumi.yaml", URL, "project-exists"),
        ("notes", "linkerd-stack", "unknown-source"),
        ("notes", "file:///nowhere/linkerd_stack.whl", "unknown-source"),
        ("notes", f"{URL}\n--index-url=https://other.example", "unknown-source"),
        ("notes", "git+https://me:hunter2@git.example/a.git", "unknown-source"),
    ],
)
def test_a_refusal_writes_nothing(existing, source, code):
    Path(existing).write_text("name: other\n")
    report = init("--source", source)
    assert (report["codes"], list(everything())) == ([code], [existing])
    assert "hunter2" not in str(report)


def test_a_stacks_name_must_be_one_that_pulumi_takes():
    assert CliRunner().invoke(main, ["init", "-s", "dev,prod"]).exit_code == 2
    assert everything() == {}


def test_a_checkout_is_named_by_its_path_with_a_warning():
    assert init()["codes"] == ["local-source"]
    assert requirement() == f"linkerd-stack @ {CHECKOUT.as_uri()}"


def test_in_a_folder_of_a_repository_the_workflows_go_to_the_top_and_work_in_that_folder():
    Path(".git").mkdir()
    init("infra/the mesh", "--source", URL)
    files = [yaml.safe_load(path.read_text()) for path in Path(".github").rglob("*.yml")]
    jobs = [job for file in files for job in file.get("jobs", {"": file.get("runs")}).values()]
    steps = [step for job in jobs for step in job.get("steps", [job])]
    assert all(Path(step["uses"]).exists() for step in steps if step.get("uses", "").startswith("./"))
    words = (
        "pulumi up",
        "pulumi preview --",
        "linkerd-stack check",
        "linkerd-stack diff",
        "status --",
        "venv",
        "pytest",
    )
    for word in words:
        assert {step.get("working-directory") for step in steps if word in step.get("run", "")} == {"infra/the mesh"}
    assert not any("make " in step.get("run", "") for step in steps)


def pip_install(source, site):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", f"--target={site}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True, capture_output=True)


def run(site, *arguments, cwd="."):
    env = os.environ | {"PYTHONPATH": str(site)}
    result = subprocess.run([sys.executable, "-m", *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_from_a_wheel_the_project_passes_plan_and_its_own_test(tmp_path):
    run("", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=CHECKOUT)
    (wheel,) = tmp_path.glob("*.whl")
    pip_install(wheel, site := tmp_path / "site")
    run(site, "linkerd_stack", "init", "project")
    assert Path("project", requirement("project")).read_bytes() == wheel.read_bytes()
    assert "linkerd-control-plane" in run(site, "linkerd_stack", "plan", "--stack=prod", cwd="project")
    assert "2 passed" in run(site, "pytest", "-q", cwd="project")

    next(site.glob("*.dist-info/direct_url.json")).unlink()
    with pytest.raises(AssertionError, match="does not record where it came from"):
        run(site, "linkerd_stack", "init", "as-from-an-index")


@pytest.mark.slow
def test_from_a_git_url_the_project_names_the_same_commit(tmp_path):
    require("unit", "git")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=CHECKOUT, text=True).strip()
    pip_install(f"git+{CHECKOUT.as_uri()}", site := tmp_path / "site")
    run(site, "linkerd_stack", "init", "project")
    assert requirement("project") == f"linkerd-stack @ git+file://localhost{CHECKOUT}@{commit}"
    pip_install(requirement("project"), again := tmp_path / "again")
    assert "2 passed" in run(again, "pytest", "-q", cwd="project")


@pytest.mark.parametrize("name", ["dev", "Dev2", "dev-eu", "development", "devops", "devices-eu", "dev-to-prod"])
def test_only_a_stack_for_development_is_small_and_unprotected(name):
    init("--source", URL, "-s", name)
    config = yaml.safe_load(Path(f"Pulumi.{name}.yaml").read_text())["config"]
    assert ("linkerd:protect" in config) == (name in ("dev", "Dev2", "dev-eu", "development"))


def test_it_says_so_if_the_workflows_are_those_of_another_folder():
    Path(".git").mkdir()
    assert init("first é", "--source", URL)["codes"] == []
    assert init("second", "--source", URL)["codes"] == ["workflows-elsewhere"]
    assert init("first é", "--source", URL)["codes"] == []


def test_it_says_so_if_git_would_commit_the_virtual_environment():
    Path(".gitignore").write_text("node_modules\n")
    assert init("--source", URL)["codes"] == ["venv-not-ignored"]


def test_a_team_may_end_its_file_with_yml():
    init("--source", URL, "-s", "dev")
    Path("teams/shop.yml").write_text("- {name: web}\n")
    assert "teams/shop.yml:1: error" in CliRunner().invoke(main, ["check"]).output
