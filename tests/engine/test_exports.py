"""Exports on two clusters with real proxies: west calls, and east exports."""

import copy
import json
from types import SimpleNamespace

import pytest

from linkerd_stack.access.gate import patterns_for
from tests.lab.traffic import application
from tests.support import root

SUFFIX = "serviceaccount.identity.linkerd.cluster.local"
WEB = {"cluster": "west", "workload": "shop/web"}
WEST = {"web": {}, "cart": {}, "catalog": {"export": "federated", "allow": [{"from": ["shop/web", "shop/cart"]}]}}
EAST = {
    "cart": {},
    "stock": {"export": "flat", "allow": [{"from": [WEB]}]},
    "catalog": {"export": ["flat", "federated"], "allow": [{"from": [WEB, "shop/cart"]}]},
    "near": {"export": "flat", "inbound-policy": "cluster-authenticated"},
    "till": {"export": "gateway", "allow": [{"from": [WEB]}]},
    "vault": {"export": "gateway", "allow": [{"from": [{"serviceAccount": "shop/web"}]}]},
}
# For west's web and cart. East's rule for its own cart admits west's too, and the gateway admits both or neither.
STATUSES = {
    "stock-east": (200, 403),
    "catalog-east": (200, 200),
    "catalog-federated": (200, 200),
    "near-east": (200, 200),
    "till-east": (200, 200),
    "vault-east": (403, 403),
}


def workloads(traits):
    common = {"namespace": "shop", "ports": [{"port": 8080}]}
    return [common | {"name": name, "selector": {"app": name}, "traits": own} for name, own in traits.items()]


def url(service):
    return f"http://{service}.shop:8080/"


def answers(cluster, caller, service, status):
    cluster.wait_until(lambda: cluster.request(caller, url(service)) == status, f"{status} from {service}", 60)


def labels(cluster, service):
    return cluster.get("service", service, namespace="shop")["metadata"]["labels"]


def link(lab, west_traits, east_traits, east_settings):
    west, east = lab.cluster_pair(linkerd="proxies")
    shared = root()
    trust = {"roots": [{"name": "shared", "certificate": shared.certificate_pem}]}
    common = {"ha": False, "helm": {"wait": True}, "trust": trust, "namespaces": {"shop": {"inject": True}}}
    stacks = lab.linked_stacks(west, east, common, common | east_settings)
    for stack, cluster in zip(stacks, (west, east), strict=True):
        cluster.create_namespace("shop")
        stack.set_secret("linkerd:trustKeys.shared", shared.key_pem, path=True)
        stack.up()
    for cluster, traits in ((west, west_traits), (east, east_traits)):
        cluster.apply(*(each for name in traits for each in application(f"shop/{name}")))
    for stack, cluster, traits in zip(stacks, (west, east), (west_traits, east_traits), strict=True):
        stack.change({"workloads": workloads(traits)})
        stack.up()
        cluster.wait_for_rollouts("shop")
    return SimpleNamespace(west=west, east=east, west_stack=stacks[0], east_stack=stacks[1])


@pytest.fixture(scope="module")
def linked(module_lab):
    pair = link(module_lab, WEST, EAST, {"multicluster": {"gateway": {"enabled": True}}})
    for service, (status, _) in STATUSES.items():
        answers(pair.west, "shop/web", service, status)
    return pair


@pytest.fixture
def pair(linked):
    files = {stack.file: stack.file.read_text() for stack in (linked.west_stack, linked.east_stack)}
    yield linked
    for file, text in files.items():
        file.write_text(text)


def change_east(pair, **changes):
    """A trait that is set to None goes."""
    traits = copy.deepcopy(EAST)
    for name, change in changes.items():
        traits[name] = {key: value for key, value in (traits.get(name, {}) | change).items() if value is not None}
    pair.east_stack.change({"workloads": workloads(traits)})


def refusal(stack):
    result = stack.preview(check=False)
    assert result.returncode, result.stdout
    return " ".join(result.stdout.split())


