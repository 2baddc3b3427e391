"""`linkerd-stack adopt`, as far as it goes with no cluster."""

import json

import pytest
from click.testing import CliRunner

from linkerd_stack.cli.main import main

RELEASE = {"attributes": {"name": "mesh", "namespace": "linkerd", "chart": "linkerd-control-plane"}}
STATE = {"version": 4, "resources": [{"mode": "managed", "type": "helm_release", "name": "a", "instances": [RELEASE]}]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "__main__.py").touch()
    (tmp_path / "Pulumi.prod.yaml").write_text("config:\n  kubernetes:context: prod\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "arguments", [[], ["-", "--helm"], ["absent.tfstate"], ["-", "--config-file=Pulumi.prod.yaml"]]
)
def test_a_wrong_call_exits_with_2(project, arguments):
    assert CliRunner().invoke(main, ["adopt", *arguments]).exit_code == 2


@pytest.mark.parametrize(
    ("state", "arguments", "code"),
    [
        (json.dumps(STATE)[:-9], [], "state-unreadable"),
        ('{"version": 4, "resources": []}', [], "no-mesh"),
        (json.dumps(STATE), ["--context=other"], "settings-exist"),
        (json.dumps(STATE), [], "cluster-unreadable"),
    ],
)
def test_a_refusal_writes_nothing(project, state, arguments, code):
    before = {file: file.read_bytes() for file in project.iterdir()}
    result = CliRunner().invoke(main, ["adopt", "-", "--yes", "--json", *arguments], input=state)
    assert (result.exit_code, [finding["code"] for finding in json.loads(result.stdout)["findings"]]) == (1, [code])
    assert {file: file.read_bytes() for file in project.iterdir()} == before
