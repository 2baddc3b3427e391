"""As Pulumi's testing guide writes a test, with nothing from linkerd_stack.testing."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pulumi
import pulumi_kubernetes as k8s
import pulumi_random
import pulumi_tls
import pytest

import components as mesh
from linkerd_stack.findings import Refused
from tests.workloads import allow, group, shop, workload

MEMBERS = shop(workload("web", allow("shop/billing")), groups=[group()], namespace={"create": True})
EVERYTHING = MEMBERS | {"viz": {"enabled": True}, "certManager": {"install": True}, "alerts": {"enabled": True}}
INVENTED = ("certPem", "privateKeyPem", "result", "hex", "keepers", "metadata", "status")
OUTPUTS = {
    "echo": lambda inputs: inputs,
    "nothing": lambda inputs: {},
    "invent the missing": lambda inputs: {key: f"mock-{key}" for key in INVENTED} | inputs,
    "invent all": lambda inputs: inputs | {key: f"mock-{key}" for key in INVENTED},
}


class Mocks(pulumi.runtime.Mocks):
    def __init__(self, outputs):
        self.outputs, self.seen = outputs, {}

    def new_resource(self, args):
        self.seen[args.name] = args
        return [args.name + "_id", self.outputs(args.inputs)]

    def call(self, args):
        return {}


def run(program, outputs="echo", preview=False):
    mocks = Mocks(OUTPUTS[outputs])

    def test():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        try:
            pulumi.runtime.set_mocks(mocks, preview=preview)
            pulumi.runtime.test(lambda: (program(), None)[1])()
        finally:
            loop.close()

    # Mocks are global to a context, so each run gets its own.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(contextvars.Context().run, test).result()
    return mocks.seen


def own_root():
    key = pulumi_tls.PrivateKey("key", algorithm="ECDSA")
    root = pulumi_tls.SelfSignedCert(
        "root", private_key_pem=key.private_key_pem, allowed_uses=[], validity_period_hours=1
    )
    return root.cert_pem, key.private_key_pem


def with_own_resources():
    (certificate, key), address = own_root(), pulumi_random.RandomId("vm", byte_length=1).hex
    settings = {
        "trust": {"roots": [{"name": "mine", "certificate": certificate}]},
        "trustKeys": {"mine": key},
        "clusterNetworks": [address],
        "externalWorkloads": [{"name": "db", "namespace": "shop", "ports": [{"port": 1}], "machines": {"a": address}}],
    }
    mesh.LinkerdMesh("m", settings, pulumi.ResourceOptions(provider=k8s.Provider("cluster", context="prod")))


def extension(name, link):
    return mesh.Multicluster(name, {"multicluster": {"name": name, "links": [link]}})


PROGRAMS = {
    "default": (lambda: mesh.LinkerdMesh("m", {}), "m-control-plane-release"),
    "everything": (lambda: mesh.LinkerdMesh("m", EVERYTHING), "m-machines-shop/billing"),
    "own resources": (with_own_resources, "m-machines-shop/db"),
    "CertManager": (lambda: mesh.CertManager("m", {}), "m-release"),
    "Crds": (lambda: mesh.Crds("m", {}), "m-release"),
    "Cni": (lambda: mesh.Cni("m", {}), "m-release"),
    "CertificateAuthority": (lambda: mesh.CertificateAuthority("m", {}), "m-initial-issuer"),
    "Certificates": (lambda: mesh.Certificates("m", mesh.CertificateAuthority("ca")), "m-linkerd-identity-issuer"),
    "ControlPlane": (
        lambda: mesh.ControlPlane("m", trust_bundle=(root := own_root()[0]), webhook_bundle=root),
        "m-release",
    ),
    "ExternalWorkloadCrd": (lambda: mesh.ExternalWorkloadCrd("m", {}), "m-definition"),
    "Workloads": (lambda: mesh.Workloads("m", MEMBERS), "m-traits"),
    "ExternalWorkloads": (lambda: mesh.ExternalWorkloads("m", MEMBERS), "m-shop/billing"),
    "Viz": (lambda: mesh.Viz("m", {}), "m-release"),
    "Multicluster": (lambda: extension("west", {"name": "east", "stack": "east"}), "west-link-east"),
    "ClusterLink": (
        lambda: mesh.ClusterLink("m", extension("west", {"name": "east"}), extension("east", {"name": "west"})),
        "east-link-west",
    ),
}


def test_every_component_is_tried():
    assert set(mesh.__all__) - {"LinkerdMesh"} <= PROGRAMS.keys()


@pytest.mark.parametrize("preview", [False, True], ids=["update", "preview"])
@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_component_registers_its_resources(name, outputs, preview):
    program, last = PROGRAMS[name]
    assert last in run(program, outputs, preview)


@pytest.mark.parametrize("outputs", OUTPUTS)
def test_a_test_can_assert_on_the_values_and_the_bundle(outputs):
    bundles = []
    seen = run(lambda: mesh.LinkerdMesh("m", {}).trust.bundle.apply(bundles.append), outputs)
    values = seen["m-control-plane-release"].inputs["values"]
    assert (values["controllerReplicas"], [values["identityTrustAnchorsPEM"]]) == (3, bundles)
    assert bundles[0].startswith("-----BEGIN CERTIFICATE-----")


@pytest.mark.parametrize("written", [str, pulumi.Output.from_input])
def test_a_broken_certificate_that_the_user_wrote_is_still_refused(written):
    with pytest.raises(Refused, match="invalid-certificate"):
        roots = [{"name": "initial"}, {"name": "peer", "certificate": "junk"}]
        run(
            lambda: mesh.LinkerdMesh("m", {"trust": {"roots": [roots[0], roots[1] | {"certificate": written("junk")}]}})
        )