def planned(stack):
    return json.loads(stack.cli("plan", "-s", stack.name, "--json").stdout)["fromOtherClusters"]


@pytest.mark.slow
def test_another_trust_domain_tells_the_clusters_apart(lab):
    """First in the file, so that its clusters are gone before the others start."""
    ours = {"web": {}, "stock": {"export": "flat"}, "near": {"export": "flat", "allow": [{"from": ["shop/web"]}]}}
    pair = link(lab, {"web": {}}, ours, {"trustDomain": "east.example"})
    stack, rule = pair.east_stack, {"allow": [{"from": [WEB]}]}
    answers(pair.west, "shop/web", "near-east", 403)
    stack.change({"workloads": workloads(ours | {"stock": ours["stock"] | rule})})
    assert "[link-identities-differ]" in refusal(stack)

    stack.change({"multicluster": {"links": [{"name": "west", "stack": "west", "trustDomain": "cluster.local"}]}})
    stack.up()
    assert [(row["target"], row["identity"]) for row in planned(stack)] == [("shop/stock", f"web.shop.{SUFFIX}")]
    answers(pair.west, "shop/web", "stock-east", 200)
    answers(pair.east, "shop/web", "stock", 403)

    stack.change({"workloads": workloads(ours | {"stock": {"export": "flat", "allow": []}})})
    assert f"web.shop.{SUFFIX} of west -> shop/stock port 8080" in refusal(stack)
    stack.change({"workloads": [], "namespaces": {}})
    assert "[export-in-use]" in refusal(stack)


def test_requests_cross_in_each_mode_and_get_what_plan_says(pair):
    rows = planned(pair.east_stack)
    for service, statuses in STATUSES.items():
        for caller, status in zip(("web", "cart"), statuses, strict=True):
            patterns = set(patterns_for(f"{caller}.shop.{SUFFIX}"))
            admitting = [row for row in rows if row["throughGateway"] or row["identity"] in patterns]
            assert any(service in row["services"] for row in admitting) == (status == 200), (caller, service)
            assert {pair.west.request(f"shop/{caller}", url(service)) for _ in range(5)} == {status}, (caller, service)


def test_the_gateway_forwards_to_a_service_that_is_not_exported_as_plan_says(pair):
    rows = planned(pair.east_stack)
    assert [row["services"] for row in rows if row["target"] == "shop/cart" and row["throughGateway"]] == [[]]
    # Anyone who may write Endpoints in west can copy a mirror, and name another Service in it.
    mirror = pair.west.get("endpoints", "till-east", namespace="shop")
    notes = mirror["metadata"]["annotations"] | {"mirror.linkerd.io/remote-svc-fq-name": "cart.shop.svc.cluster.local"}
    common = {"apiVersion": "v1", "metadata": {"name": "copy", "namespace": "shop", "annotations": notes}}
    ports = [{"name": "http", "port": 8080}]
    pair.west.apply(
        common | {"kind": "Service", "spec": {"ports": ports}},
        common | {"kind": "Endpoints", "subsets": mirror["subsets"]},
    )
    pair.west.wait_until(lambda: pair.west.answer("shop/web", url("copy")) == (200, "cart"), "east's cart", 60)
    pair.west.kubectl("delete", "service", "copy", "--namespace=shop")


def test_mirrors_confuse_no_command(pair):
    for stack in (pair.west_stack, pair.east_stack):
        stack.preview("--refresh", "--expect-no-changes")
        for flags in ((), ("--access",)):
            report = json.loads(stack.cli("status", "-s", stack.name, "--json", *flags, check=False).stdout)
            assert [each for each in report["findings"] if each["severity"] == "error"] == []
    drafts = pair.west_stack.cli("discover", "-s", "west", "--namespace=shop").stdout
    assert "name: catalog" in drafts and "-east" not in drafts and "-federated" not in drafts


