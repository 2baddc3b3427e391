"""`link`, and `rotate` across linked stacks, on simulated meshes. The project checks trust after every step."""

import os
import re
from itertools import count, cycle, islice
from pathlib import Path
from textwrap import indent

import pytest

from linkerd_stack.checks.changes.snapshots import snapshot_of
from linkerd_stack.checks.guards.trust import trust_objections
from linkerd_stack.findings import errors_in
from linkerd_stack.operations import links as link_rows
from tests.lab.pki import Credential
from tests.lab.programs import CHECKOUT
from tests.simulated_links import Killed, Project
from tests.simulated_mesh import HOUR, SimulatedMesh, certify

LINK = "link -s west --to east"
BOTH = {frozenset({"west/initial", "east/initial"})}
ROTATED = {frozenset({"west/next", "east/initial"})}


@pytest.fixture
def project(monkeypatch, tmp_path):
    return Project(monkeypatch, tmp_path)


@pytest.fixture
def linked(project):
    assert project.run(f"{LINK} --apply")[0] == 0
    return project


def codes(findings):
    return [each.code for each in findings]


def replace_in(project, name, old, new):
    text = project.file(name).read_text()
    assert old in text
    project.file(name).write_text(text.replace(old, new))


def by_pull_requests(project, command):
    """Does what the command's first step says, until it is done. Returns the verdicts of `diff` on each edit."""
    verdicts = []
    for _ in range(25):
        Path("base").mkdir(exist_ok=True)
        for name in project.meshes:
            Path("base", project.file(name)).write_text(project.file(name).read_text())
        report = project.json(command)
        if report["done"]:
            return verdicts
        assert project.json("check")["codes"] == []
        for file in report["editedFiles"]:
            assert report["codes"] == []
            code, output = project.run(f"diff base/{file} --config-file {file}")
            assert (code, "not classified" in output) == (report.get("phase") == "unmirror", False), output
            verdicts.append(output)
        for action, name in re.findall(r"`(pulumi up|linkerd-stack restart) -s (\w+)`", report["steps"][0]):
            project.up(name) if action == "pulumi up" else project.restart(name)
    raise AssertionError(report)


def test_link_by_pull_requests_trusts_first_and_keeps_comments(project):
    before = project.file("west").read_text()
    verdicts = by_pull_requests(project, LINK)
    assert "`east-initial` joins the bundle, so east can vouch for any identity here" in verdicts[0]
    assert "rotation step" not in "".join(verdicts)
    assert project.credentials == {"west": {"east": True}, "east": {"west": True}}
    assert project.trusted("west") == project.trusted("east") == BOTH
    text = project.file("west").read_text()
    assert text.startswith(before)
    assert "      - name: east-initial\n        cluster: east\n        certificate: |\n          -----BEGIN" in text
    assert text.endswith("    name: west\n    links:\n      - name: east\n        stack: east\n")


def test_a_dry_run_lists_every_step_and_changes_nothing(project):
    before = project.file("east").read_text()
    report = project.json(f"{LINK} --apply --dry-run")
    assert (project.file("east").read_text(), project.history, len(report["steps"])) == (before, [], 7)
    assert "`pulumi up -s west`, then `pulumi up -s east`, then `pulumi up -s west`" in report["steps"][-1]


def test_a_one_way_link_stays_one_way_until_asked(project):
    project.run(f"{LINK} --one-way --apply")
    project.run(f"{LINK} --apply")
    assert project.credentials == {"west": {"east": True}, "east": {"west": False}}
    assert project.trusted("east") == BOTH
    project.run(f"{LINK} --two-way --apply")
    assert project.credentials["east"] == {"west": True}


@pytest.mark.parametrize("apply", [True, False])
def test_unlinking_removes_the_links_and_then_the_trust(linked, apply):
    if apply:
        assert linked.json(f"{LINK} --remove --apply")["findings"] == []
    else:
        by_pull_requests(linked, f"{LINK} --remove")
    assert linked.credentials == {"west": {}, "east": {}}
    assert [linked.trusted(name) for name in linked.meshes] == [
        {frozenset({f"{name}/initial"})} for name in linked.meshes
    ]
    assert "are not linked" in linked.run(f"{LINK} --remove")[1]


