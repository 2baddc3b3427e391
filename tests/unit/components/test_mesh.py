import json
from base64 import b64decode
from pathlib import Path

import dill
import pulumi
import pulumi_kubernetes as k8s
import pytest

from components import CertificateAuthority, Certificates, Cni, LinkerdMesh
from linkerd_stack import pki
from linkerd_stack.findings import Refused
from linkerd_stack.settings import MeshSettings
from linkerd_stack.testing import run_program
from tests.support import deploy, root, run_main, signing, values_of

MINE = root()
PEM = MINE.certificate_pem
SMALL = {"linkerd:ha": False, "linkerd:protect": False, "linkerd:certManager": {"install": True}}


@pytest.fixture(scope="module")
def prod():
    return run_main()


def test_no_urn_of_a_release_has_changed():
    """A URN is stored in users' state: a new one replaces their root or their CRDs. Rename with an alias."""
    stored = Path(__file__).with_name("urns.txt").read_text().split()
    assert stored_names() == stored


def stored_names():
    """The URNs of a mesh with every part, and the classes that its dynamic providers are stored as."""
    everything = {
        "linkerd:cni": {"platform": "gke"},
        "linkerd:controlPlane": {"networkPolicies": True},
        "linkerd:viz": {"enabled": True},
        "linkerd:multicluster": {
            "enabled": True,
            "name": "west",
            "networkPolicies": True,
            "gateway": {"enabled": True},
            "links": [{"name": "east", "stack": "east"}],
        },
        "linkerd:alerts": {"enabled": True},
        "linkerd:defaultInboundPolicy": "deny",
        "linkerd:trust": {"roots": [{"name": "initial"}, {"name": "next"}], "signer": "initial"},
        "linkerd:namespaces": {"shop": {"create": True}},
        "linkerd:externalWorkloads": [
            {"name": "db", "namespace": "shop", "ports": [{"port": 1}], "service": True, "machines": {"a": "10.0.0.1"}}
        ],
    }
    own_crd = {"linkerd:crds": {"install": False, "defineExternalWorkload": True}}
    resources = {
        urn: each
        for config in (SMALL | everything, own_crd)
        for urn, each in run_main(config, stack="dev").registered.items()
    }
    providers = [
        dill.loads(b64decode(each.inputs["__provider"])) for each in resources.values() if "__provider" in each.inputs
    ]
    return [*sorted(resources), *sorted({f"{type(each).__module__}.{type(each).__name__}" for each in providers})]


def test_everything_comes_after_what_it_needs(prod):
    order = [
        prod.find("Namespace", "linkerd"),
        prod.find("Secret", "linkerd-trust-anchor"),
        prod.find("Issuer", "linkerd-trust-anchor"),
        prod.find("Certificate", "linkerd-identity-issuer"),
        control_plane := prod.releases["linkerd-control-plane"],
    ]
    assert all(map(prod.comes_before, order, order[1:]))
    for needed in (*prod.of_kind("Certificate"), prod.releases["linkerd-crds"], prod.releases["linkerd2-cni"]):
        assert prod.comes_before(needed, control_plane)
    dev = run_main(SMALL)
    assert [dev.comes_before(dev.releases["cert-manager"], issuer) for issuer in dev.of_kind("Issuer")] == [True, True]


def test_certificates_are_awaited_and_loadable(prod):
    specs = {each.inputs["spec"]["secretName"]: each.inputs["spec"] for each in prod.of_kind("Certificate")}
    hooks = [f"linkerd-{name}-k8s-tls" for name in ("policy-validator", "proxy-injector", "sp-validator")]
    assert sorted(specs) == ["linkerd-identity-issuer", *hooks]
    assert {specs[name]["privateKey"]["encoding"] for name in hooks} == {"PKCS8"}
    assert {spec["privateKey"]["rotationPolicy"] for spec in specs.values()} == {"Always"}
    for each in (*prod.of_kind("Certificate"), *prod.of_kind("Issuer")):
        assert each.inputs["metadata"]["annotations"]["pulumi.com/waitFor"] == "condition=Ready"


def test_long_names_still_fit_a_common_name():
    deployment = deploy({"controlPlane": {"namespace": "n" * 63}, "trustDomain": "a.very.long.example.com"})
    names = [each.inputs["spec"]["commonName"] for each in deployment.of_kind("Certificate")]
    assert len(names) == 4
    assert all(0 < len(name) <= 64 for name in names)


def test_no_setting_can_renew_or_replace_a_root(prod):
    other = deploy({"clusterDomain": "corp.example", "controlPlane": {"namespace": "mesh"}})
    assert len(other.of_kind("SelfSignedCert")) == 2
    for before, after in zip(prod.of_kind("SelfSignedCert"), other.of_kind("SelfSignedCert"), strict=True):
        assert before.public_inputs == after.public_inputs
        assert not before.inputs.get("earlyRenewalHours")


