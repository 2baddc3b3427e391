"""Whom a new member of a federated Service would turn away."""

from dataclasses import replace
from datetime import timedelta

import pytest

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.joins import Join, Member, at_risk, turned_away
from linkerd_stack.access.pods import PodGroup
from linkerd_stack.access.traffic import PodTraffic, Unreadable
from linkerd_stack.checks.review import review_settings
from linkerd_stack.cluster.live.traffic.proxies import services_in

FEDERATED = {"metadata": {"namespace": "shop", "name": "catalog-federated"}, "spec": {"ports": [{"port": 80}]}}
WEB, BOTH = [{"from": ["shop/web"]}], [{"from": ["shop/web", "shop/cart"]}]


def declared(allow, **fields):
    common = {"namespace": "shop", "ports": [{"port": 8080}]}
    every = {"web": {}, "cart": {}, "catalog": {"traits": {"allow": allow}} | fields}
    workloads = [common | {"name": name, "selector": {"app": name}} | own for name, own in every.items()]
    review = review_settings({"namespaces": {"shop": {"inject": True}}, "workloads": workloads})
    assert not review.errors
    return DeclaredAccess(review.settings)


def member(allow, port=80, **fields):
    access = declared(allow, **fields)
    service = {"spec": {"selector": {"app": "catalog"}, "ports": [{"port": port, "targetPort": 8080}]}}
    return Member(service, [access.endpoint("shop/catalog")], access.policies)


def calls(service="catalog-federated", port=80):
    labels = f'direction="outbound",peer="dst",authority="{service}.shop.svc.cluster.local:{port}",tls="true"'
    return PodTraffic((), timedelta(), service_ports=services_in(f"tcp_open_total{{{labels}}} 1"))


def verdicts(new, present, counts):
    """For each caller that is turned away, whether that is certain."""
    join, access = Join("shop/catalog", FEDERATED, None, new, present), declared([])
    callers = [PodGroup(name, access.endpoint(name), access.endpoint(name)) for name in ("shop/web", "shop/cart")]
    found = (each for risk in at_risk(join, callers).items() for each in turned_away(join, *risk, [counts]))
    return {each.text.split()[0]: each.is_certain for each in found}


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (calls(), {"shop/cart": True}),
        (calls("catalog"), {}),
        (calls(port=81), {}),
        (Unreadable("no permission"), {"shop/cart": False}),
    ],
)
def test_a_denied_caller_counts_only_if_it_calls(counts, expected):
    assert verdicts(member(WEB), [member(BOTH)], counts) == expected


@pytest.mark.parametrize("counts", [calls(), Unreadable("no permission")])
def test_a_join_that_takes_nothing_away_is_harmless(counts):
    assert verdicts(member(WEB), [member(WEB)], counts) == {}
    assert verdicts(member(BOTH), [member(WEB)], counts) == {}
    assert verdicts(replace(member([]), pods=[]), [member(BOTH)], counts) == {}


def test_a_member_needs_the_port():
    assert verdicts(member(BOTH, port=81), [member(WEB)], calls()) == {"shop/web": True}


def test_what_cannot_be_read_is_never_taken_as_harmless():
    assert verdicts(Unreadable("no answer"), [member(WEB)], calls()) == {"shop/web": False}
    assert verdicts(Unreadable("no answer"), [member(WEB)], calls("catalog")) == {}
    assert verdicts(member(WEB), None, calls()) == {"shop/cart": True}


def test_no_counter_shows_whether_a_denied_path_is_called():
    routes = {"admin": {"pathPrefix": "/admin"}}
    narrow = member([*BOTH, {"from": ["shop/web"], "routes": ["admin"]}], routes=routes)
    assert verdicts(narrow, [member(BOTH)], calls()) == {"shop/cart": False}
