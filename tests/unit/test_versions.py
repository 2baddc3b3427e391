"""The version table, and that it says what the real charts say."""

import pytest
import yaml

from linkerd_stack import versions
from linkerd_stack.render.values import value_at
from linkerd_stack.versions import VERSIONS, find_version
from tests.lab.programs import CHECKOUT

CHARTS = (versions.CRDS_CHART, versions.CONTROL_PLANE_CHART, versions.CNI_CHART, versions.VIZ_CHART)


@pytest.mark.parametrize(
    ("text", "name", "tested", "control_plane", "repository"),
    [
        ("2.14", "2.14", True, "1.16.11", "stable"),
        ("2.14.10", "2.14", True, "1.16.11", "stable"),
        ("stable-2.14.10", "2.14", True, "1.16.11", "stable"),
        ("stable-2.14.0", "2.14", False, "1.15.0", "stable"),
        ("stable-2.14.5", "2.14", False, "1.16.6", "stable"),
        ("2.15", "2.15", True, "1.18.10-edge", "edge"),
        ("edge-24.2.5", "2.15", False, "1.18.11-edge", "edge"),
        ("edge-24.3.1", "2.15", False, "2024.3.1", "edge"),
        ("2024.11.8", "2.17", True, "2024.11.8", "edge"),
        ("edge-25.10.1", "2.18", False, "2025.10.1", "edge"),
        ("2.2", "2.20", True, "2026.6.3", "edge"),
        ("2026.8.3", "2.20", False, "2026.8.3", "edge"),
    ],
)
def test_every_spelling_finds_its_charts(text, name, tested, control_plane, repository):
    version = find_version(text)
    assert (version.name, version.tested) == (name, tested)
    assert version.chart_version(versions.CONTROL_PLANE_CHART) == control_plane
    assert version.repository == f"https://helm.linkerd.io/{repository}"
    assert find_version(str(version)) == version


@pytest.mark.parametrize("text", ["2.13", "stable-2.13.7", "stable-2.14.11", "edge-24.2.3", "edge-23.9.1", "2.21", ""])
def test_other_versions_are_refused(text):
    with pytest.raises(ValueError, match=r"2\.14, 2\.15"):
        find_version(text)


def test_the_table_has_no_gap_and_is_in_order():
    assert [version.minor for version in VERSIONS] == list(range(14, 14 + len(VERSIONS)))
    assert sorted(VERSIONS, key=lambda version: version.order) == list(VERSIONS)


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_the_table_agrees_with_the_charts(version, charts):
    def read(chart, file):
        return yaml.load((charts(version.name) / chart / file).read_bytes(), yaml.CSafeLoader)

    for chart in CHARTS:
        metadata = read(chart, "Chart.yaml")
        assert metadata["version"] == version.chart_version(chart)
        assert metadata["kubeVersion"] == ">={}.{}.0-0".format(*version.kubernetes)
    crds, control_plane, cni, viz = (read(chart, "values.yaml") for chart in CHARTS)
    assert tuple(crds) == version.gateway_api_switches
    assert control_plane["linkerdVersion"] == version.tag
    assert value_at(control_plane, "proxyInit.image.version") == version.proxy_init_image
    assert ("image" in control_plane["policyController"]) == version.policy_controller_image
    assert control_plane["proxy"].get("nativeSidecar", False) == version.native_sidecar
    assert (cni["image"]["version"], cni.get("iptablesMode")) == (version.cni_image, version.iptables_mode)
    assert viz["prometheus"]["image"]["tag"] == version.prometheus_image
    assert viz["namespaceMetadata"]["image"]["tag"] == version.extension_init_image


def test_the_manual_has_the_same_table():
    manual = (CHECKOUT / "docs" / "versions.md").read_text()
    for version in VERSIONS:
        floor, repository = "{}.{}".format(*version.kubernetes), version.repository.rpartition("/")[2]
        row = [version.name, version.tag, floor, repository, *map(version.chart_version, CHARTS)]
        assert f"| {' | '.join(row)} |" in manual