def test_protection_follows_the_signer():
    roots = [{"name": "initial"}, {"name": "next"}]
    deployment = deploy({"trust": {"roots": roots, "signer": "next"}, "certManager": {"install": True}})
    protected = {each.name for each in deployment.resources if each.protect}
    assert {f"linkerd-identity-next-{part}" for part in ("key", "certificate", "secret", "issuer")} <= protected
    assert {"linkerd-namespace", "linkerd-control-plane-release", "linkerd-cni-release"} <= protected
    assert {"linkerd-cni-namespace", "linkerd-cert-manager-namespace", "linkerd-cert-manager-release"} <= protected
    assert not [name for name in protected if name.startswith("linkerd-identity-initial")]
    assert not [each for each in run_main(SMALL).resources if each.protect]


def test_crds_are_kept_or_else_protected(prod):
    assert prod.releases["linkerd-crds"].retain_on_delete
    assert prod.releases["linkerd-crds"].inputs["values"] == {"installGatewayAPI": False}
    assert deploy({"crds": {"retain": False}}).releases["linkerd-crds"].protect


@pytest.mark.parametrize(
    ("authority", "secret", "issuer", "certificate"),
    [
        ("trust", "linkerd-trust-anchor", "linkerd-trust-anchor", "linkerd-identity-issuer"),
        ("webhookTrust", "webhook-issuer-tls", "webhook-issuer", "linkerd-proxy-injector"),
    ],
)
def test_the_five_kinds_of_root(authority, secret, issuer, certificate):
    pems = {name: root(name).certificate_pem for name in ("peer", "stored", "vault")}
    vault = {"name": "vault", "kind": "ClusterIssuer", "group": "cert-manager.io"}
    roots = [
        {"name": "initial"},
        {"name": "mine", "certificate": PEM},
        {"name": "peer", "certificate": pems["peer"]},
        {"name": "stored", "certificate": pems["stored"], "secretName": "ca"},
        {"name": "vault", "certificate": pems["vault"], "issuerRef": vault},
    ]
    for signer, reference in {
        "initial": issuer,
        "mine": f"{issuer}-mine",
        "stored": f"{issuer}-stored",
        "vault": "vault",
    }.items():
        run = deploy({authority: {"roots": roots, "signer": signer}, f"{authority}Keys": {"mine": MINE.key_pem}})
        assert run.find("Certificate", certificate).inputs["spec"]["issuerRef"]["name"] == reference

    issuers = {
        each.inputs["metadata"]["name"]: each.inputs["spec"]["ca"]["secretName"] for each in run.of_kind("Issuer")
    }
    ours = {name: source for name, source in issuers.items() if name.startswith(issuer)}
    assert ours == {issuer: secret, f"{issuer}-mine": f"{secret}-mine", f"{issuer}-stored": "ca"}
    assert len(run.of_kind("Secret")) == 3
    assert b64decode(run.find("Secret", f"{secret}-mine").inputs["data"]["tls.key"]).decode() == MINE.key_pem
    values = run.releases["linkerd-control-plane"].inputs["values"]
    bundle = values["identityTrustAnchorsPEM"] if authority == "trust" else values["policyValidator"]["caBundle"]
    assert len(pki.read_certificates(bundle)) == 5


def test_no_key_is_public():
    config = {f"linkerd:{key}": value for key, value in signing(MINE).items()}
    run = run_main(config, secret_keys=["linkerd:trustKeys"])
    public = json.dumps([run.outputs, run.warnings, [each.public_inputs for each in run.resources]])
    assert "PRIVATE KEY" not in public
    assert [each.public_inputs["data"] for each in run.of_kind("Secret")] == ["[secret]"] * 2
    assert run.outputs["trustBundle"] == PEM.strip()
    assert run.outputs["roots"]["identity"]["mine"] == {
        "fingerprint": pki.fingerprint(MINE.certificate),
        "expires": MINE.certificate.not_valid_after_utc.isoformat().replace("+00:00", "Z"),
    }
    assert run.outputs["namespaces"] == {"cni": "linkerd-cni", "controlPlane": "linkerd"}
    assert run.outputs["versions"]["linkerd-control-plane"] == "2026.6.3"


def test_a_secret_in_helm_values_stays_secret():
    def run(values):
        config = {"linkerd:controlPlane": {"values": values}}
        return run_main(config, secret_keys=["linkerd:controlPlane"])

    assert (
        run({"podAnnotations": {"token": "hunter2"}}).releases["linkerd-control-plane"].public_inputs["values"]
        == "[secret]"
    )
    with pytest.raises(Refused, match="expected a number") as refusal:
        run({"controllerReplicas": "hunter2"})
    assert "hunter2" not in str(refusal.value)


