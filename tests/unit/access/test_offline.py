"""What `check`, `plan` and `diff` say of access from the settings alone."""

import pytest

from linkerd_stack.access.addresses import EVERYWHERE
from linkerd_stack.access.declared import effective_access
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.access.pods import Namespace, Services, running_endpoint
from linkerd_stack.diff.compare import settings_reasons
from linkerd_stack.plan.access import access_table
from tests.support import codes
from tests.workloads import allow, checked, shop, workload

DENY = {"defaultInboundPolicy": "deny"}
WEB, API = workload("web"), workload("api")
SKIPS = {"skip-ports": {"outbound": [8080]}}


def cart(*callers, **more):
    return workload("cart", allow(*callers), **more)


def access(before, after):
    reasons = settings_reasons(checked(before), checked(after))
    return [(str(each.verdict), each.message) for each in reasons if each.topic == "access"]


def worst(before, after):
    return min(verdict for verdict, _ in access(before, after))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (shop(), shop(**DENY)),
        (shop(), shop(namespace=DENY)),
        (shop(WEB, cart("shop/web")), shop(WEB, cart("shop/web"), namespace=DENY)),
        (shop(WEB, cart("shop/web"), namespace=DENY), shop(WEB, namespace=DENY)),
        (shop(WEB, cart("shop/web")), shop(WEB, workload("cart", {"allow": []}))),
    ],
)
def test_a_port_that_loses_every_caller_is_dangerous(before, after):
    assert worst(before, after) == "dangerous"


def test_a_stricter_default_behind_rules_for_every_port_is_routine():
    workloads = workload("web", allow("edge/*")), cart("shop/web")
    assert worst(shop(*workloads), shop(*workloads, namespace=DENY)) == "disruptive"


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("networks", [["0.0.0.0/0"], ["0.0.0.0/1", "128.0.0.0/1"], ["::/0"]])
def test_a_rule_for_every_address_is_open_to_all(networks, ipv6):
    before, after = shop(WEB, cart("shop/web"), ipv6=ipv6), shop(WEB, cart({"networks": networks}), ipv6=ipv6)
    assert ("dangerous", "shop/cart port 8080: opens to anyone") in access(before, after)
    assert "shop/cart" in access_table(effective_access(checked(after))).partition("Open to all")[2]


@pytest.mark.parametrize(
    ("network", "verdict"), [("10.0.0.0/8", "dangerous"), ("10.1.2.0/24", "dangerous"), ("203.0.113.0/24", "safe")]
)
def test_a_network_that_holds_pods_opens_the_port_to_those_with_no_proxy(network, verdict):
    assert worst(shop(WEB, cart("shop/web")), shop(WEB, cart("shop/web", {"networks": [network]}))) == verdict


def test_a_narrower_wildcard_names_who_loses_access():
    assert access(shop(WEB, API, cart("shop/*")), shop(WEB, API, cart("shop/api"))) == [
        ("disruptive", "shop/cart port 8080: access is lost by shop/* (shop/web, its undeclared pods)")
    ]


@pytest.mark.parametrize(
    ("web", "how"), [([], "leaves the mesh"), ([workload("web", {"inject": True} | SKIPS)], "skips its proxy")]
)
def test_a_caller_under_a_wildcard_that_loses_its_identity_is_an_outage(web, how):
    target = workload("cart", {"inject": True} | allow("shop/*"))
    before, after = {"workloads": [workload("web", {"inject": True}), target]}, {"workloads": [*web, target]}
    assert access(before, after) == [("dangerous", f"shop/web {how}, so access is lost to shop/cart port 8080")]


def test_removing_the_entry_of_a_caller_that_its_namespace_injects_loses_nothing():
    assert access(shop(WEB, cart("shop/*")), shop(cart("shop/*"))) == []


@pytest.mark.parametrize("caller", ["shop/web", {"serviceAccount": "shop/web"}])
def test_a_named_caller_may_not_skip_the_port(caller):
    assert codes(shop(workload("web", SKIPS), cart(caller))) == [
        ("caller-skips-proxy", "workloads[1].traits.allow[0].from[0]")
    ]
    assert codes(shop(workload("web", SKIPS), cart(caller, {"networks": ["0.0.0.0/0", "::/0"]}))) == []


def test_what_a_caller_skips_is_the_services_port():
    behind_80 = {"ports": [{"port": 8080, "servicePort": 80}]}
    assert codes(shop(workload("web", SKIPS), cart("shop/web", **behind_80))) == []
    everywhere = shop(WEB, cart("shop/web", **behind_80), proxy={"skipOutboundPorts": ["70-90"]})
    assert [code for code, _ in codes(everywhere)] == ["caller-skips-proxy"]


@pytest.mark.parametrize("caller", [{"serviceAccount": "kube-system/traefik"}, "kube-system/*", "cert-manager/*"])
def test_a_caller_in_a_namespace_that_is_never_injected_is_refused(caller):
    assert codes(shop(cart(caller))) == [("caller-not-meshed", "workloads[0].traits.allow[0].from[0]")]
    assert codes(shop(cart({"serviceAccount": "linkerd/linkerd-destination"}))) == []


def test_the_proxys_own_ports_are_not_among_those_that_a_pod_skips():
    config = MeshConfig.declared(checked({}))
    init = {"name": "linkerd-init", "args": ["--inbound-ports-to-ignore", "4190,4191,4567,4568"]}
    pod = {"metadata": {}, "spec": {"initContainers": [init], "containers": [{"name": "linkerd-proxy"}]}}
    namespace = Namespace("shop", {}, {}, Services([]))
    assert running_endpoint("shop/web", pod, namespace, config).proxy.skip_inbound == "4567,4568"


def limited(*callers):
    return {"from": list(callers), "clusterOnly": True}


def test_cluster_only_limits_a_caller_unless_another_rule_names_it():
    def addresses(*rules):
        found = effective_access(checked(shop(WEB, workload("cart", {"allow": list(rules)}))))
        (access,) = (each for each in found if (each.target, each.port) == ("shop/cart", 8080))
        return access.gate.addresses_for(access.identities[0])

    assert addresses(limited("shop/web")) == MeshConfig.declared(checked(shop())).cluster_networks
    assert addresses({"from": ["shop/web"]}, limited("shop/web")) == EVERYWHERE


def test_diff_names_the_callers_whose_limit_changes():
    free, bound = shop(WEB, cart("shop/web")), shop(WEB, workload("cart", {"allow": [limited("shop/web")]}))
    assert access(free, bound) == [
        ("disruptive", "shop/cart port 8080: shop/web may now call only from clusterNetworks")
    ]
    assert worst(bound, free) == "safe"


def test_cluster_only_takes_no_networks():
    assert codes(shop(workload("cart", {"allow": [limited({"networks": ["10.0.0.0/8"]})]}))) == [
        ("invalid-value", "workloads[0].traits.allow[0]")
    ]
