"""Whether two stack files trust each other's signer, with no cluster."""

from datetime import UTC, datetime, timedelta

import pytest

from linkerd_stack.checks.linked_trust import missing_trust
from linkerd_stack.settings import MeshSettings
from tests.simulated_mesh import certify
from tests.support import codes, findings, root, signing

OWN = {"name": "initial"}


def generated(name="initial", days=3650):
    start = datetime.now(UTC) - timedelta(days=10)
    unit = None if name == "initial" else name
    return certify("root.linkerd.cluster.local", start, timedelta(days=10 + days), unit=unit)


def copy(credential, cluster=None, name="copy"):
    return {"name": name, "cluster": cluster, "certificate": credential.certificate_pem}


def roots(*entries, signer=None):
    return {"trust": {"roots": list(entries), "signer": signer}}


def gaps(west, east):
    stacks = {
        name: MeshSettings(**each, multicluster={"name": name}) for name, each in (("west", west), ("east", east))
    }
    return [(each.severity, each.message.partition(",")[0]) for each in missing_trust("", stacks)]


TRUSTS_WEST, TRUSTS_EAST = (roots(OWN, copy(generated(), cluster)) for cluster in ("west", "east"))


def test_each_direction_is_checked():
    assert gaps(TRUSTS_EAST, TRUSTS_WEST) == []
    assert gaps({}, TRUSTS_WEST) == [("error", "west does not trust `initial`")]
    assert gaps(TRUSTS_EAST, {}) == [("error", "east does not trust `initial`")]


@pytest.mark.parametrize(
    "wrong", [copy(generated()), copy(generated(), "south"), copy(generated("next"), "east"), copy(root(), "east")]
)
def test_a_generated_root_is_known_by_its_cluster_and_its_name(wrong):
    assert gaps(roots(OWN, wrong), TRUSTS_WEST) == [("error", "west does not trust `initial`")]


def test_a_supplied_root_is_known_by_its_certificate():
    mine, lookalike = generated(), generated()
    east = signing(mine)
    east["trust"]["roots"].append(copy(generated(), "west"))
    assert gaps(roots(OWN, copy(mine)), east) == []
    assert gaps(roots(OWN, copy(lookalike, "east")), east) == [("error", "west does not trust `mine`")]
    assert gaps(signing(mine), signing(mine)) == []
    assert len(gaps({}, signing(mine))) == 2


def test_a_root_that_one_stack_generates_can_be_shared_with_its_key():
    east = signing(generated())
    east["trust"]["roots"][0]["cluster"] = "west"
    assert gaps({}, east) == []


def test_a_new_root_needs_a_copy_only_before_it_signs():
    both = OWN, {"name": "next"}, copy(generated(), "east")
    assert gaps(roots(*both, signer="initial"), TRUSTS_WEST) == []
    assert gaps(roots(*both, signer="next"), TRUSTS_WEST) == [("error", "east does not trust `next`")]
    after_expiry = roots(OWN, copy(generated(days=-1), "west"))
    assert gaps(roots(*both, signer="next"), after_expiry) == [("warning", "east does not trust `next`")]


def test_a_linked_root_is_no_successor_and_its_end_is_only_a_warning():
    ending = signing(root(days=5))
    ending["trust"]["roots"].append(copy(root(), "east"))
    assert [each.severity for each in findings(ending)] == ["error"]
    assert [each.severity for each in findings(roots(OWN, copy(root(days=5), "east")))] == ["warning"]


def test_cluster_needs_a_certificate_of_the_identity_authority():
    assert codes(roots(OWN, {"name": "far", "cluster": "east"})) == [("invalid-value", "trust.roots[1]")]
    webhooks = {"webhookTrust": {"roots": [OWN, copy(root(), "east")]}}
    assert codes(webhooks) == [("invalid-value", "webhookTrust.roots[1].cluster")]
