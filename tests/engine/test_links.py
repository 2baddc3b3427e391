"""A link's whole life, on two clusters with real controllers and proxies. Each test starts where the last one ended."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.lab.traffic import application
from tests.support import root

FLAT, GATED, FEDERATED = (f"http://{name}.shop:8080/" for name in ("stock-east", "till-east", "catalog-federated"))
EXPORTS = {
    "stock": "mirror.linkerd.io/exported=remote-discovery",
    "till": "mirror.linkerd.io/exported=true",
    "catalog": "mirror.linkerd.io/federated=member",
}


@pytest.fixture(scope="module")
def pair(module_lab):
    west, east = module_lab.cluster_pair(linkerd="proxies")
    shared = root()
    trust = {"roots": [{"name": "shared", "certificate": shared.certificate_pem}]}
    settings = {"ha": False, "helm": {"wait": True}, "trust": trust}
    # Kubelets probe from the sandbox's own address, so the other cluster's probes need their grant.
    kubelets = f"{east.addresses.gateway}/32"
    gated = {
        "multicluster": {"gateway": {"enabled": True}},
        "probeNetworks": [kubelets],
        "acknowledge": [{"code": "probes-unconfirmed", "change": kubelets}],
    }
    stacks = module_lab.linked_stacks(west, east, settings, settings | gated)
    for stack in stacks:
        stack.set_secret("linkerd:trustKeys.shared", shared.key_pem, path=True)
    return SimpleNamespace(west=west, east=east, west_stack=stacks[0], east_stack=stacks[1])


def set_link(stack, /, **link):
    other = "east" if stack.name == "west" else "west"
    gateway = {"gateway": {"enabled": stack.name == "east"}}
    stack.change({"multicluster": gateway | {"links": [{"name": other, "stack": other} | link]}})


def mirrors(cluster):
    found = cluster.get("services", "--all-namespaces", "--selector=mirror.linkerd.io/mirrored-service")["items"]
    return {each["metadata"]["name"]: each["metadata"].get("annotations", {}) for each in found}


def pods(cluster):
    return {each["metadata"]["name"] for each in cluster.get("pods", "--all-namespaces")["items"]}


def link_status(stack):
    report = json.loads(stack.cli("status", "-s", stack.name, "--json", check=False).stdout)
    return report["links"][0], [each["code"] for each in report["findings"] if each["severity"] == "error"]


def refusal(stack):
    result = stack.up(check=False)
    assert result.returncode
    return " ".join(result.stdout.split())


def test_two_clusters_link_each_other_from_nothing(pair):
    assert "[link-waiting]" in pair.west_stack.up().stdout
    assert "[link-waiting]" not in pair.east_stack.up().stdout
    assert "create Link linkerd-multicluster/east" in pair.west_stack.preview().stdout
    pair.west_stack.up()

    for cluster, names in ((pair.west, ("web", "catalog")), (pair.east, EXPORTS)):
        cluster.create_namespace("shop")
        cluster.apply(*(each for name in names for each in application(f"shop/{name}")))
        for name in EXPORTS.keys() & names:
            cluster.kubectl("label", "service", name, "--namespace=shop", EXPORTS[name], "app.kubernetes.io/instance=a")
    for cluster in (pair.west, pair.east):
        cluster.wait_for_rollouts("shop")
    for url in (FLAT, GATED, FEDERATED):
        pair.west.wait_until(lambda url=url: pair.west.request("shop/web", url) == 200, url)
    labels = pair.west.get("service", "stock-east", namespace="shop")["metadata"]["labels"]
    assert "app.kubernetes.io/instance" not in labels


def test_status_shows_the_gateway_and_the_mirrors(pair):
    pair.west.wait_until(lambda: "yet" not in link_status(pair.west_stack)[0]["gateway"], "the first probe")
    link, errors = link_status(pair.west_stack)
    assert (link["name"], link["state"], errors) == ("east", "connected", [])
    assert re.fullmatch(r"[\d.]+ answers", link["gateway"])
    assert link["mirrors"] == ["shop/catalog-federated", "shop/stock-east", "shop/till-east"]


def test_a_second_run_changes_nothing_and_shows_no_token(pair):
    token = json.loads(pair.east_stack.outputs("--show-secrets")["link-for-west"])["token"]
    for stack in (pair.west_stack, pair.east_stack):
        shown = stack.preview("--refresh", "--diff", "--expect-no-changes").stdout
        assert token not in shown + json.dumps([stack.export(), stack.outputs()])


def test_a_new_token_takes_effect_under_load(pair):
    set_link(pair.east_stack, tokens=["second"])
    assert "[token-in-use]" in refusal(pair.east_stack)

    set_link(pair.east_stack, tokens=["initial", "second"])
    west = pair.west
    with (
        west.load("shop/web", FLAT) as flat,
        west.load("shop/web", GATED) as gated,
        west.load("shop/web", FEDERATED) as federated,
    ):
        pair.east_stack.up()
        assert "restart linkerd-destination" in pair.west_stack.up().stdout
        set_link(pair.east_stack, tokens=["second"])
        pair.east_stack.up()
        # Only a destination controller that has the new token sees the new pod.
        pair.east.kubectl("rollout", "restart", "deployment/stock", "--namespace=shop")
        pair.east.wait_for_rollouts("shop")
        sent = flat.sent
        west.wait_until(lambda: flat.sent > sent + 20)
    assert (flat.failures, gated.failures, federated.failures) == ([], [], [])
    assert pair.east.get("serviceaccount", "linkerd-link.west.initial", namespace="linkerd-multicluster") is None


@pytest.mark.slow
def test_an_address_that_pods_cannot_reach_leaves_the_link_as_it_was(pair):
    west, east_stack = pair.west, pair.east_stack
    before = west.get("secret", "cluster-credentials-east", namespace="linkerd")["data"]
    east_stack.change(
        {
            "multicluster": {
                "gateway": {"enabled": True},
                "links": [{"name": "west", "stack": "west", "tokens": ["second"]}],
                "apiServer": f"https://{pair.east.addresses.gateway}:1",
            }
        }
    )
    east_stack.up()
    with west.load("shop/web", FLAT) as load:
        assert "The link keeps its old credentials" in refusal(pair.west_stack)
    assert load.failures == []
    for namespace in ("linkerd", "linkerd-multicluster"):
        assert west.get("secret", "cluster-credentials-east", namespace=namespace)["data"] == before

    set_link(east_stack, tokens=["second"])
    east_stack.up()
    pair.west_stack.up()
    assert link_status(pair.west_stack)[1] == []


@pytest.mark.slow
def test_a_secret_setting_stands_in_for_the_stack_reference(pair):
    stack, running = pair.west_stack, pods(pair.west)
    set_link(stack, stack=None)
    for wrong, code in (
        ("oops", "link-credentials"),
        (stack.outputs("--show-secrets")["link-for-east"], "link-name-mismatch"),
    ):
        stack.set_secret("linkerd:linkCredentials.east", wrong, path=True)
        assert f"[{code}]" in refusal(stack)

    offer = pair.east_stack.pulumi("stack", "output", "--show-secrets", "link-for-west").stdout
    stack.set_secret("linkerd:linkCredentials.east", offer, path=True)
    stack.up()
    assert pods(pair.west) == running

    stack.pulumi("config", "rm", "linkerd:linkCredentials")
    assert "[link-waiting]" in stack.up().stdout
    assert pair.west.request("shop/web", FLAT) == 200
    set_link(stack)


@pytest.mark.slow
def test_a_gateway_that_stops_fails_status(pair):
    scale = ("scale", "deployment/linkerd-gateway", "--namespace=linkerd-multicluster")
    for replicas, errors in ((0, ["gateway-down"]), (1, [])):
        pair.east.kubectl(*scale, f"--replicas={replicas}")
        pair.west.wait_until(lambda errors=errors: link_status(pair.west_stack)[1] == errors, str(errors))


@pytest.mark.slow
def test_a_deleted_secret_shows_in_status_and_is_repaired(pair):
    pair.west.kubectl("delete", "secret", "cluster-credentials-east", "--namespace=linkerd")
    assert link_status(pair.west_stack)[1] == ["link-unreachable"]
    pair.west_stack.up()
    assert link_status(pair.west_stack)[1] == []
    assert pair.west.request("shop/web", FLAT) == 200


def test_unlinking_waits_for_traffic_and_leaves_no_mirror(pair):
    west, stack = pair.west, pair.west_stack
    set_link(stack, mirror=False)
    refused = refusal(stack)
    assert "shop/deployment/web -> shop/stock-east shop/deployment/web -> shop/till-east Move" in refused
    assert "[link-in-use]" in refused

    west.kubectl("rollout", "restart", "deployment/web", "--namespace=shop")
    west.wait_for_rollouts("shop")
    with west.load("shop/web", FEDERATED) as load:
        stack.up()
    assert load.sent > 0
    assert load.failures == []
    (federated,) = mirrors(west).values()
    assert federated["multicluster.linkerd.io/remote-discovery"] == ""

    set_link(pair.east_stack, mirror=False, tokens=["second"])
    pair.east_stack.up()
    for cluster, each in ((west, stack), (pair.east, pair.east_stack)):
        each.change({"multicluster": {"links": []}})
        each.up()
        left = cluster.kubectl("get", "secrets,links,services,serviceaccounts", "--all-namespaces", "--output=name")
        assert not re.search("cluster-credentials|link.multicluster|probe-|linkerd-link", left.stdout)