def test_unlinking_ends_the_calls_and_then_waits_for_the_rules_that_name_the_other_cluster(linked):
    traits = "{export: flat, allow: [{from: [{cluster: west, workload: shop/cart}]}]}"
    web = f"{{name: web, namespace: shop, selector: {{app: web}}, ports: [{{port: 80}}], traits: {traits}}}"
    linked.add("east", f"  linkerd:namespaces: {{shop: {{inject: true}}}}\n  linkerd:workloads: [{web}]\n")
    linked.up("east")
    (refusal,) = linked.json(f"{LINK} --remove --apply")["findings"]
    text = linked.file("east").read_text()
    assert (refusal["code"], refusal["file"], refusal["line"]) == (
        "link-needed",
        "Pulumi.east.yaml",
        text.count("\n"),
    )
    assert all("mirror: false" in linked.file(name).read_text() for name in linked.meshes)
    linked.file("east").write_text(text.replace(f"[{web}]", "[]"))
    linked.up("east")
    assert linked.json(f"{LINK} --remove --apply")["done"]


def links_by_hand(project, more=""):
    for name, other in (("west", "east"), ("east", "west")):
        link = f"{{name: {other}, stack: {other}{more}}}"
        project.add(name, f"  linkerd:multicluster: {{enabled: true, name: {name}, links: [{link}]}}\n")


def test_links_that_were_written_before_trust_are_refused_and_link_mends_them(project):
    links_by_hand(project)
    assert project.json("check -s west")["codes"] == ["missing-trust"] * 2
    assert project.run(f"{LINK} --apply")[0] == 0
    assert (project.json("check")["codes"], project.credentials["west"]) == ([], {"east": True})


def test_link_does_not_lose_the_options_of_an_early_link(project):
    links_by_hand(project, ", tokens: [mine]")
    assert project.json(LINK)["codes"] == ["link-too-early"]
    assert "tokens: [mine]" in project.file("west").read_text()


def test_a_link_that_cannot_work_is_refused_before_any_edit(project):
    project.add("east", "  linkerd:version: '2.17'\n")
    before = project.file("west").read_text()
    assert project.run(f"{LINK} --apply")[0] == 1
    assert (project.file("west").read_text(), project.history) == (before, [])


def test_link_overrides_a_shared_file_and_never_edits_it(project):
    shared = "config:\n  linkerd:trust: {duration: 72h}\n  linkerd:multicluster: {networkPolicies: true}\n"
    Path("base.yaml").write_text(shared)
    for name in project.meshes:
        project.add(name, "  linkerd:extends: base.yaml\n")
    Path("Pulumi.dev.yaml").symlink_to(project.file("east"))
    assert (project.json(LINK)["codes"], "trust" in project.file("west").read_text()) == (["shared-file"], False)
    Path("Pulumi.dev.yaml").unlink()
    assert project.run(f"{LINK} --apply")[0] == 0
    assert Path("base.yaml").read_text() == shared
    assert "72h" not in project.file("west").read_text()
    assert project.settings("west").multicluster.network_policies


@pytest.mark.parametrize("flags", ["--to west", "--to eats", "--to east --remove --one-way", ""])
def test_a_wrong_call(project, flags):
    assert project.run(f"link -s west {flags}")[0] == 2


def test_a_link_is_refused_until_the_proxies_on_both_sides_have_restarted(project):
    project.run(LINK)
    project.up("west")
    project.up("east")
    project.restart("west")
    links_by_hand(project)
    assert project.json("check")["codes"] == []
    assert codes(project.preview("east")) == ["link-not-trusted"]
    project.tokens["east"] = {"west"}
    (refusal,) = project.preview("west")
    assert "these there do not trust this cluster's" in refusal.message
    assert "shop/deployment/web" in refusal.message
    project.restart("east")
    assert project.preview("west") == project.preview("east") == []
    project.unreachable.add("east")
    assert codes(project.preview("west")) == ["clusters-unconfirmed"]


def test_a_new_mesh_is_not_linked_to_one_that_does_not_trust_it(project):
    links_by_hand(project)
    assert project.preview("west", installed=False) == []
    project.up("west")
    assert codes(project.preview("east", installed=False)) == ["link-not-trusted"]


def test_diff_calls_dropping_the_only_root_of_a_linked_cluster_dangerous(linked):
    text = linked.file("west").read_text()
    Path("before.yaml").write_text(text)
    linked.file("west").write_text(re.sub(r"      - name: east-initial.*END CERTIFICATE-----\n", "", text, flags=re.S))
    code, output = linked.run("diff before.yaml -s west")
    assert (code, "while east is linked" in output) == (1, True)
    assert re.match(r"this removes `initial` of east, .* It still signs there", linked.preview("west")[0].message)


