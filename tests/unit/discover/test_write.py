"""`--write` adds to a file, and changes nothing that it has."""

import json
from pathlib import Path

import pytest
import yaml

from tests.lab.traffic import application
from tests.manifests import account, grant, ref, server

APPS = [*application("shop/web", ports={"http": 8080, "admin": 9990}), *application("shop/cart")]
POLICY = [server("web"), grant("g", ref("Server", "web-http"), account("cart"))]
FILES = {
    "empty": "",
    "comments": "# Ours.\n",
    "empty list": "# Ours.\n[]  # none yet\n",
    "block": "# Ours.\n- name: web  # front\n  namespace: shop\n  ports:\n  - port: 8080\n    # why\n\n# End.\n",
    "indented": "---\n  -   name: web\n      namespace: shop\n      ports:\n      traits:\n",
    "flow": "- {name: web, namespace: shop, ports: [{port: 8080}], traits: {}}  # one line",
    "json": '[\n  {"name": "web", "namespace": "shop"}\n]\n',
    "windows": "\ufeff- name: web  # é\r\n  namespace: shop\r\n  ports: []\r\n",
    "old mac": "# Ours.\r- name: web\r  namespace: shop\r",
    "merge": "- &base {name: api, namespace: shop, ports: [{port: 8080}]}\n- <<: *base\n  name: web\n",
    "comment with a dash": "- # the front-end\n  name: web\n  namespace: shop\n",
}


@pytest.mark.parametrize("layout", FILES)
def test_every_layout_gains_what_is_new_and_keeps_its_text(project, layout):
    project.file.write_bytes(FILES[layout].encode())
    found = project.discover(*APPS, *POLICY)
    assert [each["port"] for each in found["web"]["ports"]] == [8080, 9990] and "cart" in found
    assert found["web"]["traits"]["allow"][0]["from"] == ["shop/cart"]
    text = project.file.read_bytes().decode()
    remaining = iter(text)
    assert all(each in remaining for each in FILES[layout].replace("[]", "").replace("{}", "").replace(" ", ""))
    assert "AuthorizationPolicy shop/g" in text
    assert text.count("\r\n") in (0, text.count("\n"))


def test_an_alias_keeps_its_value_when_its_anchor_grows(project):
    project.file.write_text(
        "- {name: web, namespace: shop, ports: &p [{port: 8080}]}\n- {name: x, namespace: shop, ports: *p}"
    )
    found = project.discover(*APPS)
    assert (len(found["web"]["ports"]), found["x"]["ports"]) == (2, [{"port": 8080}])


def test_peoples_values_stay_and_no_rule_comes_to_cover_a_new_port(project):
    web = {"name": "web", "namespace": "shop", "selector": {"tier": "a"}, "serviceAccount": "old"}
    web |= {"ports": [{"port": 8080}], "traits": {"allow": [{"from": ["gone/*"]}]}}
    project.file.write_text(yaml.safe_dump([web]))
    assert project.discover(*APPS)["web"] == web | {"probes": [{"port": 8080, "path": "/ready"}]}
    assert (
        "runs as 'web'" in project.said
        and "Correct `selector`" in project.said
        and "port 9990, which was not added" in project.said
    )


def test_a_workload_that_the_stack_declares_elsewhere_is_not_repeated(project):
    with Path("Pulumi.dev.yaml").open("a") as stack:
        stack.write("  linkerd:workloads: [{name: cart, namespace: shop}]\n")
    found = project.discover(*APPS, *POLICY)
    assert list(found) == ["web"] and found["web"]["traits"]["allow"][0]["from"] == ["shop/cart"]


def test_without_write_it_prints_the_stacks_own_entries_too(project):
    rules = [{"from": ["edge/*", {"networks": ["10.0.0.0/8"]}], "ports": ["8080"]}]
    web = {"name": "web", "namespace": "shop", "selector": {"app": "web"}, "ports": [{"port": 8080}]}
    project.file.write_text(yaml.safe_dump([web | {"traits": {"allow": rules, "timeouts": {"request": "5s"}}}]))
    printed = project.run("discover", "--from", "-", input=yaml.safe_dump_all(APPS)).stdout
    traits = yaml.safe_load(printed)[0]["traits"]
    assert (traits["allow"][0]["from"][0], traits["timeouts"]) == ("edge/*", {"request": "5s"})
    project.file.write_text(printed)
    assert project.run("check").exit_code == 0


