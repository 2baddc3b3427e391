"""Exports and callers in other clusters, as `check`, `plan` and `diff` see them in two stack files."""

import json
import shutil

import pytest
from click.testing import CliRunner

from linkerd_stack.checks.review import review_settings
from linkerd_stack.cli.main import main
from linkerd_stack.diff.compare import settings_reasons
from linkerd_stack.diff.reasons import Verdict
from linkerd_stack.render.traits.desired import Desired
from linkerd_stack.render.values import merge_values, nested
from tests.lab.programs import CHECKOUT
from tests.support import root

SUFFIX = "serviceaccount.identity.linkerd.cluster.local"
GATEWAY = f"linkerd-gateway.linkerd-multicluster.{SUFFIX}"
WEB_OF_EAST = {"cluster": "east", "workload": "shop/web"}
WITH_GATEWAY = {"multicluster.gateway.enabled": True}
PODS = {"west": "10.1.0.0/16", "east": "10.2.0.0/16"}
SHARED_ROOT = {"name": "shared", "certificate": root().certificate_pem, "secretName": "shared"}


def workload(name, *callers, fields=None, **traits):
    rules = {"allow": [{"from": list(callers)}]} if callers else {}
    common = {"name": name, "namespace": "shop", "selector": {"app": name}, "ports": [{"port": 8080}]}
    return common | {"traits": rules | traits} | (fields or {})


def mesh(name, *workloads, **more):
    other = "east" if name == "west" else "west"
    links = [{"name": other, "stack": other}]
    base = {
        "multicluster": {"enabled": True, "name": name, "podNetworks": [PODS[name]], "links": links},
        "namespaces": {"shop": {"inject": True}},
        "trust": {"roots": [SHARED_ROOT]},
        "workloads": [*workloads, *([] if any(each["name"] == "web" for each in workloads) else [workload("web")])],
    }
    return merge_values(base, nested(more))


def west(*workloads, **more):
    return mesh("west", *workloads, **more)


def east(*workloads, **more):
    return mesh("east", *workloads, **more)


def accepted(settings):
    review = review_settings(settings)
    assert not review.errors
    return review.settings


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, tmp_path)

    def run(*args, **stacks):
        for name, settings in stacks.items():
            config = {f"linkerd:{key}": value for key, value in settings.items()}
            pinned = {"kubernetes:context": name, "kubernetes:clusterIdentifier": name}
            (tmp_path / f"Pulumi.{name}.yaml").write_text(json.dumps({"config": pinned | config}, indent=1))
        return CliRunner().invoke(main, [*args, "--stack=west"], catch_exceptions=False)

    return run


def found(run, **stacks):
    return json.loads(run("check", "--json", **stacks).stdout)["findings"]


@pytest.mark.parametrize(
    ("mode", "labels"),
    [
        ("flat", {"mirror.linkerd.io/exported": "remote-discovery"}),
        ("gateway", {"mirror.linkerd.io/exported": "true"}),
        (["federated", "gateway"], {"mirror.linkerd.io/exported": "true", "mirror.linkerd.io/federated": "member"}),
    ],
)
def test_an_export_labels_each_service_and_survives_the_state(mode, labels):
    catalog = workload("catalog", export=mode, fields={"services": ["one", "two"]})
    desired = Desired.from_text(Desired.of(accepted(west(catalog, **WITH_GATEWAY))).as_text())
    services = [each["metadata"] for each in desired.in_order() if each["kind"] == "Service"]
    assert services == [{"name": name, "namespace": "shop", "labels": labels} for name in ("one", "two")]


@pytest.mark.parametrize(
    ("caller", "mode", "more", "identities"),
    [
        (WEB_OF_EAST, "flat", {}, [f"front.shop.{SUFFIX}"]),
        ({"cluster": "east", "workload": "shop/other"}, "flat", {}, [f"other.shop.{SUFFIX}"]),
        ({"cluster": "east", "serviceAccount": "shop/web"}, "flat", {}, [f"web.shop.{SUFFIX}"]),
        ({"cluster": "east", "workload": "shop/*"}, "federated", {}, [f"*.shop.{SUFFIX}"]),
        ({"cluster": "east"}, "flat", {"trustDomain": "e.org"}, ["*.serviceaccount.identity.linkerd.e.org"]),
        (WEB_OF_EAST, "gateway", {"trustDomain": "e.org"}, [GATEWAY]),
        (WEB_OF_EAST, ["gateway", "federated"], {}, [f"front.shop.{SUFFIX}", GATEWAY]),
    ],
)
def test_a_rule_names_the_identity_that_the_port_will_see(caller, mode, more, identities):
    web = workload("web", fields={"serviceAccount": "front"})
    links = {"multicluster.links": [{"name": "east", **more}]}
    desired = Desired.of(accepted(west(workload("catalog", caller, export=mode), web, **WITH_GATEWAY, **links)))
    assert [each["spec"]["identities"] for each in desired.objects if "identities" in each["spec"]] == [identities]
    assert [target.name for target in desired.needs.workloads] == ["catalog"] and not desired.needs.accounts