def test_a_rotation_gives_no_trust_to_a_stack_that_does_not_list_the_link(linked):
    replace_in(linked, "east", "      - name: west\n        stack: west\n", "")
    assert "linked-elsewhere" in linked.json("rotate -s west --to next --apply")["codes"]
    assert linked.roots("east") == ["initial", "west-initial"]


def test_a_run_with_no_change_of_trust_contacts_no_linked_cluster(linked):
    linked.contacted.clear()
    assert (linked.preview("west"), linked.contacted) == ([], [])


@pytest.mark.parametrize("apply", [True, False])
def test_a_rotation_reaches_the_linked_stack(linked, apply):
    Path("before.yaml").write_text(linked.file("west").read_text())
    if apply:
        code, output = linked.run("rotate -s west --to next --apply")
        assert (code, "Commit Pulumi.west.yaml and Pulumi.east.yaml" in output) == (0, True), output
        assert linked.run("diff before.yaml -s west")[0] == 0
    else:
        assert len(by_pull_requests(linked, "rotate -s west --to next")) == 5
    assert linked.trusted("west") == linked.trusted("east") == ROTATED
    assert (linked.roots("west"), linked.roots("east")) == (["east-initial", "next"], ["initial", "west-next"])


def test_both_clusters_can_rotate_to_the_same_name(linked):
    Path("before.yaml").write_text(linked.file("west").read_text())
    for name in linked.meshes:
        assert linked.run(f"rotate -s {name} --to next --apply")[0] == 0
    assert linked.trusted("west") == linked.trusted("east") == {frozenset({"west/next", "east/next"})}
    assert linked.run("diff before.yaml -s west")[0] == 0


def start_rotation(project):
    project.run("rotate -s west --to next")
    project.up("west")
    project.restart("west")


def test_a_reversed_rotation_takes_the_copy_back(linked):
    start_rotation(linked)
    linked.run("rotate -s west")
    linked.up("east")
    assert linked.run("rotate -s west --reverse --apply")[0] == 0
    assert linked.trusted("west") == linked.trusted("east") == BOTH


def test_the_signer_moves_only_when_the_linked_proxies_trust_it(linked):
    start_rotation(linked)
    replace_in(linked, "west", "signer: initial", "signer: next")
    assert linked.json("check -s west")["codes"] == ["missing-trust"]
    assert "in east: every proxy" in linked.preview("west")[0].message
    assert linked.json("rotate -s west")["editedFiles"] == ["Pulumi.east.yaml"]
    linked.up("east")
    (refusal,) = linked.preview("west")
    assert (refusal.code, "shop/deployment/web" in refusal.message) == ("linked-signer-not-trusted", True)
    linked.restart("east")
    assert linked.preview("west") == []

    linked.meshes["east"].more.append(
        {
            "apiVersion": "workload.linkerd.io/v1beta1",
            "kind": "ExternalWorkload",
            "metadata": {"name": "vm", "namespace": "shop"},
        }
    )
    assert "shop/vm of east" in linked.preview("west")[0].message


def test_a_copy_goes_only_when_no_linked_certificate_chains_to_it(linked):
    start_rotation(linked)
    for step in ("east", "west"):
        linked.run("rotate -s west")
        linked.up(step)
        if step == "east":
            linked.restart("east")
    text = linked.file("east").read_text()
    linked.file("east").write_text(
        re.sub(r"      - name: west-initial.*?END CERTIFICATE-----\n", "", text, count=1, flags=re.S)
    )
    (refusal,) = linked.preview("east")
    assert (refusal.code, "in west: " in refusal.message, "wait until" in refusal.message) == (
        "linked-root-in-use",
        True,
        True,
    )
    linked.restart("west")
    assert linked.preview("east") == []