def test_a_json_file_stays_json(project):
    project.file.write_text("[]")
    result = project.run("discover", "--from", "-", "--write", "teams/a.json", input=yaml.safe_dump_all(APPS + POLICY))
    assert "does not read teams/a.json" in result.stderr
    assert [each["name"] for each in json.loads(Path("teams/a.json").read_text())] == ["cart", "web"]


@pytest.mark.parametrize("text", ["config: {}\n", "- name: web\n", "- {name: a, namespace: b}\n" * 2, "[\n"])
def test_a_broken_file_is_left_as_it_is(project, text):
    project.file.write_text(text)
    result = project.run("discover", "--from", "-", "--write", "workloads.yaml", input=yaml.safe_dump_all(APPS))
    assert (result.exit_code, project.file.read_text()) == (1, text) and "workloads.yaml" in result.stderr


def test_each_team_of_a_new_project_gets_a_file(project):
    project.run("init", "mesh", "--stack", "dev")
    for team in ("shop", "edge"):
        arguments = "-C", "mesh" if team == "shop" else ".", "--from", "-", "--write", f"teams/{team}.yaml"
        manifests = yaml.safe_dump_all([*APPS, *application("edge/gateway")])
        result = project.run("discover", *arguments, "-n", team, input=manifests)
        assert (result.exit_code, result.stderr) == (0, "")
    assert [len(yaml.safe_load(Path(f"teams/{team}.yaml").read_text())) for team in ("shop", "edge")] == [2, 1]
    assert project.run("check").exit_code == 0


def two_teams():
    Path("Pulumi.yaml").write_text("name: linkerd\nruntime: python\n")
    Path("Pulumi.dev.yaml").write_text("config:\n  linkerd:workloadsFile: [workloads.yaml, shop.yaml]\n")
    Path("shop.yaml").write_text("# Ours.\n- {name: web, namespace: shop}\n")
    Path("apps.yaml").write_text(yaml.safe_dump_all(APPS))


def test_what_is_new_for_a_workload_in_another_file_is_not_passed_over(project):
    two_teams()
    said = project.run("discover", "--from", "apps.yaml", "--write", "workloads.yaml").stderr
    assert "shop.yaml:2: warning" in said and "shop/web has new callers, ports" in said
    for file in ("shop.yaml", "workloads.yaml"):
        assert "warning" not in project.run("discover", "--from", "apps.yaml", "--write", file).stderr


def test_from_outside_a_project_the_file_still_fits_it(project):
    two_teams()
    Path("mesh").mkdir()
    for name in ("Pulumi.yaml", "Pulumi.dev.yaml", "shop.yaml"):
        Path(name).rename(f"mesh/{name}")
    assert project.run("discover", "--from", "apps.yaml", "--write", "mesh/workloads.yaml").exit_code == 0
    assert [each["name"] for each in yaml.safe_load(Path("mesh/workloads.yaml").read_text())] == ["cart"]
    assert project.run("check", "-C", "mesh").exit_code == 0


def test_a_file_of_settings_is_named_as_the_wrong_one_to_write_to(project):
    two_teams()
    before = Path("Pulumi.dev.yaml").read_text()
    done = project.run("discover", "--from", "apps.yaml", "--write", "Pulumi.dev.yaml")
    assert done.exit_code == 1 and "--write needs a file with a list of workloads" in done.stderr
    assert Path("Pulumi.dev.yaml").read_text() == before


def test_the_printed_namespaces_are_not_to_replace_those_that_the_stack_has(project):
    project.discover(*application("edge/gateway", meshed=None))
    assert "keep the other namespaces and keys that it has:\n  linkerd:namespaces:\n    edge:" in project.said