@pytest.mark.parametrize(
    ("catalog", "says"),
    [
        (workload("catalog", export=True), "expected flat, federated or gateway"),
        (workload("catalog", export=None), "expected flat, federated or gateway"),
        (workload("catalog", export=[]), "expected flat, federated or gateway"),
        (workload("catalog", export="federate"), "federated"),
        (workload("catalog", export=["flat", "gateway"]), "not both"),
        (workload("catalog", export="gateway"), "the gateway is off"),
        (workload("catalog", export="flat", fields={"type": "worker"}), "It applies to: server, stateful-server."),
        (workload("c" * 59, export="flat"), "has 64 characters"),
        (workload("c" * 54, export="federated"), "has 64 characters"),
        (workload("catalog", {"cluster": "eats"}, export="flat"), "Did you mean `east`"),
        (workload("catalog", {"cluster": "west"}, export="flat"), "is this cluster"),
        (workload("catalog", {"cluster": "east", "workload": None}), "a value after `workload`"),
        (workload("catalog", {"cluster": None, "workload": "shop/web"}), "a value after `cluster`"),
        (workload("catalog", {"cluster": "east", "workload": "web"}), "namespace/name"),
        (workload("catalog", {"cluster": "east", "networks": ["10.0.0.0/8"]}), "`cluster` alone"),
        (workload("catalog", {"workload": "shop/web"}), "write just shop/web"),
    ],
)
def test_one_file_is_enough_to_refuse(catalog, says):
    assert says in " ".join(each.message for each in review_settings(west(catalog)).errors)


def test_an_export_needs_the_extension_and_the_longest_name_passes():
    (refusal,) = review_settings({"workloads": [workload("catalog", export="flat")]}).errors
    assert "multicluster.enabled" in refusal.message
    accepted(west(workload("c" * 58, export="flat"), workload("d" * 53, export="federated")))


CALLED = workload("catalog", WEB_OF_EAST, export="flat")
FEDERATED = workload("catalog", "shop/web", export="federated")
OVERLAPPING = {"multicluster.podNetworks": ["10.0.0.0/15"]}
UNLINKED = {"multicluster.links": []}
OF_ITS_CLUSTER = {"defaultInboundPolicy": "cluster-authenticated", "clusterNetworks": [PODS["west"]]}


@pytest.mark.parametrize(
    ("ours", "theirs", "code"),
    [
        (west(CALLED), east(**OVERLAPPING), "pod-networks-overlap"),
        (west(), east(workload("catalog", export="federated"), **OVERLAPPING), "pod-networks-overlap"),
        (west(), east(**{"controlPlane.namespace": "mesh"}), "link-namespaces-differ"),
        (west(**WITH_GATEWAY, **{"multicluster.values.gateway.probe.port": 9999}), east(), "owned-value"),
        (west(), east(**{"multicluster.name": "north"}), "link-name-mismatch"),
        (west(), east(**{"multicluster.links": [{"name": "wset", "stack": "west"}]}), "link-name-mismatch"),
        (west(CALLED), east(**UNLINKED), "link-one-sided"),
        (west(CALLED), east(trustDomain="east.example"), "link-trust-domain"),
        (west(workload("catalog", WEB_OF_EAST | {"workload": "shop/wbe"}, export="flat")), east(), "unknown-caller"),
        (west(CALLED), east(workload("web", inject=False)), "caller-not-meshed"),
        (west(CALLED), east(workload("web", fields={"serviceAccount": "front"})), "caller-locked-out"),
        (west(workload("catalog", export="flat"), **OF_ITS_CLUSTER), east(), "caller-locked-out"),
        (west(CALLED), east(workload("catalog-west")), "cannot-export"),
        (west(FEDERATED), east(workload("catalog", "ops/*", export="federated")), "federation-differs"),
        (west(FEDERATED), east(FEDERATED | {"ports": [{"port": 80}]}), "federation-differs"),
        (
            west(workload("catalog", "shop/web", split={"catalog": 1, "catalog-east": 1})),
            east(workload("catalog", "shop/catalog", export="flat")),
            "split-not-admitted",
        ),
    ],
)
def test_check_refuses_what_the_other_file_rules_out(run, ours, theirs, code):
    (refusal,) = [each for each in found(run, west=ours, east=theirs) if each["severity"] == "error"]
    assert (refusal["code"], refusal["file"]) == (code, "Pulumi.west.yaml") and refusal["line"]


