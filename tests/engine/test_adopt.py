"""The real Terraform module installs a mesh, and the stack takes it over."""

import json
import shlex
from base64 import b64decode, b64encode

import pytest
from ruamel.yaml import YAML

from linkerd_stack import pki
from linkerd_stack.versions import VERSIONS
from tests.lab import addons
from tests.lab import pki as lab_pki
from tests.lab.traffic import application

KINDS = "namespaces,secrets,issuers,certificates,networkpolicies,deployments,daemonsets,services,configmaps,crds"
HTTP_ROUTES = "httproutes.gateway.networking.k8s.io"
WEB = "http://web.shop:8080/"


def objects(cluster):
    found = cluster.get(KINDS, "--all-namespaces", "--show-managed-fields")["items"]
    return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in found}


def uids(found):
    """But for cert-manager's Secret for a next key, which comes and goes."""
    return {key: each["metadata"]["uid"] for key, each in found.items() if "generateName" not in each["metadata"]}


def pods(cluster, namespace):
    return {pod["metadata"]["uid"] for pod in cluster.get("pods", namespace=namespace)["items"]}


def fingerprints(cluster):
    """Of the roots that are trusted, and of those that sign."""
    bundle = cluster.get("configmap", "linkerd-identity-trust-roots", namespace="linkerd")["data"]["ca-bundle.crt"]
    injector = cluster.get("mutatingwebhookconfiguration", "linkerd-proxy-injector-webhook-config")["webhooks"][0]
    signers = [
        cluster.get("secret", name, namespace="linkerd") for name in ("linkerd-trust-anchor", "webhook-issuer-tls")
    ]
    encoded = [injector["clientConfig"]["caBundle"], *(secret["data"]["tls.crt"] for secret in signers)]
    pems = [bundle, *(b64decode(text).decode() for text in encoded)]
    return [[pki.fingerprint(root) for root in pki.read_certificates(pem)] for pem in pems]


def key_texts(pems):
    """A part of each private key, as it is in PEM and in a Secret."""
    return [text for pem in pems for text in (pem.splitlines()[1], b64encode(pem.encode()).decode()[48:120])]


def key_texts_of(state):
    keys = [each for each in json.loads(state)["resources"] if each["type"] == "tls_private_key"]
    assert len(keys) == 2
    return key_texts(key["instances"][0]["attributes"]["private_key_pem"] for key in keys)


def assert_not_in_plain_text(secrets, stack, *printed):
    """In the project, the state with its history and backups, and Pulumi's home."""
    files = [file for file in stack.dir.parent.rglob("*") if file.is_file() and "venv" not in file.parts]
    for text in (*printed, *(file.read_text(errors="replace") for file in files)):
        assert not [secret for secret in secrets if secret in text]


def assert_no_trace_of_terraform(cluster):
    for key, each in objects(cluster).items():
        managers = " ".join(entry["manager"] for entry in each["metadata"].get("managedFields", [])).lower()
        assert "hashicorp" not in managers and "terraform" not in managers, key
        assert "last-applied-configuration" not in str(each["metadata"].get("annotations")), key


def let_go(tofu, printed):
    """Does what `adopt` printed."""
    command = printed[printed.index("terraform state rm") : printed.index("3. Set")]
    tofu.run(*shlex.split(command.replace("\\\n", ""))[1:])
    tofu.configure(linkerd={"enabled": False})
    assert tofu.plan("-detailed-exitcode", check=False).returncode == 0


def edit(stack, settings, *, keep=True):
    yaml = YAML()
    document = yaml.load(stack.file)
    document["config"] = {**(document["config"] if keep else {}), **settings}
    yaml.dump(document, stack.file)


def shop(cluster):
    cluster.create_namespace("shop")
    cluster.apply(*application("shop/web"), *application("shop/cart"))
    cluster.wait_for_rollouts("shop")
    return pods(cluster, "shop")


def codes(run):
    return {finding["code"] for finding in json.loads(run.stdout)["findings"] if finding["severity"] == "error"}


