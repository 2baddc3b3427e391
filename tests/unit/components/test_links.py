import json

import pulumi
import pytest

from components import ClusterLink, LinkerdMesh
from linkerd_stack.diff.compare import settings_reasons
from linkerd_stack.findings import Refused
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.settings import MeshSettings
from linkerd_stack.testing import run_program
from tests.support import codes, deploy, root, run_main, signing

SHARED = signing(root())


def linked(name="west", *links, **more):
    links = links or [{"name": "east" if name == "west" else "west"}]
    return SHARED | {"ha": False, "multicluster": {"enabled": True, "name": name, "links": list(links), **more}}


def offer_from(settings):
    part = MulticlusterPart(MeshSettings.model_validate(settings))
    return part.offer(part.own.links[0], "https://east.example", "PEM", "hunter2", None).model_dump_json()


def test_one_program_links_two_meshes_each_after_the_others_release():
    run = run_program(lambda: ClusterLink("link", *(LinkerdMesh(name, linked(name)) for name in ("west", "east"))))
    for here, there in (("west", "east"), ("east", "west")):
        (link,) = run.within(here).of_kind("Link")
        offer = json.loads(link.inputs["offer"])
        assert (offer["cluster"], offer["to"], link.public_inputs["offer"]) == (there, here, "[secret]")
        assert all(run.comes_before(run.within(name).releases["linkerd-multicluster"], link) for name in (here, there))


@pytest.mark.parametrize(
    ("east", "message"),
    [
        ({}, "set this to true in `east`"),
        (linked("east", {"name": "north"}), r"Add \{name: west\}"),
        (linked("east", {"name": "west", "stack": "west"}), "from a stack or a setting too"),
    ],
    ids=["off", "unlisted", "two sources"],
)
def test_meshes_that_do_not_fit_are_not_linked(east, message):
    with pytest.raises(Refused, match=message):
        run_program(lambda: ClusterLink("link", LinkerdMesh("west", linked()), LinkerdMesh("east", east)))


def test_the_stack_exports_one_secret_offer_for_each_cluster_that_has_a_token():
    links = [{"name": "east", "stack": "prod-east"}, {"name": "north", "tokens": []}]
    outputs = run_main({"linkerd:multicluster": {"enabled": True, "name": "west", "links": links}}).outputs
    assert {key: value for key, value in outputs.items() if key.startswith("link")} == {"link-for-east": "[secret]"}


@pytest.mark.parametrize(
    "wrap", [str, lambda text: f" {text}\r\n", pulumi.Output.secret], ids=["text", "pasted", "output"]
)
def test_a_secret_setting_gives_the_offer(wrap):
    offer = offer_from(linked("east"))
    run = run_program(lambda: LinkerdMesh("west", linked() | {"linkCredentials": {"east": wrap(offer)}}))
    (link,) = run.of_kind("Link")
    assert (link.inputs["offer"].strip(), link.public_inputs["offer"]) == (offer, "[secret]")


@pytest.mark.parametrize(
    ("offer", "code"),
    [
        ("hunter2", "link-credentials"),
        (offer_from(linked("east"))[:-1], "link-credentials"),
        (offer_from(linked("east")).replace("https:", "http:"), "link-credentials"),
        (offer_from(linked("north")), "link-name-mismatch"),
        (offer_from(linked("east", {"name": "north"})), "link-name-mismatch"),
        (offer_from(linked("east") | {"controlPlane": {"namespace": "mesh"}}), "link-namespaces-differ"),
    ],
    ids=["token", "cut", "no tls", "from another", "for another", "namespace"],
)
def test_a_wrong_offer_is_refused_and_not_quoted(offer, code):
    with pytest.raises(Refused, match=code) as refusal:
        deploy(linked() | {"linkCredentials": {"east": offer}})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "code", "path"),
    [
        (linked(None), "missing-setting", "multicluster.name"),
        (linked("federated"), "invalid-value", "multicluster.name"),
        (linked("west", {"name": "west"}), "duplicate-name", "multicluster.links[0].name"),
        (linked("west", {"name": "east"}, {"name": "east"}), "duplicate-name", "multicluster.links[1].name"),
        (linked("west", {"name": "east", "tokens": ["a", "a"]}), "duplicate-name", "multicluster.links[0].tokens"),
        (linked() | {"linkCredentials": {"eats": "x"}}, "setting-has-no-effect", "linkCredentials.eats"),
        (linked() | {"version": "2.17"}, "version-lacks-feature", "multicluster.enabled"),
        (linked(enabled=None), "setting-has-no-effect", "multicluster.links"),
        (linked(gateway={"enabled": True, "serviceType": "NodePort"}), "invalid-value", "multicluster.gateway"),
        (linked(apiServer="east.example:6443"), "invalid-value", "multicluster.apiServer"),
        (
            linked(values={"gateway": {"probe": {"port": 4192}}}),
            "owned-value",
            "multicluster.values.gateway.probe.port",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_cannot_work(settings, code, path):
    assert codes(settings) == [(code, path)]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (linked("west", {"name": "east", "tokens": ["initial", "next"]}), "safe"),
        (linked("west", {"name": "east", "tokens": []}), "disruptive"),
        (linked(apiServer="https://west.example"), "disruptive"),
        (linked("west", {"name": "east", "mirror": False}), "dangerous"),
        (linked(enabled=False), "dangerous"),
        (linked("far-west", {"name": "east"}), "dangerous"),
    ],
    ids=["new token", "revoked", "address", "not mirrored", "off", "renamed"],
)
def test_what_diff_says_of_a_link(after, verdict):
    reasons = settings_reasons(*map(MeshSettings.model_validate, (linked(), after)))
    assert str(max(each.verdict for each in reasons if each.topic == "links")) == verdict
