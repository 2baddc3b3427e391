"""`rotate` in pull requests, and `status`, on a simulated mesh."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from linkerd_stack.cli.main import main
from linkerd_stack.operations import stack as stack_module
from linkerd_stack.operations.edits import write
from linkerd_stack.operations.rotation.edits import rotation_edit
from linkerd_stack.settings.authorities import authorities
from linkerd_stack.settings.files import files_in
from tests.simulated_mesh import HOUR, SimulatedClient, SimulatedMesh

PLAIN = "# Production.\nconfig:\n    linkerd:ha: false   # for now\n"


@dataclass
class Project:
    mesh: SimulatedMesh
    file: Path

    def run(self, *args):
        result = CliRunner().invoke(main, args, catch_exceptions=False)
        return result.exit_code, result.output

    def json(self, *args):
        result = CliRunner().invoke(main, [*args, "--json"], catch_exceptions=False)
        report = json.loads(result.stdout)
        assert result.exit_code == any(each["severity"] == "error" for each in report["findings"])
        return report | {"codes": [each["code"] for each in report["findings"]]}

    def add(self, text):
        self.file.write_text(self.file.read_text() + text)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(SimulatedMesh(), tmp_path / "Pulumi.prod.yaml")
    project.file.write_text(PLAIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stack_module, "Client", lambda target: SimulatedClient(project.mesh.objects()))
    return project


def trust_text(*roots, signer):
    return (
        "    linkerd:trust:\n      roots:\n"
        + "".join(f"        - name: {name}\n" for name in roots)
        + f"      signer: {signer}\n"
    )


def test_each_call_writes_the_next_edit_or_says_what_comes_first(project):
    mesh = project.mesh

    def rotate(expected_file, *codes):
        assert project.json("rotate", "--to=next")["codes"] == list(codes)
        assert project.file.read_text() == PLAIN + expected_file

    added, signing, retired = (
        trust_text("initial", "next", signer="initial"),
        trust_text("initial", "next", signer="next"),
        trust_text("next", signer="next"),
    )
    rotate(added)
    rotate(added, "not-applied")
    mesh.up("initial", "next")
    rotate(added, "signer-not-trusted")
    mesh.restart_all()
    rotate(signing)
    rotate(signing, "not-applied")
    mesh.up("initial", "next", signer="next")
    rotate(signing, "root-in-use")
    mesh.restart_all()
    rotate(retired)
    rotate(retired, "not-applied")
    mesh.up("next")
    rotate(retired, "stale-bundle")
    mesh.restart_all()
    assert project.json("rotate", "--to=next")["done"]


@pytest.mark.parametrize(("authority", "steps"), [("identity", 9), ("webhook", 7)])
def test_a_dry_run_prints_the_steps_and_changes_nothing(project, authority, steps):
    code, output = project.run("rotate", "--apply", "--dry-run", f"--authority={authority}")
    assert (code, project.file.read_text()) == (0, PLAIN)
    assert "1. Add the root `root-20" in output
    assert output.splitlines()[-1].startswith(f"  {steps}. ")


def test_a_rotation_is_reversed_through_the_same_gates(project):
    mesh = project.mesh
    mesh.up("initial", "next")
    mesh.restart_all()
    mesh.up("initial", "next", signer="next")
    mesh.restart_all()
    project.add(trust_text("initial", "next", signer="next"))
    assert project.json("rotate", "--reverse")["edited"]
    mesh.up("initial", "next")
    assert project.json("rotate", "--reverse")["codes"] == ["root-in-use"]
    mesh.restart_all()
    project.run("rotate", "--reverse")
    assert project.file.read_text() == PLAIN + trust_text("initial", signer="initial")


def test_reversing_an_edit_that_was_never_applied_takes_it_back(project):
    project.run("rotate")
    project.run("rotate", "--reverse")
    assert project.file.read_text() == PLAIN + trust_text("initial", signer="initial")
    assert project.json("rotate", "--reverse")["done"]


def test_reverse_does_not_go_on_to_retire_the_old_root(project):
    project.mesh.up("initial", "next", signer="next")
    project.add(trust_text("next", signer="next"))
    assert "restore it there" in project.run("rotate", "--reverse")[1]


@pytest.mark.parametrize("roots", [("next", "initial"), ("initial", "next", "third")])
def test_it_does_not_guess_which_root_to_remove(project, roots):
    project.mesh.up("initial", *(name for name in roots if name != "initial"))
    project.add(trust_text(*roots, signer="initial"))
    assert project.json("rotate")["codes"] == ["rotation-unclear"]


def supplied(project, more=""):
    Path("root.pem").write_text(project.mesh.roots["initial"].certificate_pem)
    return f"  linkerd:trust:\n    roots:\n      - {{name: corp, certificateFile: root.pem{more}}}\n"


def test_a_retired_root_takes_its_key_along(project):
    project.mesh.up("initial", "next", signer="next")
    project.mesh.restart_all()
    keys = "  linkerd:trustKeys:\n    corp:\n      secure: v1:abc\n"
    project.file.write_text(f"config:\n{keys}{supplied(project)}      - name: next\n    signer: next\n")
    project.file.chmod(0o640)
    assert project.json("rotate")["codes"] == []
    assert project.file.read_text() == "config:\n  linkerd:trust:\n    roots:\n      - name: next\n    signer: next\n"
    assert project.file.stat().st_mode & 0o777 == 0o640


def test_an_outside_issuer_is_not_replaced_by_a_generated_root_unasked(project):
    project.file.write_text("config:\n" + supplied(project, ", issuerRef: {name: vault}"))
    assert project.json("rotate")["codes"] == ["root-needed"]
    assert project.json("rotate", "--to=own")["edited"]


def test_an_authority_that_shares_an_anchor_is_left_as_it_was(project):
    project.add("    trust: &both {roots: [{name: initial, validity: 9000h}]}\n    linkerd:webhookTrust: *both\n")
    project.run("rotate", "--to=2027")
    assert project.file.read_text() == PLAIN + (
        "    trust: &both {roots: [{name: initial, validity: 9000h}, "
        '{name: "2027", validity: 9000h}], signer: initial}\n'
        "    linkerd:webhookTrust: {roots: [{name: initial, validity: 9000h}]}\n"
    )


def test_settings_from_the_project_file_are_carried_into_the_edit(project):
    Path("Pulumi.yaml").write_text("name: linkerd\nconfig:\n  linkerd:trust:\n    value: {duration: 72h}\n")
    project.run("rotate")
    assert "      duration: 72h\n" in project.file.read_text()


def test_an_expired_signer_is_replaced_in_the_first_edit(project):
    project.mesh = SimulatedMesh(age=3 * HOUR, root_life=2 * HOUR)
    assert "signer-expired" in project.json("status")["codes"]
    assert len(project.json("rotate", "--to=next")["steps"]) == 5
    assert project.file.read_text() == PLAIN + trust_text("initial", "next", signer="next")


@pytest.mark.parametrize(
    "args",
    [
        ["rotate", "--to=Big"],
        ["rotate", "--to=a", "--reverse"],
        ["rotate", "--authority=viz"],
        ["restart", "--timeout=1d"],
    ],
)
def test_a_wrong_call(project, args):
    assert project.run(*args)[0] == 2


def test_status_of_a_healthy_mesh(project):
    report = project.json("status")
    assert (report["codes"], report["rotations"], report["pods"]) == ([], [], {"meshed": 5, "stale": 0})
    assert [(row["kind"], row["verifies"]) for row in report["certificates"]] == [
        ("root", True),
        ("issuer", True),
        ("root", True),
        *[("webhook", True)] * 3,
    ]
    assert "verifies under initial" in project.run("status")[1]


def test_an_issuer_ends_no_later_than_its_root(project):
    project.mesh = SimulatedMesh(root_life=30 * HOUR)
    report = project.json("status")
    assert report["certificates"][1]["expires"] == report["certificates"][0]["expires"]
    assert report["codes"] == ["root-expiring"]


@pytest.mark.parametrize(
    ("mesh", "flags", "exit_code"),
    [
        ({"root_life": 30 * 24 * HOUR}, [], 0),
        ({"root_life": 30 * 24 * HOUR}, ["--min-root-days=31"], 1),
        ({"root_life": 13 * 24 * HOUR}, [], 1),
        ({"age": 27 * HOUR}, [], 0),
        ({"age": 29 * HOUR}, [], 1),
        ({"age": 29 * HOUR}, ["--min-issued=12h"], 0),
    ],
)
def test_status_fails_past_a_threshold(project, mesh, flags, exit_code):
    project.mesh = SimulatedMesh(**mesh)
    assert project.run("status", *flags)[0] == exit_code


def test_status_shows_a_chain_that_does_not_verify(project):
    project.mesh.servers["linkerd-sp-validator"] = project.mesh.server_certificate("linkerd-sp-validator", None)
    report = project.json("status")
    assert [row["name"] for row in report["certificates"] if not row["verifies"]] == ["linkerd-sp-validator"]
    assert report["codes"] == ["issued-certificate"]


def test_status_shows_progress_stale_pods_and_machines(project):
    mesh = project.mesh
    project.add(trust_text("initial", "next", signer="initial"))
    mesh.up("initial", "next")
    (web,) = mesh.of("web")
    mesh.restart_all()
    mesh.pods.append(web)
    mesh.of("cart")[0].version = "edge-25.10.7"
    for name, ready in {"up": "True", "down": "False"}.items():
        machine = {
            "metadata": {"name": name, "namespace": "shop"},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        }
        mesh.more.append({"apiVersion": "workload.linkerd.io/v1beta1", "kind": "ExternalWorkload", **machine})

    report = project.json("status")
    assert [(each["phase"], each["new"], len(each["steps"])) for each in report["rotations"]] == [("trust", "next", 7)]
    assert {row["workload"]: row["reasons"] for row in report["staleWorkloads"]} == {
        "shop/deployment/cart": ["version"],
        "shop/deployment/web": ["bundle"],
    }
    assert report["machines"] == {"total": 2, "notReady": ["shop/down"]}
    flags = ["--max-stale-pods=2", "--max-stale-pods=1", "--max-unready-machines=0"]
    assert [project.run("status", flag)[0] for flag in flags] == [0, 1, 1]


def test_rotate_overrides_a_shared_file_and_never_edits_it(project):
    shared = "config:\n  linkerd:trust: {roots: [{name: initial}], duration: 72h}\n"
    Path("base.yaml").write_text(shared)
    project.add("    linkerd:extends: base.yaml\n")
    before = project.file.read_text()
    assert project.json("rotate", "--to=next", "--config-file=base.yaml")["codes"] == ["shared-file"]
    Path("Pulumi.dev.yaml").symlink_to(project.file)
    assert project.json("rotate", "--to=next", "--stack=prod")["codes"] == ["shared-file"]
    Path("Pulumi.dev.yaml").unlink()
    assert project.json("rotate", "--to=next")["codes"] == []
    assert project.file.read_text() == before + trust_text("initial", "next", signer="initial")
    assert Path("base.yaml").read_text() == shared


@pytest.mark.parametrize(("record", "exit_code"), [(True, 0), (False, 1)])
def test_diff_accepts_a_whole_rotation_only_with_the_record_that_apply_writes(project, record, exit_code):
    Path("before.yaml").write_text(PLAIN)
    project.add(trust_text("initial", "next", signer="next"))
    stack = stack_module.load_stack(project.file.name, files_in(Path()))
    at = SimpleNamespace(phase="retire", old="initial", new="next", shared=None)
    write(rotation_edit(stack, authorities(stack.settings)["identity"], at, record=record))
    code, output = project.run("diff", "before.yaml")
    assert (code, "finished rotation from `initial` to `next`" in output) == (exit_code, record)
    # The record is only a claim, and the cluster still has the old trust anchor alone.
    assert project.json("rotate", "--dry-run")["codes"] != []
