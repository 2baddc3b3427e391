"""The guards of a rotation, over time."""

from datetime import timedelta

import pytest

from linkerd_stack.checks.changes.snapshots import snapshot_of
from linkerd_stack.checks.guards.trust import trust_objections
from tests.simulated_mesh import HOUR, SERVERS, SimulatedMesh, certify, trust


@pytest.fixture
def mesh():
    """With `next` trusted by all."""
    mesh = SimulatedMesh()
    mesh.up("initial", "next")
    mesh.restart_all()
    return mesh


def codes(objections):
    return [each.code for each in objections]


def test_the_signer_waits_for_the_last_pod():
    mesh = SimulatedMesh()
    mesh.up("initial", "next")
    (web,) = mesh.of("web")
    mesh.restart_all()
    assert mesh.objections("initial", "next", signer="next") == []
    mesh.pods.append(web)
    (objection,) = mesh.objections("initial", "next", signer="next")
    assert objection.message.endswith("what it signs: shop/deployment/web. Run `linkerd-stack restart` first.")


def test_a_pod_with_an_older_bundle_that_has_the_signer_does_not_lag(mesh):
    mesh.up("initial", "next", "third")
    for component in ("identity", "proxy-injector", "destination"):
        mesh.restart(component)
    assert mesh.objections("initial", "next", "third", signer="next") == []
    assert codes(mesh.objections("initial", "next", "third", signer="third")) == ["signer-not-trusted"]


def test_a_root_leaves_after_a_restart_that_began_with_identity(mesh):
    mesh.up("initial", "next", signer="next")
    mesh.tick()
    for workload in ("web", "cart", "destination", "proxy-injector", "identity"):
        mesh.restart(workload)
    (objection,) = mesh.objections("next")
    assert "shop/deployment/web" in objection.message
    assert "linkerd/deployment/identity" not in objection.message
    mesh.restart_all()
    assert mesh.objections("next") == []


def test_neither_a_renewal_nor_an_eviction_undoes_a_restart(mesh):
    mesh.up("initial", "next", signer="next")
    mesh.restart_all()
    mesh.tick(600)
    mesh.renew()
    mesh.restart("identity")
    assert mesh.objections("next") == []


@pytest.mark.parametrize(("identity_rolls", "hours"), [(True, 24), (False, 48)])
def test_a_root_leaves_with_no_restart_when_its_certificates_have_ended(mesh, identity_rolls, hours):
    mesh.up("initial", "next", signer="next")
    if identity_rolls:
        mesh.tick()
        mesh.start_identity_rollout()
        mesh.finish_identity_rollout()
    mesh.tick(hours * 3600 - 600)
    assert "or wait until" in mesh.objections("next")[0].message
    mesh.tick(610)
    assert mesh.objections("next") == []


def test_a_root_can_leave_at_any_hour_after_its_revisions_are_forgotten(mesh):
    mesh.up("initial", "next", signer="next")
    mesh.restart_all()
    for hour in range(1, 120):
        mesh.tick(3600)
        if hour % 23 == 0:
            mesh.renew()
        assert mesh.objections("next") == [], hour


def test_a_shorter_lifetime_does_not_shorten_the_wait(mesh):
    mesh.up("initial", "next", signer="next")
    mesh.life = HOUR
    mesh.tick()
    mesh.start_identity_rollout()
    mesh.finish_identity_rollout()
    mesh.tick(2 * 3600)
    assert codes(mesh.objections("next")) == ["root-in-use"]


def test_a_root_that_never_signed_leaves_at_once():
    mesh = SimulatedMesh()
    mesh.up("initial", "next")
    assert mesh.objections("initial") == []


def test_a_root_that_was_renewed_with_its_key_needs_no_drain():
    mesh = SimulatedMesh()
    mesh.roots["renewed"] = certify("root.linkerd.cluster.local", mesh.now, 90000 * HOUR, key=mesh.roots["initial"].key)
    assert codes(mesh.objections("renewed")) == ["roots-swapped"]
    mesh.up("initial", "renewed")
    assert mesh.objections("renewed") == []


def test_an_expired_root_goes_whatever_runs():
    mesh = SimulatedMesh(root_life=2 * HOUR)
    assert codes(mesh.objections("next")) == ["roots-swapped"]
    mesh.tick(2 * 3600)
    assert mesh.objections("next") == mesh.objections("initial", "next", signer="next") == []
    mesh.up("initial", "next", signer="next")
    assert mesh.objections("next") == []


def test_a_missing_issuer_does_not_hide_which_root_signs(mesh, monkeypatch):
    objects = [each for each in mesh.objects() if each["metadata"]["name"] != "linkerd-identity-issuer"]
    monkeypatch.setattr(mesh, "objects", lambda: objects)
    assert mesh.objections("initial", "next") == []
    assert codes(mesh.objections("next")) == ["root-in-use"]


@pytest.mark.parametrize(
    ("api_version", "kind", "labels", "code"),
    [
        ("workload.linkerd.io/v1beta1", "ExternalWorkload", {}, "machines-unconfirmed"),
        ("multicluster.linkerd.io/v1alpha3", "Link", {}, "clusters-unconfirmed"),
        ("v1", "Namespace", {"linkerd.io/extension": "multicluster"}, "clusters-unconfirmed"),
    ],
)
def test_what_is_outside_takes_a_confirmation_for_each_step(mesh, api_version, kind, labels, code):
    metadata = {"name": "far", "namespace": None if kind == "Namespace" else "shop", "labels": labels}
    mesh.more.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {}})
    assert mesh.objections("initial", "next", "third") == []
    (signing,) = mesh.objections("initial", "next", signer="next")
    mesh.up("initial", "next", signer="next")
    mesh.restart_all()
    (retiring,) = mesh.objections("next")
    assert (signing.code, retiring.code) == (code, code)
    assert (signing.change, retiring.change) == ("trust: signer initial -> next", "trust: remove initial")


def test_the_webhook_authority_takes_the_same_steps():
    mesh = SimulatedMesh()
    new = certify("webhook.linkerd.cluster.local", mesh.now + timedelta(seconds=1), 9000 * HOUR, unit="next")
    pems = {"webhook": {"initial": mesh.webhook_root.certificate_pem, "next": new.certificate_pem}}

    def objections(*roots, signer):
        live = mesh.live(webhookTrust=trust(*roots, signer=signer))
        return trust_objections(live, "webhook", snapshot_of(live.settings, pems).trust["webhook"])

    assert codes(objections("initial", "next", signer="next")) == ["signer-not-trusted"]
    for name in SERVERS:
        assert codes(objections("initial", "next", signer="next")) == ["signer-not-trusted"]
        mesh.webhook_bundles[name] += new.certificate_pem
    assert objections("initial", "next", signer="next") == []

    mesh.tick()
    for name in SERVERS:
        assert "signs today" in objections("next", signer="next")[0].message
        mesh.servers[name] = mesh.server_certificate(name, new)
    assert (
        ": linkerd/deployment/destination, linkerd/deployment/proxy-injector."
        in objections("next", signer="next")[0].message
    )
    mesh.tick(300)
    assert objections("next", signer="next") == []


def test_a_charts_own_webhook_certificates_are_no_root_to_keep():
    mesh = SimulatedMesh()
    for name in SERVERS:
        mesh.servers[name] = mesh.server_certificate(name, None)
        mesh.webhook_bundles[name] = mesh.servers[name][0]
    live = mesh.live()
    assert trust_objections(live, "webhook", snapshot_of(live.settings).trust["webhook"]) == []
