"""The stack's values, through the real charts."""

import hashlib
import json
import re
import subprocess
import sys
from base64 import b64decode

import pytest
import yaml

from linkerd_stack.checks.chart_keys import KEY_LIST, kinds_by_key
from linkerd_stack.diff.chart_defaults import DEFAULTS_LIST
from linkerd_stack.render.parts import enabled_parts, releases
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.render.values import leaves, value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.versions import VERSIONS
from tests.lab.commands import lab_environment
from tests.lab.programs import CHECKOUT
from tests.support import deploy, root, signing
from tools.chart_keys import defaults_list, key_list

EVERYTHING = {"certManager": {"install": True}, "viz": {"enabled": True}}
NAMES = [version.name for version in VERSIONS]
LINKED = {
    "enabled": True,
    "name": "west",
    "networkPolicies": True,
    "gateway": {"enabled": True, "sourceRanges": ["203.0.113.0/24"]},
    "links": [{"name": "east", "tokens": ["a", "b"]}, {"name": "north", "mirror": False}],
}


def everything(version):
    return EVERYTHING | ({"multicluster": LINKED} if version >= "2.18" else {})


@pytest.fixture
def render(helm, charts):
    def render(settings):
        objects = {}
        for name, release in deploy(settings).releases.items():
            folder = charts("cert-manager" if name == "cert-manager" else settings.get("version", "2.20"))
            objects[name] = helm.template(
                folder / name, release.inputs["values"], namespace=release.inputs["namespace"]
            )
        return objects

    return render


def pod_specs(objects):
    for each in objects:
        if spec := value_at(each, "spec.template.spec") or value_at(each, "spec.jobTemplate.spec.template.spec"):
            yield spec


def containers(objects):
    return [each for spec in pod_specs(objects) for each in (*spec.get("initContainers", ()), *spec["containers"])]


