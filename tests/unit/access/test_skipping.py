"""Calls that go past a proxy, with pods made in memory."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from linkerd_stack.access.change import AccessChange, Update
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.access.losses import losses_of
from linkerd_stack.access.pods import Namespace, PodGroup, Services, injected_endpoint
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.reach import reach
from linkerd_stack.access.traffic import Flow, PodTraffic
from linkerd_stack.render.objects import Reference
from linkerd_stack.settings import MeshSettings

CONFIG = MeshConfig.declared(MeshSettings())
MESHED_ONLY, DENY = ({"default-inbound-policy": policy} for policy in ("all-authenticated", "deny"))


def metadata(name, options):
    return {"labels": {"app": name}, "annotations": {f"config.linkerd.io/{key}": options[key] for key in options}}


def group(name, options, service_ports=(8080,), inject="enabled"):
    service = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": 8080} for port in service_ports]}
    namespace = Namespace("shop", {}, {"linkerd.io/inject": inject}, Services([{"spec": service}]))
    template = {"metadata": metadata(name, options), "spec": {"serviceAccountName": name}}
    pods = injected_endpoint(f"shop/{name}", template, namespace, CONFIG)
    return PodGroup(name, pods, pods, [name], Reference("apps/v1", "Deployment", "shop", name), template, namespace)


def losses(web, cart, options, flows=()):
    """If `cart` got these options."""
    cluster = SimpleNamespace(
        config=CONFIG,
        policy_objects=[],
        machine_groups=[],
        groups=lambda _namespace, _labels=None, account="": [web] if account else [web, cart],
        traffic=lambda _groups: {"shop/cart": PodTraffic(flows, timedelta(hours=1))},
    )
    return losses_of(
        AccessChange(
            cluster, Update(CONFIG, templates={cart.owner: metadata("cart", options)}), DeclaredAccess(MeshSettings())
        )
    )


def test_skipped_subnets_let_unmeshed_callers_in_and_leave_the_pods_own_calls_alone():
    def allowed(caller, target):
        return reach(Policies([], CONFIG), caller.now, target.now, 8080).allowed

    everywhere = {"skip-subnets": "0.0.0.0/0,::/0"}
    assert allowed(group("web", everywhere), group("cart", MESHED_ONLY))
    assert allowed(group("web", {}, inject="disabled"), group("cart", DENY | everywhere))
    assert not allowed(group("web", {}), group("cart", DENY | everywhere))


@pytest.mark.parametrize("service_ports", [(80,), (80, 8080)])
def test_a_caller_that_was_seen_with_its_identity_has_dialled_a_port_that_it_does_not_skip(service_ports):
    web, cart = group("web", {"skip-outbound-ports": "80"}), group("cart", MESHED_ONLY, service_ports)
    seen = (Flow(8080, web.now.proxy.identity, 47),)
    assert [(each.caller, each.target) for each in losses(web, cart, DENY, seen).denied] == [("shop/web", "shop/cart")]


def test_a_port_does_not_stop_skipping_the_proxy_under_deny():
    web, cart = group("web", {}), group("cart", DENY | {"skip-inbound-ports": "8080"})
    assert "port 8080 would get `deny` with no rule" in losses(web, cart, DENY).unreadable["shop/cart"]
    assert losses(web, cart, {"default-inbound-policy": "audit"}).unreadable == {}