def test_a_caller_that_runs_only_in_the_other_cluster_is_not_cut_off(pair):
    change_east(pair, stock={"allow": []})
    said = refusal(pair.east_stack)
    assert "[caller-denied]" in said and "shop/web of west -> shop/stock port 8080" in said


@pytest.mark.slow
def test_cluster_networks_must_keep_the_callers_of_a_cluster_default(pair):
    own = [pair.east.addresses.all, "10.96.0.0/16", pair.east.addresses.simulated_pods(1)]
    pair.east_stack.change({"clusterNetworks": own})
    assert "shop/web of west -> shop/near port 8080" in refusal(pair.east_stack)
    assert "[caller-locked-out]" in pair.east_stack.cli("check", "-s", "east", check=False).stdout


def test_an_export_that_is_called_stays(pair):
    change_east(pair, stock={"export": None}, till={"export": "flat"}, near={"export": "gateway"})
    said = refusal(pair.east_stack)
    assert "[export-in-use]" in said
    for call in ("shop/web of west -> stock-east", "the gateway -> till-east", "shop/web of west -> near-east"):
        assert call in said


@pytest.mark.slow
def test_the_gateway_stays_while_a_service_that_was_labelled_by_hand_is_called(pair):
    label = ("label", "service", "cart", "--namespace=shop")
    pair.east.kubectl(*label, "mirror.linkerd.io/exported=true")
    answers(pair.west, "shop/web", "cart-east", 200)
    change_east(pair, till={"export": None}, vault={"export": None})
    pair.east_stack.change({"multicluster": {"gateway": {"enabled": False}}})
    said = refusal(pair.east_stack)
    pair.east.kubectl(*label, "mirror.linkerd.io/exported-")
    assert "the gateway -> cart-east" in said


@pytest.mark.slow
def test_an_identity_that_runs_in_both_clusters_needs_a_confirmation(pair):
    answers(pair.west, "shop/cart", "catalog-east", 200)
    change_east(pair, catalog={"export": "federated"})
    said = refusal(pair.east_stack)
    assert "[export-unconfirmed]" in said and "shop/cart of west -> catalog-east" in said
    entry = {"code": "export-unconfirmed", "change": "shop/catalog flat"}
    pair.east_stack.change({"acknowledge": [entry]})
    pair.east_stack.preview()


@pytest.mark.slow
def test_a_cluster_that_cannot_be_read_counts_as_calling(pair):
    path = "/api/v1/namespaces/linkerd-multicluster/secrets/cluster-credentials-west"
    working = pair.east.api.call("GET", path)["data"]
    pair.east.api.call("PATCH", path, {"data": {"kubeconfig": ""}})
    change_east(pair, stock={"export": None, "allow": []})
    said = refusal(pair.east_stack)
    pair.east.api.call("PATCH", path, {"data": working})
    assert "[export-unconfirmed]" in said and "[caller-denied]" in said and "of west (not checked there:" in said


@pytest.mark.slow
def test_a_new_flat_export_needs_separate_pod_ranges(pair):
    change_east(pair, cart={"export": "flat"})
    pair.east_stack.change({"multicluster": {"gateway": {"enabled": True}, "podNetworks": ["10.0.0.0/8"]}})
    assert "west has pods in this cluster's pod ranges" in refusal(pair.east_stack)


@pytest.mark.slow
def test_what_cannot_be_exported_is_refused(pair):
    _, _, service = application("shop/bare")
    pair.east.apply(service | {"spec": service["spec"] | {"clusterIP": "None"}})
    change_east(pair, bare={"export": "federated"})
    assert "the Service shop/bare is headless" in refusal(pair.east_stack)

    pair.east.kubectl("label", "service", "bare", "--namespace=shop", "mirror.linkerd.io/exported=true")
    change_east(pair, bare={"export": "flat"})
    assert "belongs to kubectl-label" in refusal(pair.east_stack)
    pair.east.kubectl("delete", "service", "bare", "--namespace=shop")


