import json

import pytest

from linkerd_stack.checks.review import review_stack_file
from linkerd_stack.render.machines import machines_of
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.machines import MAX_MACHINES
from tests.support import codes, findings

HTTP = {"name": "http", "port": 8080}
FIRST, SECOND = "externalWorkloads[0]", "externalWorkloads[1]"


def group(**changes):
    return {"name": "billing", "namespace": "shop", "ports": [HTTP], "machines": {"a": "10.0.0.1"}, **changes}


def mesh(*groups, **more):
    return {"externalWorkloads": list(groups), **more}


@pytest.mark.parametrize(
    ("changes", "code", "path"),
    [
        ({"machines": {"a": "vm.example.com"}}, "invalid-address", "machines.a"),
        ({"machines": {"a": "10.0.0.010"}}, "invalid-address", "machines.a"),
        ({"machines": {"a": "10.0.0.1, fd00::1"}}, "invalid-address", "machines.a"),
        ({"machines": {"a": "::ffff:10.0.0.1"}}, "invalid-address", "machines.a"),
        ({"machines": {"a": ["10.0.0.1", "10.0.0.2"]}}, "address-families", "machines.a"),
        ({"machines": {"a": []}}, "no-address", "machines.a"),
        ({"machines": {"a": None}}, "invalid-value", "machines.a"),
        ({"machines": {"A": "10.0.0.1"}}, "invalid-value", "machines.A"),
        ({"machines": ["10.0.0.1"]}, "invalid-value", "machines"),
        ({"machines": None}, "missing-setting", "machines"),
        ({"machines": None, "machinesFile": "missing.yaml"}, "invalid-value", "machinesFile"),
        ({"machines": {"a": {"addresses": ["10.0.0.1"], "redy": False}}}, "unknown-setting", "machines.a.redy"),
        ({"ports": [HTTP | {"name": "HTTP"}]}, "invalid-port-name", "ports"),
        ({"ports": []}, "port-count", "ports"),
        ({"ports": [HTTP, {"port": 8080}]}, "duplicate-port", "ports"),
        ({"ports": [HTTP, HTTP | {"port": 1}]}, "duplicate-port-name", "ports"),
        ({"identity": "billing.shop.cluster.local"}, "invalid-identity", "identity"),
        ({"identity": ""}, "invalid-identity", "identity"),
        ({"serverName": "10.0.0.1"}, "invalid-server-name", "serverName"),
        ({"labels": {"linkerd-stack/machine-group": "other"}}, "reserved-label", "labels"),
        ({"service": {"ports": [{"port": 80}]}}, "service-port-missing", "service.ports[0]"),
        ({"service": {"ports": [{"port": 80, "targetPort": "web"}]}}, "service-port-missing", "service.ports[0]"),
        ({"service": True, "ports": [{"name": "linkerd-proxy", "port": 4143}]}, "service-port-missing", "service"),
        (
            {"service": True, "ports": [HTTP | {"servicePort": 80}, {"name": "b", "port": 80}]},
            "duplicate-port",
            "service",
        ),
        ({"service": True, "name": "1st"}, "invalid-value", "service"),
        ({"service": {"headless": True}, "machines": {"a.b": "10.0.0.1"}}, "invalid-value", "machines.a.b"),
        (
            {"readiness": "external", "machines": {"a": {"addresses": ["10.0.0.1"], "ready": False}}},
            "conflicting-settings",
            "machines.a",
        ),
    ],
)
def test_each_mistake_has_one_finding_at_its_setting(changes, code, path):
    assert codes(mesh(group(**changes))) == [(code, f"{FIRST}.{path}")]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"machines": {"b": "10.0.0.2"}}, [("duplicate-name", "name")]),
        ({"name": "other", "machines": {"a": "10.0.0.2"}}, [("duplicate-name", "machines.a")]),
        ({"namespace": "other", "machines": {"a": "10.0.0.2"}}, []),
        ({"namespace": "other"}, [("duplicate-endpoint", "machines.a")]),
        ({"namespace": "other", "ports": [HTTP | {"transport": "UDP"}]}, [("duplicate-endpoint", "machines.a")]),
        ({"namespace": "other", "ports": [{"port": 9090}]}, []),
        ({"name": "other", "machines": {}, "service": {"name": "billing"}}, [("duplicate-name", "service")]),
    ],
)
def test_groups_are_checked_against_each_other(second, expected):
    assert codes(mesh(group(service=True), group(**second))) == [(code, f"{SECOND}.{path}") for code, path in expected]