@pytest.mark.slow
def test_the_frozen_module_is_adopted_and_upgraded_a_version_at_a_time(lab, tmp_path):
    folder = addons.configuration(tmp_path / "terraform", "2.14")
    # The lab's controllers are too new for these charts, so nothing may depend on a webhook: no HA.
    cluster = lab.cluster(linkerd="simulated")
    addons.serve_charts(cluster, *(version.name for version in VERSIONS))
    extra = "controllerReplicas: 2\nproxy: {logLevel: debug}\ninstallNamespace: false"
    tofu = lab.tofu(cluster, folder, linkerd={"enabled": True, "ha": False, "extra_values": extra}, viz={"ha": False})
    tofu.apply()
    applications = shop(cluster)
    parent = {"group": "core", "kind": "Service", "name": "web", "port": 8080}
    route = {"metadata": {"name": "web", "namespace": "shop"}, "spec": {"parentRefs": [parent]}}
    cluster.apply({"apiVersion": "gateway.networking.k8s.io/v1beta1", "kind": "HTTPRoute", **route})
    route = cluster.get(HTTP_ROUTES, "web", namespace="shop")
    cluster.kubectl("label", "namespace", "linkerd", "team=platform")
    cluster.wait_for_rollouts("linkerd", "linkerd-viz")
    roots, before, control_plane = fingerprints(cluster), objects(cluster), pods(cluster, "linkerd")

    stack = lab.stack(cluster, {"version": "2.20"})
    written = stack.file.read_text()
    assert codes(stack.cli("adopt", tofu.state_file, "--yes", "--json", check=False)) == {"settings-exist"}
    assert stack.file.read_text() == written

    state = tofu.state_file.read_text()
    namespace_uid = before["Namespace", None, "linkerd"]["metadata"]["uid"]
    live_root = cluster.get("configmap", "linkerd-identity-trust-roots", namespace="linkerd")["data"]["ca-bundle.crt"]
    other_root = lab_pki.issue("root.linkerd.cluster.local").certificate_pem
    for other in (
        state.replace(namespace_uid, "0" * 36),
        state.replace(json.dumps(live_root)[1:-1], json.dumps(other_root)[1:-1]),
    ):
        refused = stack.cli("adopt", "-", "--yes", "--json", input=other, check=False)
        assert codes(refused) == {"state-of-another-cluster"}

    # A stack that does not exist yet.
    stack.name, stack.file = "prod", stack.dir / "Pulumi.prod.yaml"
    adopt = ("adopt", "-", "--stack=prod")
    planned = stack.cli(*adopt, input=state).stdout
    assert not stack.file.exists() and "prod" not in stack.pulumi("stack", "ls").stdout
    assert objects(cluster) == before
    assert "admission-webhook: 'disabled' -> not set" in planned and "the control plane's pods restart" in planned
    assert "installNamespace: dropped" in planned and "Helm release linkerd-cni/linkerd2-cni: unused" in planned

    # The last step fails, once the settings are written and the objects handed over.
    failing = stack.dir / "failing" / "pulumi"
    failing.parent.mkdir()
    failing.write_text('#!/bin/sh\n[ "$2" != import ] || exit 9\nPATH=${PATH#*:} exec pulumi "$@"\n')
    failing.chmod(0o755)
    env = stack.env | {"PATH": f"{failing.parent}:{stack.env['PATH']}"}
    assert codes(stack.cli(*adopt, "--yes", "--json", input=state, env=env, check=False)) == {"pulumi-failed"}
    written = stack.file.read_text()
    adopted = stack.cli(*adopt, "--yes", input=state).stdout
    assert stack.file.read_text() == written
    assert pods(cluster, "linkerd") == control_plane
    assert_no_trace_of_terraform(cluster)
    assert "still hold the trust anchors' private keys" in adopted
    let_go(tofu, adopted)

    stack.pulumi("stack", "select", "prod")
    updated = stack.up()
    stack.preview("--refresh", "--expect-no-changes")
    after = objects(cluster)
    assert uids(before).items() <= uids(after).items()
    assert (fingerprints(cluster), pods(cluster, "shop")) == (roots, applications)
    labels = after["Namespace", None, "linkerd"]["metadata"]["labels"]
    assert "config.linkerd.io/admission-webhook" not in labels and "config.linkerd.io/admission-webhooks" in labels
    assert labels["team"] == "platform"
    assert after["Namespace", None, "linkerd-viz"]["metadata"]["annotations"]["linkerd.io/inject"] == "enabled"
    assert after["Deployment", "linkerd", "linkerd-identity"]["spec"]["replicas"] == 2
    assert "logLevel: debug" in written
    assert_not_in_plain_text(key_texts_of(state), stack, planned, adopted, updated.stdout)
    assert "manages this mesh already" in stack.cli(*adopt, "--yes", input=state).stdout

    for version in VERSIONS[1:]:
        cluster.wait_for_rollouts("linkerd", "linkerd-viz")
        # Before 2.18 no chart marks the CRD as kept, so dropping it from the release here would delete it.
        crds = {"gatewayAPI": version.name != "2.15"}
        edit(stack, {"linkerd:version": version.name, "linkerd:crds": crds})
        stack.up()
        identity = cluster.get("deployment", "linkerd-identity", namespace="linkerd")
        assert identity["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{version.tag}")
        kept = cluster.get(HTTP_ROUTES, "web", namespace="shop")
        assert (kept["metadata"]["uid"], kept["spec"]["parentRefs"]) == (route["metadata"]["uid"], [parent])
    assert (fingerprints(cluster), pods(cluster, "shop")) == (roots, applications)
    stack.preview("--expect-no-changes")