def test_a_cluster_that_cannot_be_reached_stops_the_step_until_that_is_acknowledged(linked):
    linked.unreachable.add("east")
    report = linked.json("rotate -s west --to next --apply")
    assert (report["codes"], linked.meshes["west"].signer) == (["clusters-unconfirmed"], "initial")
    assert "east (the cluster at https://east cannot be reached)" in report["findings"][0]["message"]
    entry = re.search(r"\{code: .*\}", report["findings"][0]["message"])[0]
    assert re.fullmatch(r'\{code: clusters-unconfirmed, change: "trust: signer initial -> next @\w{8}"\}', entry)
    linked.add("west", f"  linkerd:acknowledge: [{entry}]\n")
    assert linked.json("rotate -s west")["edited"]
    assert not errors_in(linked.preview("west"))


def test_a_stack_of_another_project_is_told_what_to_add(linked):
    replace_in(linked, "west", "stack: east", "stack: acme/other/east")
    before = linked.file("east").read_text()
    report = linked.json("rotate -s west --to next --apply")
    assert (report["codes"], linked.file("east").read_text()) == (
        ["linked-signer-not-trusted", "linked-elsewhere"],
        before,
    )
    entry = re.search(r"\n(  - name: west-next\n.*-----)\nThen", report["findings"][1]["message"], re.S)[1]
    replace_in(linked, "east", "    roots:\n", "    roots:\n" + re.sub("(?m)^", "    ", entry) + "\n")
    linked.up("east")
    linked.restart("east")
    code, output = linked.run("rotate -s west --to next --apply")
    assert (code, "remove the copy of `initial` from `trust.roots` there" in output) == (0, True)


def test_status_says_whether_trust_holds_both_ways(linked, monkeypatch):
    monkeypatch.setattr(link_rows, "_read_controller", lambda *_: None)
    monkeypatch.setattr(link_rows, "refuses_the_token", lambda _: False)

    def seen():
        reports = [linked.json(f"status -s {name}") for name in linked.meshes]
        return [(each["links"][0]["trust"], "link-not-trusted" in each["codes"]) for each in reports]

    start_rotation(linked)
    assert seen() == [("both ways", False)] * 2
    linked.run("rotate -s west")
    assert linked.json("status -s east")["rotations"] == []
    assert "Add a copy of `next` to linkerd:trust of east" in linked.json("status -s west")["rotations"][0]["steps"][0]
    linked.meshes["west"].up("initial", "east-initial", "next", signer="next")
    assert seen() == [("broken", True)] * 2
    linked.unreachable.add("east")
    assert seen()[0] == ("unknown", False)


def test_a_lost_state_is_named_though_the_linked_root_stays(linked):
    mesh = linked.meshes["west"]
    live = linked.live("west")
    after = snapshot_of(live.settings, {"identity": {"initial": SimulatedMesh().pem(["initial"])}})
    (refusal,) = trust_objections(live, "identity", after.trust["identity"])
    assert (refusal.code, "the state is new or lost" in refusal.message, mesh.signer) == (
        "roots-swapped",
        True,
        "initial",
    )


def test_an_expired_signer_is_replaced_in_both_stacks(linked, monkeypatch):
    monkeypatch.setattr(linked, "step", lambda *_, **__: None)
    west, east = linked.meshes.values()
    valid, expired = west.roots["initial"], certify("root.linkerd.cluster.local", west.installed, HOUR / 2)
    west.roots["initial"], east.roots["west-initial"] = expired, Credential(None, expired.certificate)
    west.renew()
    west.tick()
    replace_in(linked, "east", *(indent(each.certificate_pem, " " * 10) for each in (valid, expired)))
    assert linked.json("rotate -s west --to next")["edited"]
    assert linked.run("check")[0] == 0
    code, output = linked.run("rotate -s west --apply")
    assert code == 0, output
    assert linked.trusted("west") == linked.trusted("east") == ROTATED


def test_files_as_people_save_them(project):
    project.file("west").write_bytes(
        b"\xef\xbb\xbf" + project.file("west").read_bytes().replace(b"\n", b"\r\n").rstrip()
    )
    project.add(
        "east", "  linkerd:trust: {roots: [{name: initial}]}  # ours\n  linkerd:multicluster:\n    name: east\n"
    )
    for command in (LINK, "rotate -s east --to next", f"{LINK} --remove", LINK):
        code, output = project.run(f"{command} --apply")
        assert code == 0, output
    assert b"\n" not in project.file("west").read_bytes().replace(b"\r\n", b"")
    assert "]}  # ours\n" in project.file("east").read_text()
    assert project.roots("west") == ["initial", "east-next"]