def test_two_spellings_of_one_address_are_a_duplicate():
    (found,) = findings(mesh(group(machines={"a": "fd00::a", "b": "FD00:0:0::A"}), ipv6=True))
    assert found.code == "duplicate-endpoint" and "a in the group shop/billing has it with port 8080" in found.message


def test_addresses_that_the_mesh_does_not_cover_get_one_warning_for_each_cause():
    machines = {"a": "192.0.2.1", "b": "192.0.2.2", "c": ["10.0.0.1", "fd00::1"]}
    outside, ipv6 = findings(mesh(group(machines=machines)))
    assert (outside.code, ipv6.code) == ("outside-cluster-networks", "ipv6-off")
    assert {outside.severity, ipv6.severity} == {"warning"} and "1 more" in outside.message
    assert codes(mesh(group(machines=machines), ipv6=True, clusterNetworks=["0.0.0.0/0", "fd00::/8"])) == []


def test_two_addresses_need_a_linkerd_whose_crd_takes_them():
    settings = mesh(group(machines={"a": ["10.0.0.1", "fd00::1"]}))
    assert ("version-lacks-feature", f"{FIRST}.machines.a") in codes(settings | {"version": "2.16"})
    assert ("version-lacks-feature", f"{FIRST}.machines.a") not in codes(settings | {"version": "2.17"})


def test_the_crd_cannot_come_from_two_places():
    assert codes({"crds": {"defineExternalWorkload": True}}) == [
        ("conflicting-settings", "crds.defineExternalWorkload")
    ]


def test_past_the_limit_nothing_else_is_looked_at():
    half = dict.fromkeys((f"m{number}" for number in range(MAX_MACHINES // 2 + 1)), "junk")
    assert codes(mesh(group(machines=half), group(machines=half))) == [("too-many-machines", f"{SECOND}.machines")]


@pytest.fixture
def review(tmp_path):
    def review(content):
        (tmp_path / "fleet.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        groups = [group(machines=None, machinesFile="fleet.yaml")]
        config = {"linkerd:protect": False, "linkerd:ipv6": True, "linkerd:externalWorkloads": groups}
        (tmp_path / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
        return review_stack_file("Pulumi.dev.yaml", files_in(tmp_path))

    return review


CLEAN = "a: 10.0.0.1\n7: {addresses: [10.0.0.2, 'fd00::2'], ready: false}\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        json.dumps({"7": {"ready": False, "addresses": ["10.0.0.2", "FD00:0::2"]}, "a": [" 10.0.0.1"]}, indent="\t"),
        "---\n# the fleet\na: 10.0.0.1  # old\n7:\n  addresses:\n  - 10.0.0.2\n  - fd00::2\n  ready: no\n",
    ],
)
def test_an_inventory_means_the_same_however_it_is_saved(review, content):
    clean, saved = review(CLEAN), review(content)
    assert saved.findings == []
    assert machines_of(saved.settings.external_workloads[0]) == machines_of(clean.settings.external_workloads[0])


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        *((empty, "empty-inventory", None) for empty in ("", "\n", "# none\n", "{}", "[]", "null", "---\n")),
        ("- 10.0.0.1\n", "invalid-value", None),
        ("a:10.0.0.1\n", "invalid-value", None),
        ("machines:\n  a: 10.0.0.1\n", "invalid-value", None),
        ("a: 10.0.0.1\nb: 10.0.0.2\na: 10.0.0.3\n", "duplicate-key", 3),
        ('{"a": "10.0.0.1",\n"a": "10.0.0.2"}', "duplicate-key", 2),
        ('{"a": "10.0.0.1",\n"b": "10.0', "invalid-yaml", 2),
        ("a: 10.0.0.1\nb.example: 10.0.0\n", "invalid-address", 2),
        ("a: 10.0.0.1\nb: 10.0.0.1\n", "duplicate-endpoint", 2),
        ("a: 10.0.0.1\nb:\n", "invalid-value", 2),
        ("a: 10.0.0.1\n'': 10.0.0.2\n", "invalid-value", 2),
        ("a: 10.0.0.1\na.b:\n  addresses: [10.0.0.2]\n  ready: perhaps\n", "invalid-value", 4),
        pytest.param("".join(f"m{n}: x\n" for n in range(MAX_MACHINES + 1)), "too-many-machines", None, id="many"),
    ],
)
def test_a_finding_about_an_inventory_has_its_file_and_line(review, content, code, line):
    assert [(found.code, found.file, found.line) for found in review(content).findings] == [(code, "fleet.yaml", line)]


def test_every_mistake_of_a_long_inventory_is_found(review):
    found = review("".join(f"VM-{number}: 10.0.0.1\n" for number in range(600))).findings
    assert [each.line for each in found] == list(range(1, 601))
