"""Trust between two clusters with real proxies and keys of their own."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.lab.commands import kill_when
from tests.lab.traffic import application
from tests.support import root

pytestmark = pytest.mark.slow

LINK = ("link", "-s", "west", "--to", "east")
ROTATE = ("rotate", "-s", "west", "--to", "next")
SETTINGS = {"ha": False, "helm": {"wait": True}}


def up_together(stacks):
    # In turn: with a file backend, a stack reference can fail while the other stack is being written.
    for stack in stacks:
        stack.up()


def installed(clusters, stacks):
    up_together(stacks)
    for cluster in clusters:
        cluster.create_namespace("shop")
        cluster.apply(*application("shop/web"), *application("shop/cart"))
        cluster.kubectl("label", "service", "web", "--namespace=shop", "mirror.linkerd.io/exported=remote-discovery")
    return SimpleNamespace(west=clusters[0], east=clusters[1], west_stack=stacks[0], east_stack=stacks[1])


@pytest.fixture
def strangers(lab):
    clusters = lab.cluster_pair(linkerd="proxies")
    stacks = lab.linked_stacks(*clusters)
    for cluster, stack in zip(clusters, stacks, strict=True):
        # Only what `link` cannot know: the lab's kubeconfig has an address that pods do not reach.
        stack.defaults["linkerd:multicluster"] = {"apiServer": cluster.server_for_pods}
        stack.configure(SETTINGS)
        stack.file.write_text(stack.file.read_text() + "# A comment to keep.\n")
    return installed(clusters, stacks)


@pytest.fixture
def pair(lab, request):
    """Linked from the start, which takes roots that are known beforehand."""
    clusters = lab.cluster_pair(linkerd="proxies")
    stacks, roots = lab.linked_stacks(*clusters), {"west": root(), "east": root()}
    is_shared = getattr(request, "param", "own") == "shared"
    roots = dict.fromkeys(roots, root()) if is_shared else roots
    for stack, other in zip(stacks, reversed(roots), strict=True):
        own = {"name": "initial", "certificate": roots[stack.name].certificate_pem}
        copy = {"name": f"{other}-initial", "cluster": other, "certificate": roots[other].certificate_pem}
        stack.configure(SETTINGS | {"trust": {"roots": [own] if is_shared else [own, copy]}})
        stack.set_secret("linkerd:trustKeys.initial", roots[stack.name].key_pem, path=True)
    pair = installed(clusters, stacks)
    up_together(stacks)
    return pair


def wait_for_requests(pair):
    for cluster, url in calls(pair):
        cluster.wait_until(lambda cluster=cluster, url=url: cluster.request("shop/cart", url) == 200, url)


def calls(pair):
    return (pair.west, "http://web-east.shop:8080/"), (pair.east, "http://web-west.shop:8080/")


@contextmanager
def load_both_ways(pair):
    wait_for_requests(pair)
    (west, to_east), (east, to_west) = calls(pair)
    with west.load("shop/cart", to_east) as eastward, east.load("shop/cart", to_west) as westward:
        yield eastward, westward


def status(stack):
    report = json.loads(stack.cli("status", "-s", stack.name, "--json", check=False).stdout)
    roots = {
        row["name"]: row["signs"]
        for row in report["certificates"]
        if row["authority"] == "identity" and row["kind"] == "root"
    }
    return roots, [link["trust"] for link in report["links"]], [each["code"] for each in report["findings"]]


def kill_at(stack, words, *command):
    return kill_when(
        stack.start(sys.executable, "-um", "linkerd_stack", *command, "--apply"), lambda said: words in said
    )


def test_link_carries_two_meshes_from_no_trust_to_requests_both_ways(strangers):
    stack = strangers.west_stack
    kill_at(stack, "[east]   Updating", *LINK)
    print(stack.cli(*LINK, "--apply").stdout)
    wait_for_requests(strangers)
    assert status(stack) == ({"initial": True, "east-initial": False}, ["both ways"], [])
    assert stack.file.read_text().endswith("# A comment to keep.\n")
    stack.cli("check")


@pytest.mark.parametrize(
    ("pair", "moment"),
    [("own", "remove `west-initial`"), ("shared", "Stop signing")],
    ids=["own", "shared"],
    indirect=["pair"],
)
def test_a_rotation_loses_no_request_in_either_direction_even_if_it_is_killed(pair, moment):
    stack = pair.west_stack
    with load_both_ways(pair) as loads:
        kill_at(stack, moment, *ROTATE)
        print(stack.cli(*ROTATE, "--apply").stdout)
        sent = loads[1].sent
        pair.east.wait_until(lambda: loads[1].sent > sent + 20)
    for load in loads:
        print(f"{len(load.failures)} of {load.sent} requests failed")
    assert [(load.sent > 200, load.failures) for load in loads] == [(True, [])] * 2
    assert status(stack) == ({"next": True, "east-initial": False}, ["both ways"], [])
    assert status(pair.east_stack) == ({"initial": True, "west-next": False}, ["both ways"], [])
    assert pair.west.get("secret", "linkerd-trust-anchor", namespace="linkerd") is None


def test_the_same_load_loses_requests_past_the_gate_on_the_other_cluster(pair):
    stack, hasty = pair.west_stack, ("rotate", "-s", "west", "--to", "hasty")
    wait_for_requests(pair)
    stack.cli(*hasty)
    stack.up()
    stack.cli(*hasty)
    with ThreadPoolExecutor() as threads:
        restart = threads.submit(stack.cli, "restart", "-s", "west")
        pair.east_stack.up()
        restart.result()
    stack.file.write_text(stack.file.read_text().replace("signer: initial", "signer: hasty"))

    refusal = " ".join(stack.up(check=False).stdout.split())
    assert re.search(r"in east: .*shop/deployment/cart, shop/deployment/web", refusal), refusal
    entry = {"code": "linked-signer-not-trusted", "change": re.search(r'change: "(.*?)"', refusal)[1]}
    stack.change({"acknowledge": [entry]})
    with load_both_ways(pair) as loads:
        stack.up()
        # Nothing fails until west's pods get their next certificates.
        stack.cli("restart", "-s", "west")
        pair.west.wait_until(lambda: all(len(load.failures) >= 3 for load in loads), "requests to fail both ways")
    for load in loads:
        print(f"{len(load.failures)} of {load.sent} requests failed")
    _, trust, codes = status(stack)
    assert (trust, "link-not-trusted" in codes) == (["broken"], True)


def test_unlinking_ends_with_no_mirror_and_no_trust(pair):
    pair.west.wait_until(lambda: pair.west.get("service", "web-east", namespace="shop"))
    print(pair.west_stack.cli(*LINK, "--remove", "--apply").stdout)
    assert status(pair.west_stack) == status(pair.east_stack) == ({"initial": True}, [], [])
    assert pair.west.get("service", "web-east", namespace="shop") is None
