from linkerd_stack.render.values import value_at
from tests.support import codes, deploy

DENYING = {"name": "vault", "namespace": "open", "type": "worker", "selector": {"app": "vault"}}
MESH = {
    "namespaces": {"shut": {"defaultInboundPolicy": "deny"}, "open": {"inject": True}},
    "workloads": [DENYING | {"traits": {"inbound-policy": "deny"}}],
}


def scrapes(settings, kind, field):
    objects = [each for each in deploy(settings).objects if each["metadata"]["name"].startswith("linkerd-viz-scrape")]
    return {each["metadata"]["namespace"]: value_at(each["spec"], field) for each in objects if each["kind"] == kind}


def test_scrapes_are_let_in_only_where_the_default_denies():
    assert scrapes(MESH, "Server", "port") == {}
    viz = MESH | {"viz": {"enabled": True}}
    assert scrapes(viz, "Server", "podSelector.matchLabels") == {"shut": None, "open": {"app": "vault"}}
    assert scrapes(viz | {"defaultInboundPolicy": "deny"}, "Server", "port") == dict.fromkeys(
        ("linkerd-viz", "open", "shut"), 4191
    )


def test_an_outside_prometheus_must_be_named_to_be_let_in():
    viz = {"enabled": True, "prometheusUrl": "http://prometheus.monitoring:9090"}
    assert ("scrapes-denied", "viz.prometheusUrl") in codes(MESH | {"viz": viz})
    named = MESH | {"viz": viz | {"prometheusServiceAccount": "monitoring/scraper"}}
    assert scrapes(named, "AuthorizationPolicy", "requiredAuthenticationRefs")["shut"] == [
        {"kind": "ServiceAccount", "namespace": "monitoring", "name": "scraper"}
    ]


def test_viz_has_its_own_root_and_goes_before_any_namespace():
    run = deploy({"viz": {"enabled": True}, "certManager": {"install": True}})
    secrets = [each.inputs["metadata"] for each in run.of_kind("Secret")]
    assert [each["name"] for each in secrets if each["namespace"] == "linkerd-viz"] == ["viz-issuer-tls"]
    assert all(run.comes_before(namespace, run.releases["linkerd-viz"]) for namespace in run.of_kind("Namespace"))
