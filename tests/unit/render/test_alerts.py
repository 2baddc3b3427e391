"""The Prometheus rules."""

import json
import subprocess

import pytest

from linkerd_stack.render.alerts import prometheus_rule
from linkerd_stack.settings import MeshSettings
from tests.lab.programs import program
from tests.support import codes, deploy


def test_the_rule_is_optional_and_follows_the_control_plane():
    assert deploy().of_kind("PrometheusRule") == []
    deployment = deploy({"alerts": {"enabled": True, "labels": {"release": "prometheus"}}})
    rule = deployment.find("PrometheusRule", "linkerd-identity")
    assert rule.inputs["metadata"]["labels"] == {"release": "prometheus"}
    assert deployment.comes_before(deployment.releases["linkerd-control-plane"], rule)


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({"version": "2.17", "alerts": {"enabled": True}}, "alerts.enabled"),
        ({"alerts": {"selector": {"a-b": "c"}}}, "alerts.selector.a-b"),
    ],
)
def test_alerts_that_could_not_work_are_refused(settings, path):
    assert [found for _, found in codes(settings)] == [path]


@pytest.mark.parametrize(
    ("hours_left", "firing"),
    [
        (24.9, []),
        (19, ["LinkerdIssuerNotRenewed"]),
        (8, ["LinkerdIssuerNotRenewed", "LinkerdIssuerExpiring"]),
        (None, ["LinkerdIssuerNotScraped"]),
    ],
)
def test_prometheus_fires_them(tmp_path, hours_left, firing):
    job, team = 'a"b\\c', "{{ mesh }}"
    settings = MeshSettings(alerts={"selector": {"job": job}, "alertLabels": {"team": team}})
    (tmp_path / "rules.json").write_text(json.dumps(prometheus_rule(settings)["spec"]))
    series = {
        "series": f"issuer_cert_ttl_seconds{{job={json.dumps(job)}}}",
        "values": f"{(hours_left or 0) * 3600:.0f}+0x40",
    }
    query = {
        "expr": f'count by (alertname) (ALERTS{{alertstate="firing", team="{team}"}})',
        "eval_time": "35m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    test = {"interval": "1m", "input_series": [series] if hours_left else [], "promql_expr_test": [query]}
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
    run = subprocess.run(
        [program("promtool"), "test", "rules", "test.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
