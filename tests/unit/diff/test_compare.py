import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkerd_stack.diff import compare
from linkerd_stack.diff.compare import CLASSIFIED, Source, compare_stacks
from linkerd_stack.diff.objects import by_name, installed_objects
from linkerd_stack.diff.reasons import Comparison, Reason, Verdict
from linkerd_stack.diff.report import COMMENT_BYTES, as_markdown, as_text
from linkerd_stack.render.values import merge_values, nested
from linkerd_stack.settings import MeshSettings
from tests.support import deploy, root


def source(config, **files):
    files["Pulumi.prod.yaml"] = json.dumps({"config": {"kubernetes:context": "prod"} | config})

    def read(path):
        if path not in files:
            raise FileNotFoundError(path)
        return files[path].encode()

    return Source("Pulumi.prod.yaml", read)


def diff(before, after):
    comparison = compare_stacks(source(before), source(after))
    assert "invalid-value" not in [finding.code for finding in comparison.findings], comparison.findings
    return comparison


def said(comparison, topic):
    return [reason.message for reason in comparison.reasons if reason.topic == topic]


def trust(*names, signer):
    return {"trust": {"roots": [{"name": name} for name in names], "signer": signer}}


def workload(name, namespace="shop", **traits):
    ports = [{"name": "http", "port": 8080}, {"name": "admin", "port": 9090}]
    fields = {"type": "server", "selector": {"app": name}, "ports": ports, "traits": traits}
    return {"name": name, "namespace": namespace, **fields}


def shop(*callers, **more):
    web = workload("web", allow=[{"from": list(callers), "ports": ["http"], **more}])
    return {"namespaces": {"shop": {"inject": True}}, "workloads": [web, workload("cart"), workload("pay")]}


def fleet(**machines):
    return {"externalWorkloads": [{"name": "db", "namespace": "shop", "ports": [{"port": 5432}], "machines": machines}]}


@pytest.mark.parametrize(
    ("before", "change", "verdict", "says"),
    [
        ({}, {"helm.timeout": "20m"}, "safe", "timeout"),
        ({}, {"protect": False}, "safe", "protection is turned off"),
        ({}, {"trust.duration": "72h"}, "safe", "issued again"),
        ({}, {"controlPlane.values.controllerReplicas": 5}, "safe", "controllerReplicas: 3 -> 5"),
        ({}, {"crds.install": False}, "safe", "the CRDs stay"),
        ({}, {"viz.enabled": True}, "safe", "linkerd-viz 2026.6.3 is installed"),
        ({}, {"proxy.uid": 3000}, "disruptive", "every meshed pod gets the change to proxy.uid"),
        ({"version": "2.19"}, {"version": "2.20"}, "disruptive", "from 2.19 to 2.20"),
        ({}, {"helm.recreatePods": True}, "disruptive", "all at once"),
        ({}, {"controlPlane.networkPolicies": True}, "disruptive", "linkerd-default-deny is created"),
        ({}, {"charts.repository": "https://mirror.example"}, "disruptive", "another place"),
        ({}, {"kubernetes:enableServerSideApply": False}, "disruptive", "pulumi preview"),
        ({"viz.enabled": True}, {"viz.enabled": False}, "disruptive", "linkerd-viz is uninstalled"),
        ({"version": "2026.8.3"}, {"controlPlane.values.brandNew": 1}, "disruptive", "brandNew changes"),
        ({"kubernetes:clusterIdentifier": "a"}, {"kubernetes:context": "b"}, "disruptive", "context changes"),
        (
            {"chartsPassword.secure": "a", "charts.username": "me"},
            {"chartsPassword.secure": "b"},
            "disruptive",
            "secret",
        ),
        ({"ha": "junk"}, {"ha": True}, "disruptive", "the base cannot be compared"),
        ({}, {"kubernetes:context": "other"}, "dangerous", "replace the provider"),
        ({}, {"enabled": False}, "dangerous", "the whole mesh is deleted"),
        ({}, {"cni.enabled": False}, "dangerous", "cni-in-use"),
        ({}, {"trustDomain": "corp.example"}, "dangerous", "trust-domain-changed"),
        ({"version": "2.18"}, {"version": "2.20"}, "dangerous", "version-skipped"),
        ({}, {"version": "2.19"}, "dangerous", "crd-downgrade"),
        ({}, {"cni.createNamespace": False}, "dangerous", "Namespace linkerd-cni is deleted"),
        ({}, {"controlPlane.releaseName": "mesh"}, "dangerous", "is uninstalled"),
        ({"crds.retain": False}, {"crds.install": False}, "dangerous", "every policy and machine"),
        ({}, {"controlPlane.values.controllerReplicas": 0}, "dangerous", "no control plane"),
        ({}, {"hA": False}, "dangerous", "unknown-setting"),
    ],
)
def test_verdicts(before, change, verdict, says):
    comparison = diff(nested(before), merge_values(nested(before), nested(change)))
    assert str(comparison.verdict) == verdict
    assert says in as_text([comparison])