@pytest.mark.parametrize(
    ("ours", "theirs", "warnings"),
    [
        (west(CALLED), east(), []),
        (west(FEDERATED), east(FEDERATED), []),
        (west(CALLED), east(**{"multicluster.links": [{"name": "west", "mirror": False}]}), ["link-one-sided"]),
        (west(workload("catalog", "shop/web", "ops/*", export="federated")), east(FEDERATED), ["federation-differs"]),
        (west(workload("catalog", {"cluster": "east"}, export="gateway"), **WITH_GATEWAY), east(**OVERLAPPING), []),
        (west(workload("catalog", WEB_OF_EAST, export="gateway"), **WITH_GATEWAY), east(), ["gateway-hides-callers"]),
        (west(workload("catalog", WEB_OF_EAST)), east(), ["not-exported"]),
        (west(workload("catalog", export="flat")), east(**UNLINKED), ["link-one-sided"]),
        (west(CALLED, **{"multicluster.podNetworks": []}), east(), ["link-not-checked"]),
        (west(CALLED), east(ha="perhaps"), ["link-not-checked"]),
        (west(CALLED, **{"multicluster.links": [{"name": "east", "stack": "eats"}]}), east(), ["link-not-checked"]),
        (
            west(CALLED, **{"multicluster.links": [{"name": "east", "stack": "org/far/east"}]}),
            east(**OVERLAPPING),
            [],
        ),
        (
            west(workload("catalog", "shop/web", split={"catalog": 1, "catalog-east": 1})),
            east(workload("catalog", "shop/web", export="flat")),
            [],
        ),
    ],
)
def test_check_passes_what_can_work(run, ours, theirs, warnings):
    assert [(each["severity"], each["code"]) for each in found(run, west=ours, east=theirs)] == [
        ("warning", code) for code in warnings
    ]


def test_plan_says_who_gets_in_from_other_clusters(run):
    ours = west(
        workload("catalog", "shop/web", export=["flat", "federated"]),
        workload("orders", WEB_OF_EAST, export="gateway"),
        workload("stock", {"identity": "*"}),
        workload("closed", export="flat", allow=[]),
        workload("local", export="flat", **{"inbound-policy": "cluster-authenticated"}),
        workload("web", allow=[]),
        **WITH_GATEWAY,
        **{"namespaces.shop.defaultInboundPolicy": "deny"},
    )
    text = run("plan", west=ours, east=east()).stdout
    rows = [
        " ".join(line.split()) for line in text.partition("From other clusters\n\n")[2].split("\n\n")[0].splitlines()
    ]
    assert rows == [
        "shop/catalog 8080 as catalog-federated, catalog-west shop/web of east",
        "shop/closed exported (flat) nobody",
        "shop/local 8080 as local-west any meshed pod of east",
        "shop/local 8080 through the gateway, not exported any meshed pod",
        "shop/local other ports through the gateway, not exported any meshed pod",
        "shop/orders 8080 through the gateway, as orders-west any meshed pod",
        "shop/stock 8080 through the gateway, not exported any meshed pod",
        "undeclared Services through the gateway, not exported any meshed pod",
    ]
    assert "An identity names no cluster" in text and "forwards to any Service" in text


def test_plan_shows_each_workload_behind_an_exported_service_and_ports_with_no_entry(run):
    canary = workload("canary", WEB_OF_EAST, fields={"service": "catalog"}, **{"inbound-policy": "all-authenticated"})
    ours = west(workload("catalog", allow=[], export="gateway"), canary, **WITH_GATEWAY, defaultInboundPolicy="deny")
    rows = json.loads(run("plan", "--json", west=ours, east=east()).stdout)["fromOtherClusters"]
    assert [(each["target"], each["port"], each["services"]) for each in rows] == [
        ("shop/canary", 8080, ["catalog-west"]),
        ("shop/canary", None, []),
    ]


def test_plan_names_cluster_networks_where_the_other_file_is_elsewhere(run):
    ours = west(workload("catalog", export="flat"), **OF_ITS_CLUSTER, **{"multicluster.links": [{"name": "east"}]})
    (row,) = json.loads(run("plan", "--json", west=ours).stdout)["fromOtherClusters"]
    assert (row["callers"], row["addresses"]) == ("any meshed pod in clusterNetworks", [PODS["west"]])


def catalog(*callers, **traits):
    return workload("catalog", *callers, **traits)


BOTH = ("shop/web", WEB_OF_EAST)
OWN_DOMAIN = {"multicluster.links": [{"name": "east", "trustDomain": "east.example"}]}
TRUSTING = {"trust.roots": [SHARED_ROOT, {"name": "east", "cluster": "east", "certificate": root("e").certificate_pem}]}
CLOSED = {"defaultInboundPolicy": "deny"}
FLAT = catalog("shop/web", export="flat")


