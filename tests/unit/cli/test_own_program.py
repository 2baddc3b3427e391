"""The commands, on a program that has its settings in code."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from linkerd_stack.automation import PulumiStack
from linkerd_stack.cli.main import main
from linkerd_stack.findings import Refused
from linkerd_stack.operations.stack import load_stack
from linkerd_stack.own_program.standard import is_standard
from linkerd_stack.settings.config import Config
from linkerd_stack.settings.files import files_in
from tests.lab.programs import CHECKOUT, require
from tests.support import root

STACK = "Pulumi.prod.yaml"
VERSION = '"version": "2.20"'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    require("unit", "git")
    monkeypatch.chdir(shutil.copytree(CHECKOUT / "examples/own-program", tmp_path / "infra"))
    Path(STACK).write_text("config:\n  platform:context: east\n")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    commit()


def commit():
    subprocess.run(["git", "add", "--all", ".."], check=True)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, "commit", "--quiet", "--message=Change"], check=True)


def edit(old, new, file="mesh.py"):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def add(setting):
    edit(VERSION, f"{VERSION}, {setting}")


def run(*arguments):
    return json.loads(CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False).stdout)


def places(*arguments):
    return [(each["code"], each["file"], each["line"]) for each in run(*arguments)["findings"]]


def diff():
    (stack,) = run("diff", "HEAD")["stacks"]
    return stack["verdict"], " ".join(reason["message"] for reason in stack["reasons"])


def loaded():
    return load_stack(STACK, files_in(Path()))


def test_check_finds_a_mistake_in_code():
    edit("    context =", "    print('not JSON')\n    context =")
    assert places("check") == []
    add('"trustDomian": "a.example"')
    assert places("check") == places("plan") == [("unknown-setting", "mesh.py", 13)]
    assert diff()[0] == "dangerous"


def test_check_names_a_stack_files_setting_that_the_program_ignores():
    Path(STACK).write_text("config:\n  platform:context: east\n  linkerd:ha: false\n")
    assert places("check") == [("ignored-setting", STACK, 3)]
    assert diff()[0] == "no change"


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        ("import pulumi\n", "import pulumi  # the SDK\n", "no change", ""),
        (VERSION, f'{VERSION}, "trustDomain": "other.example"', "dangerous", "trust-domain-changed"),
        (VERSION, f'{VERSION}, "namespaces": {{"shop": {{"create": True}}}}', "safe", "shop is created"),
        ("cluster_identifier=context", "cluster_identifier='other'", "dangerous", "clusterIdentifier changes"),
        ('LinkerdMesh("mesh"', 'LinkerdMesh("new"', "disruptive", "renamed"),
        ("    context =", "    return\n    context =", "dangerous", "`mesh` is gone"),
        ("    context =", "    {}['vpc']\n    context =", "disruptive", "KeyError"),
    ],
)
def test_diff_runs_each_sides_own_code(old, new, verdict, words):
    edit(old, new)
    found, reasons = diff()
    assert (found, words in reasons) == (verdict, True), reasons


def test_diff_follows_an_import_from_elsewhere_in_the_repository():
    Path("../company.py").write_text("DOMAIN = 'a.example'\n")
    edit("import pulumi\n", "import sys\nsys.path.append(__file__.rsplit('/', 2)[0])\nimport company, pulumi\n")
    add('"trustDomain": company.DOMAIN')
    commit()
    assert diff()[0] == "no change"
    edit("a.example", "b.example", "../company.py")
    assert diff()[0] == "dangerous"


def test_outputs_are_named_and_the_rest_is_still_compared():
    outputs = {
        "clusterNetworks": "[OUT('10.0.0.0/8')]",
        "controlPlane": "{'values': {'podAnnotations': {'a': pulumi.Output.secret('hunter2')}}}",
        "trust": f"{{'roots': [{{'name': 'mine', 'certificate': OUT({(own := root()).certificate_pem!r})}}]}}",
        "trustKeys": f"{{'mine': pulumi.Output.secret({own.key_pem!r})}}",
        "externalWorkloads": "[{'name': 'db', 'namespace': 'a', 'ports': [{'port': 1}], "
        "'machines': {'a': OUT('10.9.0.1')}}]",
    }
    add(", ".join(f"{key!r}: {value}".replace("OUT", "pulumi.Output.from_input") for key, value in outputs.items()))
    commit()
    assert diff() == ("no change", "")
    add('"trustDomain": "other.example"')
    verdict, reasons = diff()
    assert (verdict, "clusterNetworks[0]" in reasons, "hunter2" in reasons) == ("dangerous", True, False)
    with pytest.raises(Refused, match=r"Outputs in clusterNetworks.*settings-unknown"):
        loaded()


def test_a_program_that_cannot_run_here_is_not_called_fine():
    edit("    context =", "    {}['vpc']\n    context =")
    assert places("check") == places("status") == [("program-failed", "mesh.py", 9)]


def test_commands_on_a_cluster_get_the_programs_settings_and_its_provider():
    add('"controlPlane": {"namespace": "mesh"}')
    assert (loaded().settings.control_plane.namespace, loaded().target().context) == ("mesh", "east")
    before = Path(STACK).read_text()
    assert places("rotate") == places("rotate", "--apply") == [("settings-in-code", "mesh.py", None)]
    assert Path(STACK).read_text() == before


def test_a_providers_secret_comes_from_pulumi(monkeypatch):
    Path(STACK).write_text("config:\n  platform:context: {secure: v1}\n")
    monkeypatch.setattr(PulumiStack, "config", lambda _: Config({"platform:context": "west"}))
    assert loaded().target().context == "west"


def test_adopt_refuses_settings_that_it_cannot_edit():
    before = Path(STACK).read_text()
    assert places("adopt", "--helm", "--yes") == [("settings-in-code", "mesh.py", None)]
    assert Path(STACK).read_text() == before
    assert places("adopt", "--helm", "--stack=new") == [("program-failed", "mesh.py", 9)]


def test_two_meshes_are_both_checked_and_never_confused():
    edit("    pulumi.export", "    LinkerdMesh('second', {'ha': False})\n    pulumi.export")
    assert places("restart") == [("several-meshes", "__main__.py", None)]
    assert diff()[0] == "safe"
    edit("'ha'", "'hA'")
    assert places("check") == [("unknown-setting", "mesh.py", 13)]


def test_a_program_that_passes_on_the_stacks_settings_is_judged_by_the_file():
    edit("from linkerd_stack.args", "from linkerd_stack.program import stack_settings\nfrom linkerd_stack.args")
    edit('"mesh", settings', '"mesh", stack_settings()')
    assert (places("check"), loaded().in_code, loaded().target().context) == ([], None, "east")
    Path(STACK).write_text("config:\n  platform:context: east\n  linkerd:hA: false\n")
    assert ("unknown-setting", STACK, 3) in places("check")


@pytest.mark.parametrize(
    ("old", "new", "standard"),
    [
        ("", "", True),
        ("from components", "from linkerd_stack.components", True),
        ('"linkerd", checked', '"linkerd", {}', False),
        ('"linkerd", checked', '"linkerd", checked, opts', False),
        ("if checked", "checked = other\nif checked", False),
        ("import pulumi", "import pulumi, more_meshes", False),
    ],
)
def test_only_a_plain_program_is_spared_the_run(old, new, standard):
    assert is_standard(lambda _: (CHECKOUT / "__main__.py").read_text().replace(old, new).encode()) == standard


def test_check_takes_the_limit_of_status_for_a_trust_anchors_end():
    own = root(days=70)
    add(f"'trust': {{'roots': [{{'name': 'a', 'secretName': 'a', 'certificate': {own.certificate_pem!r}}}]}}")
    assert run("check")["findings"] == []
    (finding,) = run("check", "--min-root-days=90")["findings"]
    assert (finding["code"], finding["severity"]) == ("root-expiring", "error")