@pytest.mark.slow
def test_the_module_on_current_charts_is_adopted_under_load(lab, tmp_path):
    folder = addons.configuration(tmp_path / "terraform", "2.20")
    cluster = lab.cluster(nodes=3, linkerd="proxies")
    addons.serve_charts(cluster, "2.20")
    linkerd = {"enabled": True, "wait": True, "timeout": 400, "extra_values": "cniEnabled: true"}
    remote_write = {"url": "https://metrics.example/push", "basic_auth": {"username": "u", "password": "s3cr3t-word"}}
    viz = {"extra_values": json.dumps({"prometheus": {"remoteWrite": [remote_write]}})}
    tofu = lab.tofu(cluster, folder, linkerd=linkerd, viz=viz)
    tofu.apply()
    cluster.wait_for_mesh()
    applications = shop(cluster)
    cluster.wait_until(lambda: cluster.request("shop/cart", WEB) == 200)
    roots, before, state = fingerprints(cluster), objects(cluster), tofu.state_file.read_text()
    stack = lab.stack(cluster)
    edit(stack, {}, keep=False)

    with cluster.load("shop/cart", WEB, interval=0.2) as load:
        adopted = stack.cli("adopt", tofu.state_file, "--yes").stdout
        assert_no_trace_of_terraform(cluster)
        let_go(tofu, adopted)
        previewed = stack.preview("--refresh", "--diff").stdout
        stack.up()
        cluster.wait_for_mesh()
    assert load.sent > 0 and load.failures == []
    stack.preview("--refresh", "--expect-no-changes")
    assert uids(before).items() <= uids(objects(cluster)).items()
    assert (fingerprints(cluster), pods(cluster, "shop")) == (roots, applications)
    assert_not_in_plain_text([*key_texts_of(state), "s3cr3t-word"], stack, adopted, previewed)
    assert "s3cr3t-word" in str(cluster.get("configmap", "prometheus-config", namespace="linkerd-viz"))
    managed = {resource.get("id") for resource in stack.export()["deployment"]["resources"]}
    assert {"linkerd-cni", "linkerd-cni/linkerd2-cni", "linkerd-cni/linkerd-cni-default-deny"} <= managed

    # A proxy that gets its certificate from the stack's control plane talks to one that got it from Terraform's.
    cluster.kubectl("rollout", "restart", "deployment/cart", "--namespace=shop")
    cluster.wait_for_rollouts("shop")
    assert cluster.wait_until(lambda: cluster.request("shop/cart", WEB) == 200)


def test_a_mesh_from_plain_helm_is_adopted_with_its_root_key(lab):
    cluster = lab.cluster()
    root, issuer = cluster.install_mesh_with_inline_issuer()
    applications, before = shop(cluster), objects(cluster)
    stack = lab.stack(cluster)

    assert codes(stack.cli("adopt", "--helm", "--yes", "--json", check=False)) == {"no-signer"}
    stack.set_secret("linkerd:trustKeys.initial", root.key_pem, path=True)
    adopted = stack.cli("adopt", "--helm", "--yes").stdout
    stack.up()
    cluster.wait_for_mesh()

    stack.preview("--refresh", "--expect-no-changes")
    assert uids(before).items() <= uids(objects(cluster)).items()
    assert pods(cluster, "shop") == applications
    assert stack.outputs()["trustBundle"] == root.certificate_pem.strip()
    issued = cluster.get("secret", "linkerd-identity-issuer", namespace="linkerd")["data"]["tls.crt"]
    assert pki.issued_by(pki.read_certificates(b64decode(issued).decode())[0], root.certificate)
    assert_not_in_plain_text(key_texts([root.key_pem, issuer.key_pem]), stack, adopted)