def test_the_users_values_win_and_a_null_reaches_helm():
    own = {"controllerReplicas": 5, "proxy": {"resources": {"memory": {"limit": None}}}}
    values = values_of({"controlPlane": {"values": own}})
    assert values["controllerReplicas"] == 5
    assert values["proxy"]["resources"] == {"cpu": {"request": "100m"}, "memory": {"request": "20Mi", "limit": None}}


def test_one_switch_turns_the_cni_off():
    run = deploy({"cni": {"enabled": False}})
    assert sorted(run.releases) == ["linkerd-control-plane", "linkerd-crds"]
    assert run.releases["linkerd-control-plane"].inputs["values"]["cniEnabled"] is False
    assert (
        run.find("Namespace", "linkerd").inputs["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
        == "privileged"
    )


def test_a_disabled_stack_has_no_resources():
    assert run_main({"linkerd:enabled": False}).registered == {}


def test_mirrors_and_flags_reach_every_release():
    run = deploy(
        {
            "charts": {"repository": "oci://mirror.example/charts/", "username": "me"},
            "chartsPassword": "hunter2",
            "helm": {"atomic": True, "timeout": "1h"},
            "cni": {"helm": {"wait": False, "atomic": False}, "chart": "cni"},
            "certManager": {"install": True, "charts": {"repository": "https://mirror.example/jetstack"}},
        }
    )
    inputs = {name: release.public_inputs for name, release in run.releases.items()}
    assert inputs["linkerd2-cni"]["chart"] == "oci://mirror.example/charts/cni"
    assert inputs["linkerd-crds"]["repositoryOpts"] == {"username": "me", "password": "[secret]"}
    assert inputs["cert-manager"]["repositoryOpts"] == {"repo": "https://mirror.example/jetstack"}
    assert {(each["atomic"], each["timeout"]) for each in inputs.values()} == {(False, 3600)}
    checks = [each.inputs for each in run.registered.values() if each.type.endswith("ReleaseCheck")]
    waits = {each["place"]["name"]: each["wait"] for each in checks}
    assert waits == dict.fromkeys(inputs, 3600) | {"linkerd2-cni": 0}


def test_an_explicit_provider_reaches_every_child_of_two_meshes():
    def program():
        for name in ("east", "west"):
            provider = k8s.Provider(name, context=name)
            LinkerdMesh(name, MeshSettings(ha=False), pulumi.ResourceOptions(provider=provider))

    children = [each for each in run_program(program).resources if each.type.startswith("kubernetes:")]
    assert len(children) > 20
    assert all(f"::{each.name[:4]}::" in each.provider for each in children)


def test_components_work_alone():
    def program():
        Cni("cni", {"cni": {"primary": "calico"}})
        Certificates("hooks", CertificateAuthority("ca", authority="webhook"))

    run = run_program(program)
    assert list(run.releases) == ["linkerd2-cni"]
    assert all(run.comes_before(run.find("Issuer", "webhook-issuer"), each) for each in run.of_kind("Certificate"))


def with_outputs(certificate=PEM, key=MINE.key_pem, replicas=4):
    later = pulumi.Output.from_input
    return {
        "trust": {"roots": [{"name": "mine", "certificate": later(certificate)}]},
        "trustKeys": {"mine": later(key)},
        "controlPlane": {"values": {"controllerReplicas": later(replicas), "proxy": later({"logLevel": "debug"})}},
    }


def test_outputs_are_merged_and_kept_secret_when_they_resolve():
    run = run_program(lambda: LinkerdMesh("mesh", with_outputs()))
    values = run.releases["linkerd-control-plane"].public_inputs["values"]
    assert (values["controllerReplicas"], values["identityTrustAnchorsPEM"]) == (4, PEM.strip())
    assert (values["proxy"]["logLevel"], values["proxy"]["uid"]) == ("debug", 2102)
    assert run.find("Secret", "linkerd-trust-anchor-mine").public_inputs["data"] == "[secret]"


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ({"certificate": "junk"}, "invalid-certificate"),
        ({"key": "junk"}, "invalid-key"),
        ({"replicas": "x"}, "invalid-value"),
    ],
)
def test_a_bad_output_is_refused_before_the_cluster_is_touched(wrong, code):
    seen = []
    with pytest.raises(Refused) as refusal:
        run_program(lambda: LinkerdMesh("mesh", with_outputs(**wrong)), outputs=lambda each: seen.append(each.type))
    assert [finding.code for finding in refusal.value.findings] == [code]
    assert not [each for each in seen if each.startswith("kubernetes:")]


def test_bad_settings_are_refused_before_any_resource():
    seen = []
    with pytest.raises(Refused) as refusal:
        deploy({"ha": "perhaps", "cni": {"platform": "gkee"}}, outputs=seen.append)
    assert ([finding.path for finding in refusal.value.findings], seen) == (["ha", "cni.platform"], [])
