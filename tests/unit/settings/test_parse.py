from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.parse import parse_settings
from linkerd_stack.settings.types import format_duration, parse_duration, parse_quantity
from tests.support import codes, findings, root


def test_no_settings_are_valid():
    assert findings({}) == []


def test_a_blank_section_means_its_defaults():
    assert parse_settings({"cni": None, "helm": {"timeout": None}}).settings.helm == MeshSettings().helm


@pytest.mark.parametrize(
    ("given", "path", "hint"),
    [
        ({"clusterDomian": "x"}, "clusterDomian", "`clusterDomain`"),
        ({"cni": {"wait": {"timeuot": "1s"}}}, "cni.wait.timeuot", "`timeout`"),
        ({"crds": {"gatewayApi": True}}, "crds.gatewayApi", "`gatewayAPI`"),
        ({"trust": {"roots": [{"name": "a", "valdity": "1h"}]}}, "trust.roots[0].valdity", "`validity`"),
    ],
)
def test_an_unknown_setting_gets_the_nearest_name(given, path, hint):
    (finding,) = findings(given)
    assert (finding.code, finding.path) == ("unknown-setting", path)
    assert hint in finding.message


@pytest.mark.parametrize(
    ("given", "path", "says"),
    [
        ({"trust": {"duration": "2d"}}, "trust.duration", "got '2d'; expected a duration"),
        ({"helm": {"timeout": 600}}, "helm.timeout", "got 600; expected a duration"),
        ({"helm": {"timeout": "0s"}}, "helm.timeout", "at least 1s"),
        ({"helm": {"reuseValues": True}}, "helm.reuseValues", "has dropped"),
        ({"cni": {"helm": {"reuseValues": True}}}, "cni.helm.reuseValues", "has dropped"),
        ({"controlPlane": {"namespace": "Linkerd"}}, "controlPlane.namespace", "lower-case"),
        ({"clusterDomain": "cluster.local\n"}, "clusterDomain", "DNS name"),
        ({"clusterNetworks": ["10.0.0.1/8"]}, "clusterNetworks[0]", "10.0.0.0/8"),
        ({"clusterNetworks": ["10.0.0.0"]}, "clusterNetworks[0]", "10.0.0.0/32"),
        ({"clusterNetworks": "10.0.0.0/8"}, "clusterNetworks", "expected a list"),
        ({"clusterNetworks": []}, "clusterNetworks", "at least 1"),
        ({"defaultInboundPolicy": "allow"}, "defaultInboundPolicy", "'deny'"),
        ({"imageRegistry": "https://mirror.example"}, "imageRegistry", "no scheme"),
        ({"version": "2.99"}, "version", "2.20"),
        ({"ha": "maybe"}, "ha", "true or false"),
        ({"proxy": {"uid": True}}, "proxy.uid", "a number"),
        ({"proxy": {"skipInboundPorts": ["90-80"]}}, "proxy.skipInboundPorts[0]", "range"),
        ({"cni": {"wait": {"file": "../x"}}}, "cni.wait.file", "no folder"),
        ({"charts": {"path": "a", "repository": "https://b"}}, "charts", "not both"),
        ({"trust": {"roots": [{"name": "a", "certificate": None}]}}, "trust.roots[0]", "blank"),
        ({"trust": {"roots": [{"name": "a", "secretName": "b"}]}}, "trust.roots[0]", "`certificate`"),
        ({"trust": {"roots": [{"name": 1.10}]}}, "trust.roots[0].name", "quotes"),
    ],
)
def test_a_bad_value_gets_one_finding_that_says_what_was_expected(given, path, says):
    (finding,) = findings(given)
    assert (finding.code, finding.severity, finding.path) == ("invalid-value", "error", path)
    assert says in finding.message


@pytest.mark.parametrize("written", ["2.20", 2.2, "2.2", "edge-26.6.3", "2026.6.3"])
def test_every_spelling_of_a_version_is_the_same_version(written):
    assert parse_settings({"version": written}).settings.version == MeshSettings().version


def test_a_newer_chart_works_with_a_warning():
    assert [(found.code, found.severity) for found in findings({"version": "2026.8.3"})] == [
        ("untested-version", "warning")
    ]


def test_all_findings_come_at_once():
    given = {
        "hA": True,
        "helm": {"timeout": "soon"},
        "webhookTrust": {"renewBefore": "49h"},
        "trust": {"roots": [{"name": "a"}, {"name": "b", "certificate": "junk"}]},
        "controlPlane": {"values": {"controllerReplica": 2}},
    }
    assert {path for _, path in codes(given)} == {
        "hA",
        "helm.timeout",
        "webhookTrust.renewBefore",
        "trust.roots[1].certificate",
        "controlPlane.values.controllerReplica",
    }


def test_a_bad_value_has_no_echo_in_the_checks_that_read_it():
    assert codes({"trust": {"duration": "30d", "renewBefore": "100h"}}) == [("invalid-value", "trust.duration")]


def test_a_key_is_never_quoted():
    key = root().key_pem
    for wrong in ({"trustKeys": key}, {"trustKeys": {"A!": key}}, {"clusterDomain": key}, {"trust": {"roots": [key]}}):
        assert findings(wrong)
        assert key.splitlines()[1][:20] not in str(findings(wrong))


@given(st.integers(0, 10**12))
@settings(derandomize=True, max_examples=50)
def test_durations_survive_being_written(milliseconds):
    duration = timedelta(milliseconds=milliseconds)
    assert parse_duration(format_duration(duration)) == duration


def test_quantities_compare_across_units():
    assert [parse_quantity(each) for each in ("500m", 2, "1Ki", "1e3", "1E")] == [0.5, 2, 1024, 1000, 1e18]


_KEYS = st.sampled_from(
    ["trust", "roots", "name", "cni", "wait", "values", "controlPlane", "proxy", "ha", "version", "x"]
)
_JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=12,
)


@given(st.dictionaries(_KEYS, _JUNK, max_size=4))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_any_data_gives_findings_and_never_a_crash(data):
    assert all(finding.code and finding.message for finding in findings(data))