def test_a_program_that_does_more_than_pass_the_settings_on(project):
    Path("Pulumi.yaml").write_text("name: mesh\nruntime: python\n")
    Path("__main__.py").write_text("import os\n" + (CHECKOUT / "__main__.py").read_text())
    code, output = project.run(f"{LINK} --apply")
    assert (code, project.credentials["west"]) == (0, {"east": True}), output


def test_a_copy_that_was_made_by_hand_is_marked_and_later_removed(project):
    Path("east.pem").write_text(project.meshes["east"].pem(["initial"]))
    project.add("west", "  linkerd:trust:\n    roots:\n      - name: initial\n      - name: peer  # theirs\n")
    project.add("west", "        certificateFile: east.pem\n")
    assert project.run(f"{LINK} --apply")[0] == 0
    assert "# theirs\n        certificateFile: east.pem\n        cluster: east\n" in project.file("west").read_text()
    assert project.run("rotate -s east --to next --apply")[0] == 0
    assert project.roots("west") == ["initial", "east-next"]


def share_one_root(project):
    root = project.meshes["west"].roots["initial"]
    Path("root.pem").write_text(root.certificate_pem)
    for name, mesh in project.meshes.items():
        mesh.roots["initial"] = root
        mesh.renew()
        mesh.restart_all()
        roots = "  linkerd:trust:\n    roots:\n      - {name: initial, certificateFile: root.pem}\n"
        project.add(name, roots + "  linkerd:trustKeys:\n    initial:\n      secure: v1:abc\n")


@pytest.mark.parametrize("apply", [True, False])
def test_clusters_that_share_one_root_rotate_away_from_it(monkeypatch, tmp_path, apply):
    project = Project(monkeypatch, tmp_path, ("west", "east", "south"))
    share_one_root(project)
    for other in ("east", "south"):
        assert project.run(f"link -s west --to {other} --apply")[0] == 0
    assert not any("restart" in step for step in project.history)
    for name in project.meshes:
        command = f"rotate -s {name} --to own"
        assert project.run(f"{command} --apply")[0] == 0 if apply else by_pull_requests(project, command)
        assert "trustKeys" not in project.file(name).read_text()
        assert project.json("check")["codes"] == []
    assert project.trusted("west") == {frozenset({"west/own", "east/own", "south/own"})}
    assert project.trusted("east") == {frozenset({"west/own", "east/own"})}


RESUMED = pytest.mark.parametrize("command", [LINK, "rotate -s west --to next", "rotate -s west", f"{LINK} --remove"])


def ready_to_be_killed(monkeypatch, folder, command):
    project = Project(monkeypatch, folder)
    if command != LINK:
        project.run(f"{LINK} --apply")

    def rename_then_die(draft, target):
        os.replace(draft, target)  # noqa: PTH105
        project.step(f"edit {target.name}")

    monkeypatch.setattr(Path, "replace", rename_then_die)
    return project


def survives(project, command, steps):
    project.steps_to_live = steps
    try:
        code, output = project.run(f"{command} --apply")
    except Killed:
        return False
    assert code == 0, output
    return True


def assert_finished(project, command):
    assert (project.json("check")["codes"], project.cut_short) == ([], set())
    if "--remove" in command:
        assert (project.trusted("east"), project.tokens["east"]) == ({frozenset({"east/initial"})}, set())
        return
    signer = project.meshes["west"].signer
    assert project.trusted("west") == project.trusted("east") == {frozenset({f"west/{signer}", "east/initial"})}
    assert (signer == "initial", project.credentials["east"]) == (command == LINK, {"west": True})


@RESUMED
def test_a_command_that_is_killed_again_and_again_resumes(monkeypatch, tmp_path, command):
    project = ready_to_be_killed(monkeypatch, tmp_path, command)
    lives = islice(cycle([0, 1, 2, 3, 5, 6]), 60)
    kills = next(number for number, steps in enumerate(lives) if survives(project, command, steps))
    assert kills > 4
    assert_finished(project, command)


@pytest.mark.slow
@RESUMED
def test_a_command_that_is_killed_at_any_one_step_resumes(tmp_path_factory, command):
    for steps in count():
        with pytest.MonkeyPatch.context() as monkeypatch:
            project = ready_to_be_killed(monkeypatch, tmp_path_factory.mktemp("project"), command)
            if survives(project, command, steps):
                break
            assert survives(project, command, None)
            assert_finished(project, command)
    assert steps > 10