@pytest.mark.slow
def test_the_way_to_a_gateway_that_is_called_stays(pair):
    on_nodes = {"enabled": True, "serviceType": "NodePort", "addresses": [pair.east.addresses.gateway]}
    pair.east_stack.change({"multicluster": {"gateway": on_nodes}})
    said = refusal(pair.east_stack)
    assert "[gateway-in-use]" in said and "the gateway -> till-east" in said


@pytest.mark.slow
def test_a_new_member_of_a_federation_must_admit_its_callers(pair):
    def join(*callers):
        cart = {"export": "federated", "allow": [{"from": list(callers)}]}
        pair.west_stack.change({"workloads": workloads(WEST | {"cart": cart})})

    label = ("label", "service", "cart", "--namespace=shop")
    pair.east.kubectl(*label, "mirror.linkerd.io/federated=member")
    answers(pair.west, "shop/web", "cart-federated", 200)
    join("shop/catalog")
    said = refusal(pair.west_stack)
    join("shop/*")
    pair.west_stack.preview()
    pair.east.kubectl(*label, "mirror.linkerd.io/federated-")
    assert "[federation-denies]" in said and "shop/web -> shop/cart-federated port 8080" in said
    assert "[federation-unconfirmed]" in said and "shop/stock of east -> shop/cart-federated" in said
    assert "shop/cart -> " not in said


@pytest.mark.slow
def test_a_split_can_send_requests_to_a_mirror(pair):
    split = {"split": {"catalog": 0, "catalog-east": 1}}
    pair.west_stack.change({"workloads": workloads(WEST | {"catalog": WEST["catalog"] | split})})
    pair.west_stack.cli("check", "-s", "west")
    pair.west_stack.up()
    scale = ("scale", "deployment", "catalog", "--namespace=shop")
    pair.west.kubectl(*scale, "--replicas=0")
    pair.west.wait_for_rollouts("shop")
    answers(pair.west, "shop/web", "catalog", 200)

    pair.west.kubectl(*scale, "--replicas=1")
    pair.west.wait_for_rollouts("shop")
    pair.west_stack.change({"workloads": workloads(WEST)})
    pair.west_stack.up()


def test_an_export_that_nobody_needs_goes_with_no_acknowledgement_and_takes_its_label(pair):
    """The gateway's calls to vault were all denied, and west's own catalog still serves the federated Service."""
    change_east(pair, vault={"export": None}, catalog={"export": "flat"})
    with pair.west.load("shop/web", url("catalog-federated")) as load:
        pair.east_stack.up()
        pair.west.wait_until(lambda: not pair.west.get("service", "vault-east", namespace="shop"), "the mirror to go")
    assert load.sent and load.failures == []
    assert labels(pair.east, "vault") == {"app": "vault"}
    assert labels(pair.east, "catalog") == {"app": "catalog", "mirror.linkerd.io/exported": "remote-discovery"}

    change_east(pair)
    pair.east_stack.up()
    answers(pair.west, "shop/web", "vault-east", 403)


@pytest.mark.parametrize("side", ["west", "east"])
def test_a_federated_service_answers_when_one_clusters_pods_go(pair, side):
    cluster, scale = getattr(pair, side), ("scale", "deployment", "catalog", "--namespace=shop")
    with pair.west.load("shop/web", url("catalog-federated")) as load:
        cluster.kubectl(*scale, "--replicas=0")
        cluster.wait_for_rollouts("shop")
        sent = load.sent
        cluster.wait_until(lambda: load.sent > sent + 40, "requests with those pods gone")
    assert load.failures == []

    if side == "west":
        change_east(pair, catalog={"export": "flat"})
        assert "shop/web of west -> catalog-federated" in refusal(pair.east_stack)
    else:
        pair.west_stack.change({"workloads": workloads(WEST | {"catalog": {"allow": WEST["catalog"]["allow"]}})})
        said = refusal(pair.west_stack)
        assert "[export-in-use]" in said and "shop/web of this cluster -> catalog-federated" in said
    cluster.kubectl(*scale, "--replicas=1")
    cluster.wait_for_rollouts("shop")