@pytest.mark.parametrize(
    ("before", "after", "verdict", "says"),
    [
        (west(catalog("shop/web")), west(FLAT), "dangerous", "opens to shop/web of east, which no rule names"),
        (west(catalog()), west(catalog(export="federated")), "dangerous", "opens to any meshed pod of east"),
        (west(catalog("shop/web")), west(catalog(*BOTH, export="flat")), "safe", "opens to shop/web of east"),
        (west(catalog(allow=[])), west(CALLED), "dangerous", "admits shop/web of this cluster too"),
        (west(catalog(allow=[]), **OWN_DOMAIN), west(CALLED, **OWN_DOMAIN), "safe", "opens to shop/web of east"),
        (west(catalog("shop/web"), **OWN_DOMAIN), west(FLAT, **OWN_DOMAIN), "safe", "is exported (flat)"),
        (west(catalog(allow=[], export="flat")), west(FLAT), "dangerous", "shop/web of east"),
        (west(catalog(export="flat")), west(FLAT), "disruptive", "access is lost"),
        (west(FLAT, **UNLINKED), west(FLAT), "dangerous", "opens to shop/web of east"),
        (west(catalog("shop/web")), west(catalog("shop/web"), **TRUSTING), "dangerous", "east is trusted"),
        (west(), west(**WITH_GATEWAY), "dangerous", "can call shop/web port 8080, undeclared Services"),
        (west(**WITH_GATEWAY, **UNLINKED), west(**WITH_GATEWAY), "dangerous", "any meshed pod of east can call"),
        (
            west(catalog("shop/web"), **WITH_GATEWAY),
            west(catalog(*BOTH, export="gateway"), **WITH_GATEWAY),
            "dangerous",
            "shop/catalog port 8080: opens to any meshed pod that reaches the gateway",
        ),
        (
            west(catalog("shop/web"), **WITH_GATEWAY),
            west(catalog("linkerd-multicluster/*"), **WITH_GATEWAY),
            "dangerous",
            "reaches the gateway",
        ),
        (
            west(**WITH_GATEWAY, **CLOSED),
            west(**WITH_GATEWAY, **CLOSED, **{"namespaces.new.defaultInboundPolicy": "all-authenticated"}),
            "dangerous",
            "new/*: opens to any meshed pod that reaches the gateway",
        ),
        (
            west(catalog(export="flat"), **OF_ITS_CLUSTER),
            west(catalog(export="flat"), **OF_ITS_CLUSTER | {"clusterNetworks": [*PODS.values()]}),
            "dangerous",
            "any meshed pod in clusterNetworks of east",
        ),
        (west(FLAT), west(catalog("shop/web")), "dangerous", "calls from other clusters to catalog-west can fail"),
        (west(FLAT), west(catalog("shop/web", export=["flat", "federated"])), "disruptive", "joins catalog-federated"),
        (west(FLAT, **WITH_GATEWAY), west(FLAT, workload("new", "shop/web"), **WITH_GATEWAY), "disruptive", "shop/new"),
    ],
)
def test_diff_calls_it_dangerous_to_admit_whom_no_rule_names(before, after, verdict, says):
    reasons = [each for each in settings_reasons(accepted(before), accepted(after)) if each.topic == "access"]
    assert max(each.verdict for each in reasons) == Verdict[verdict.upper()], reasons
    assert any(says in each.message and each.verdict == Verdict[verdict.upper()] for each in reasons), reasons


def test_trust_that_admits_nobody_new_is_no_opening():
    assert not [each for each in settings_reasons(*map(accepted, (west(), west(**TRUSTING)))) if each.topic == "access"]


def test_check_compares_two_meshes_of_one_program(run, tmp_path):
    ours, theirs = west(CALLED), east(**OVERLAPPING)
    for each in (ours, theirs):
        del each["multicluster"]["links"][0]["stack"]
    program = f"from components import LinkerdMesh\nLinkerdMesh('west', {ours!r})\nLinkerdMesh('east', {theirs!r})\n"
    (tmp_path / "__main__.py").write_text(program)
    refusals = {(each["code"], each["file"]) for each in found(run, west={}) if each["severity"] == "error"}
    assert refusals == {("pod-networks-overlap", "__main__.py")}


def test_a_caller_of_a_link_that_is_off_is_not_told_to_add_the_link():
    errors = review_settings(west(CALLED, **{"multicluster.enabled": False})).errors
    (message,) = [each.message for each in errors if each.code == "unknown-cluster"]
    assert "Set multicluster.enabled to true" in message