def test_each_step_of_a_rotation_is_named_and_a_skipped_one_is_dangerous():
    steps = [
        {},
        trust("initial", "next", signer="initial"),
        trust("initial", "next", signer="next"),
        trust("next", signer="next"),
    ]
    for number in (1, 2, 3):
        comparison = diff(steps[number - 1], steps[number])
        assert comparison.verdict == Verdict.DISRUPTIVE
        assert [f"step {number} of 3" in message for message in said(comparison, "trust")] == [True]
    for start, end, code in [(0, 2, "signer-not-trusted"), (1, 3, "root-in-use"), (0, 3, "roots-swapped")]:
        comparison = diff(steps[start], steps[end])
        assert (comparison.verdict, [each.code for each in comparison.findings]) == (Verdict.DANGEROUS, [code])


def test_each_side_reads_its_own_certificate_file():
    config = {"trust": {"roots": [{"name": "a", "certificateFile": "root.pem", "secretName": "a"}]}}
    pem = root().certificate_pem
    before = source(config, **{"root.pem": pem})
    assert compare_stacks(before, source(config, **{"root.pem": "# ours\r\n" + pem})).verdict == Verdict.NO_CHANGE
    assert compare_stacks(before, source(config, **{"root.pem": root().certificate_pem})).verdict == Verdict.DANGEROUS