def of_kind(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def test_the_key_list_is_that_of_the_charts(charts):
    folders = [charts(name) for name in (*NAMES, "cert-manager")]
    assert key_list(folders[0].parent) == json.loads(KEY_LIST.read_text())
    assert defaults_list(folders[0].parent) == json.loads(DEFAULTS_LIST.read_text())


def test_the_key_list_has_upstreams_keys(upstream):
    files = {"controlPlane": "control-plane", "cni": "cni", "crds": "crds", "viz": "viz"}
    for release in releases(MeshSettings.model_validate({"viz": {"enabled": True}})):
        kinds = kinds_by_key(release)
        defaults = yaml.safe_load((upstream / f"linkerd-2.20/{files[release.path]}.values.yaml").read_text())
        for location, _ in leaves(defaults):
            prefixes = [".".join(location[: end + 1]) for end in range(len(location))]
            assert prefixes[-1] in kinds or "any" in map(kinds.get, prefixes), location


@pytest.mark.parametrize("version", NAMES[-3:])
def test_the_charts_read_every_value_that_the_stack_sets(version):
    settings = {
        "version": version,
        "imageRegistry": "mirror.example",
        "imagePullSecrets": ["mirror"],
        **everything(version),
    }
    for release in releases(MeshSettings.model_validate(settings), dict.fromkeys(("identity", "webhook", "viz"), "x")):
        kinds = kinds_by_key(release)
        for location, _ in leaves(release.values):
            prefixes = [".".join(location[: end + 1]) for end in range(len(location))]
            assert prefixes[-1] in kinds or "any" in map(kinds.get, prefixes), (release.path, location)


@pytest.mark.parametrize("version", NAMES)
@pytest.mark.parametrize("registry", [None, "mirror.example:5000/all"])
def test_plan_lists_exactly_the_images_and_a_mirror_has_them_all(render, version, registry):
    settings = {"version": version, "imageRegistry": registry, "imagePullSecrets": ["mirror"], **everything(version)}
    rendered = render(settings)
    for part in enabled_parts(MeshSettings.model_validate(settings)):
        objects = rendered[part.release.name]
        used = {each["image"] for each in containers(objects)}
        used |= set(re.findall(r"--acme-http01-solver-image=([^\"]+)", json.dumps(objects)))
        if config := of_kind(objects, "ConfigMap").get("linkerd-config"):
            values = yaml.safe_load(config["data"]["values"])
            injected = filter(None, (values[key].get("image") for key in ("proxyInit", "debugContainer")))
            used |= {f"{image['name']}:{image['version'] or values['linkerdVersion']}" for image in injected}
        assert part.images() == used
        assert all(image.startswith(f"{registry}/") for image in used if registry)
        accounts = of_kind(objects, "ServiceAccount")
        for spec in pod_specs(objects):
            secrets = spec.get("imagePullSecrets") or accounts[spec["serviceAccountName"]].get("imagePullSecrets")
            assert secrets == [{"name": "mirror"}], spec["serviceAccountName"]


@pytest.mark.parametrize("version", NAMES[-3:])
def test_two_renders_are_the_same_and_make_up_no_certificate(render, version):
    settings = {"version": version, **signing(root()), **signing(root(), "webhookTrust")}
    first = render(settings)
    assert first == render(settings)
    assert not [each for each in of_kind(first["linkerd-control-plane"], "Secret").values() if "tls" in each["type"]]


def test_the_ha_control_plane(render):
    hooks = root()
    objects = render({"clusterDomain": "corp.example", **signing(hooks, "webhookTrust")})["linkerd-control-plane"]
    deployments = of_kind(objects, "Deployment")
    assert set(of_kind(objects, "PodDisruptionBudget")) == {"linkerd-dst", "linkerd-identity", "linkerd-proxy-injector"}
    bundle = of_kind(objects, "ConfigMap")["linkerd-identity-trust-roots"]["data"]["ca-bundle.crt"]
    for spec in (each["spec"] for each in deployments.values()):
        assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (3, 1)
        stamp = spec["template"]["metadata"]["annotations"]["linkerd.io/trust-root-sha256"]
        assert stamp == hashlib.sha256(bundle.encode()).hexdigest()
    assert all(each["resources"]["requests"] and each["resources"]["limits"] for each in containers(objects))
    assert "-identity-trust-domain=corp.example" in json.dumps(deployments["linkerd-identity"])
    webhooks = [hook for each in objects for hook in each.get("webhooks", ())]
    assert [(b64decode(hook["clientConfig"]["caBundle"]).decode(), hook["failurePolicy"]) for hook in webhooks] == [
        (hooks.certificate_pem.strip(), "Fail")
    ] * 3


def test_the_network_policies_admit_every_port_of_the_control_plane(render):
    settings = {"controlPlane": {"networkPolicies": True}, "proxy": {"ports": {"inbound": 5143}}}
    objects = render(settings)["linkerd-control-plane"]
    policy = deploy(settings).find("NetworkPolicy", "linkerd-allow-mesh").inputs["spec"]
    admitted = {port["port"]: "from" in rule for rule in policy["ingress"] for port in rule["ports"]}
    listening = {port["containerPort"]: port["name"] for each in containers(objects) for port in each.get("ports", ())}
    assert set(listening) <= set(admitted)
    assert [name for port, name in listening.items() if admitted[port] and "admin" not in name] == []
    selected = policy["podSelector"]["matchExpressions"][0]["key"]
    assert all(
        selected in each["spec"]["template"]["metadata"]["labels"] for each in of_kind(objects, "Deployment").values()
    )


@pytest.mark.parametrize("version", NAMES[-3:])
def test_the_ha_multicluster_extension(render, version):
    settings = {"version": version, "multicluster": LINKED, "proxy": {"ports": {"inbound": 5143, "admin": 5191}}}
    objects = render(settings)["linkerd-multicluster"]
    replicas = {name: each["spec"]["replicas"] for name, each in of_kind(objects, "Deployment").items()}
    assert replicas == dict.fromkeys(MulticlusterPart(MeshSettings.model_validate(settings)).workloads, 3)
    assert sorted(of_kind(objects, "Secret")) == [
        f"linkerd-link.{each}-token" for each in ("east.a", "east.b", "north.initial")
    ]
    (gateway,) = (each["spec"] for each in of_kind(objects, "Service").values())
    assert [each["port"] for each in gateway["ports"]] == [5143, 5191]
    assert gateway["loadBalancerSourceRanges"] == ["203.0.113.0/24"]
    policies = of_kind(deploy(settings).within("linkerd-multicluster").objects, "NetworkPolicy")
    (inside,), (outside,) = (policies[f"linkerd-allow-{name}"]["spec"]["ingress"] for name in ("mesh", "gateway"))
    served = {port["containerPort"] for each in containers(objects) for port in each.get("ports", ())}
    assert served <= {each["port"] for each in inside["ports"]}
    assert [each["port"] for each in outside["ports"]] == [5143, 5191]


def test_the_cni_gets_the_proxys_settings(render):
    objects = render({"proxy": {"uid": 1000680000, "gid": 1000680001, "skipInboundPorts": [25, "90-99"]}})
    config = of_kind(objects["linkerd2-cni"], "ConfigMap")["linkerd-cni-config"]["data"]["cni_network_config"]
    assert '"proxy-uid": 1000680000,' in config
    assert '"proxy-gid": 1000680001,' in config
    assert json.loads(config)["linkerd"]["inbound-ports-to-ignore"] == ["4191", "4190", "25", "90-99"]
    (spec,) = pod_specs(objects["linkerd2-cni"])
    assert spec["priorityClassName"] == "system-node-critical"
    assert [each["name"] for each in containers(objects["linkerd2-cni"])] == [
        "wait-for-other-cni",
        "install-cni",
        "repair-controller",
    ]
    assert spec["initContainers"][0]["volumeMounts"][0]["name"] in [volume["name"] for volume in spec["volumes"]]


def test_plan_renders_the_charts(helm, charts, tmp_path):
    config = {"linkerd:charts": {"path": str(charts("2.20"))}, "linkerd:protect": False}
    (tmp_path / "stack.yaml").write_text(json.dumps({"config": config}))
    flags = ["--config-file", tmp_path / "stack.yaml", "--out", tmp_path / "out", "--render"]
    subprocess.run(
        [sys.executable, "-m", "linkerd_stack", "plan", *flags], cwd=CHECKOUT, env=lab_environment(tmp_path), check=True
    )
    text = (tmp_path / "out/rendered/linkerd-control-plane.yaml").read_text()
    assert len(of_kind(yaml.safe_load_all(text), "Deployment")) == 3
    assert "PRIVATE KEY" not in text
    assert sorted(path.name for path in (tmp_path / "out/rendered").iterdir()) == [
        "linkerd-control-plane.yaml",
        "linkerd-crds.yaml",
        "linkerd2-cni.yaml",
    ]


@pytest.mark.parametrize("version", ["2.18", "2.20"])
def test_the_cni_runs_the_nodes_own_iptables_in_the_mode_plain(render, version):
    objects = render({"version": version, "proxy": {"iptablesMode": "plain"}})
    config = of_kind(objects["linkerd2-cni"], "ConfigMap")["linkerd-cni-config"]["data"]["cni_network_config"]
    assert json.loads(config)["linkerd"]["iptables-mode"] == "plain"


@pytest.mark.parametrize(
    "settings",
    [
        *({"version": name} for name in NAMES),
        {"imageRegistry": "registry.example.com/mirror"},
        {"cni": {"values": {"image": {"name": "registry.example.com/own", "version": "v9"}}}},
    ],
)
def test_a_node_needs_one_image_for_the_cni(render, settings):
    every = containers(render(settings)["linkerd2-cni"])
    assert (len(every), len({each["image"] for each in every})) == (3, 1)