@pytest.mark.parametrize(
    ("before", "after", "verdict", "messages"),
    [
        (shop("shop/cart"), shop("shop/cart", "shop/pay"), "safe", ["access is gained by shop/pay"]),
        (shop("shop/cart", "shop/pay"), shop("shop/cart"), "disruptive", ["access is lost by shop/pay"]),
        (shop("shop/cart"), shop("shop/*"), "safe", ["access is gained by shop/* (shop/pay, its undeclared pods)"]),
        (shop("shop/*", "shop/cart"), shop("shop/*"), "safe", []),
        (shop("shop/cart"), shop({"serviceAccount": "shop/cart"}), "no change", []),
        (shop({"networks": ["10.0.0.0/9", "10.128.0.0/9"]}), shop({"networks": ["10.0.0.0/8"]}), "safe", []),
        (
            shop({"networks": ["10.0.0.0/8"]}),
            shop({"networks": [{"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}]}),
            "disruptive",
            ["access is lost by network 10.0.0.0/8"],
        ),
        (shop("shop/cart"), shop({"networks": ["0.0.0.0/0"]}), "dangerous", ["opens to anyone"]),
        (
            shop("shop/cart"),
            shop("shop/cart", audit=True),
            "dangerous",
            ["opens to anyone; audit denies nobody"],
        ),
        (
            shop("shop/cart", audit=True),
            shop("shop/cart"),
            "disruptive",
            ["access is lost by everyone, except those that its rules name"],
        ),
        (shop("shop/cart"), shop() | {"workloads": []}, "dangerous", ["opens to anyone"]),
    ],
)
def test_access_is_compared_by_its_effect(before, after, verdict, messages):
    comparison = diff(before, after)
    assert said(comparison, "access") == [f"shop/web port 8080: {message}" for message in messages]
    assert str(comparison.verdict) == verdict


def test_a_callers_new_service_account_takes_access_from_its_running_pods():
    after = shop("shop/cart")
    after["workloads"][1]["serviceAccount"] = "cart2"
    lost, gained = said(diff(shop("shop/cart"), after), "access")
    assert "lost by shop/cart (as cart.shop." in lost and "gained by shop/cart (as cart2.shop." in gained


def test_a_default_reaches_the_ports_with_no_rule():
    messages = said(
        diff(shop("shop/cart"), shop("shop/cart") | {"defaultInboundPolicy": "cluster-authenticated"}), "access"
    )
    assert any(
        message.startswith("shop/web port 9090: access is lost by unmeshed pods and machines") for message in messages
    )
    assert not [message for message in messages if "web port 8080" in message]


def test_a_stricter_default_may_not_come_with_its_first_grants():
    strict = shop("shop/cart") | {"defaultInboundPolicy": "deny"}
    assert [finding.code for finding in diff(shop(), strict).findings] == ["default-before-grants"]
    assert diff(shop("shop/cart"), strict).findings == []


def test_traits_restart_now_or_later():
    def mesh(inject, **traits):
        nightly = {
            "name": "nightly",
            "namespace": "shop",
            "type": "cron-task",
            "selector": {"app": "n"},
            "traits": traits,
        }
        return {
            "namespaces": {"shop": {"inject": inject}},
            "workloads": [workload("web", **traits), workload("cart"), nightly],
        }

    comparison = diff(mesh(True), mesh(True, **{"proxy-resources": {"cpuRequest": "200m"}}))
    assert comparison.subjects("restarts now") == ["shop/web"]
    assert ["CronJob shop/nightly" in message for message in said(comparison, "at the next restart")] == [True]
    assert "Namespace shop" in said(diff(mesh(False), mesh(True)), "at the next restart")[0]


def test_machines():
    a, b, drained = "10.9.0.1", "10.9.0.2", {"addresses": ["10.9.0.2"], "ready": False}
    for before, after, verdict, message in [
        (fleet(a=a), fleet(a=a, b=b), "safe", "1 added: b"),
        (fleet(a=a, b=b), fleet(a=a, b=drained), "safe", "1 drained: b"),
        (fleet(a=a, b=drained), fleet(a=a), "safe", "1 removed after draining: b"),
        (fleet(a=a, b=b), fleet(a=a), "disruptive", "1 removed without draining: b"),
        (fleet(a=a, b=b), fleet(a="10.9.0.3", b=b), "disruptive", "1 given other addresses: a"),
        (fleet(b=b), fleet(b=drained), "dangerous", "1 drained: b"),
    ]:
        comparison = diff(before, after)
        assert (str(comparison.verdict), said(comparison, "machines")[0]) == (verdict, f"shop/db: {message}")


def shuffled(data, random):
    if isinstance(data, dict):
        return {key: shuffled(data[key], random) for key in random.sample(list(data), len(data))}
    return [shuffled(item, random) for item in random.sample(data, len(data))] if isinstance(data, list) else data


RICH = {
    **shop("shop/cart", "shop/db", {"networks": ["10.1.0.0/16", "10.3.0.0/16"]}),
    **trust("initial", "next", signer="initial"),
    "externalWorkloads": [
        fleet(a=["10.9.0.1", "fd00::1"], b="10.9.0.2")["externalWorkloads"][0]
        | {"service": True, "ports": [{"port": 1}, {"port": 2}]}
    ],
    "clusterNetworks": ["10.0.0.0/8", "fd00::/8"],
    "imagePullSecrets": ["one", "two"],
    "proxy": {"skipOutboundPorts": [25, 587]},
    "controlPlane": {"values": {"podLabels": {"a": "b", "c": "d"}}},
}


@given(st.randoms(use_true_random=False))
@settings(derandomize=True, max_examples=25, deadline=None)
def test_a_reordering_is_no_change(random):
    assert diff(RICH, shuffled(copy.deepcopy(RICH), random)).reasons == []


def test_every_setting_is_classified_and_one_that_is_not_is_never_safe(monkeypatch):
    assert set(MeshSettings.model_fields) == CLASSIFIED
    monkeypatch.setattr(compare, "CLASSIFIED", CLASSIFIED - {"helm"})
    assert diff({}, {"helm": {"timeout": "1h"}}).verdict == Verdict.DISRUPTIVE


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"version": "2.14", "cni": {"enabled": False}},
        {"crds": {"install": False, "defineExternalWorkload": True}, "controlPlane": {"createNamespace": False}},
        {
            "certManager": {"install": True},
            "cni": {"platform": "gke"},
            "controlPlane": {"networkPolicies": True},
            "viz": {"enabled": True},
            "alerts": {"enabled": True},
            "defaultInboundPolicy": "deny",
            **trust("initial", "next", signer="next"),
        },
    ],
)
def test_diff_sees_the_objects_that_the_components_make(given):
    assert by_name(installed_objects(MeshSettings.model_validate(given))) == by_name(deploy(given).objects)


def test_markdown_fits_a_comment_and_keeps_the_gravest():
    many = [Reason(Verdict.SAFE, "access", f"{index} " + "é" * 900) for index in range(3000)]
    grave = Reason(Verdict.DANGEROUS, "settings", "the one that matters")
    for stacks in (1, 30, 400):
        text = as_markdown(
            [
                Comparison(f"s{index}", "", many[: 3000 // stacks] + [grave] * (index == stacks - 1))
                for index in range(stacks)
            ]
        )
        assert COMMENT_BYTES / 3 < len(text.encode()) <= COMMENT_BYTES
        assert "the one that matters" in text and "more" in text


def test_a_users_text_stays_text_in_markdown():
    from markdown_it import MarkdownIt

    hostile = "```\n</details><img src=x> @team [a](b) \x1b[2J ````"
    comparison = diff({}, {"controlPlane": {"values": {"podAnnotations": {hostile: hostile}}}})
    comparison.stack = hostile
    text = as_markdown([comparison])
    assert [token.type for token in MarkdownIt().parse(text)] == ["heading_open", "inline", "heading_close", "fence"]
    assert "\x1b" not in text


def machines_with(*ports, default="all-unauthenticated"):
    rules = [{"from": ["shop/*"], "ports": [port]} for port in ports if port != 80]
    group = {"ports": [{"port": port} for port in ports], "traits": {"allow": rules}}
    groups = [fleet(a="10.9.0.1")["externalWorkloads"][0] | group]
    return {"externalWorkloads": groups, "namespaces": {"shop": {"inject": True, "defaultInboundPolicy": default}}}


@pytest.mark.parametrize("default", ["all-unauthenticated", "deny"])
def test_removing_a_port_from_machines_opens_it(default):
    comparison = diff(machines_with(5432, 22, default=default), machines_with(5432, default=default))
    opens, *meanwhile = said(comparison, "access")
    assert str(comparison.verdict) == "dangerous"
    assert opens.startswith("shop/db port 22: opens to anyone once a machine has its new files")
    assert ["`deny` denies its callers" in each for each in meanwhile] == [True] * (default == "deny")


def test_a_port_that_is_added_to_machines_was_open_until_then():
    (lost,) = said(diff(machines_with(5432, default="deny"), machines_with(5432, 22, default="deny")), "access")
    assert lost.startswith("shop/db port 22: access is lost by")


def test_a_port_of_machines_that_is_open_anyway_changes_no_access():
    assert said(diff(machines_with(5432, 80), machines_with(5432)), "access") == []
    assert said(diff(machines_with(5432), machines_with(5432, 80)), "access") == []


def test_no_default_policy_reaches_the_undeclared_ports_of_machines():
    messages = said(diff(machines_with(5432), machines_with(5432, default="deny")), "access")
    assert messages and not any("shop/db" in each for each in messages)
