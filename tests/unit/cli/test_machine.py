"""`machine`: what its files say, as a shell and systemd read them, and what it refuses."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from linkerd_stack.cli.main import main
from linkerd_stack.operations import stack as stack_module
from tests.lab import pki, systemd
from tests.lab.programs import program
from tests.simulated_mesh import SimulatedClient, SimulatedMesh
from tests.support import root
from tests.workloads import group, shop

INITIAL = pki.issue("root.linkerd.cluster.local").certificate_pem
HOSTILE = [
    "$(touch made) `touch made` ${HOME} $HOME",
    'it\'s "quoted" \\" \\\\ \\n \\',
    "; touch made # %h %% * ~ ! é  ",
    "'; touch made; '",
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bundle.pem").write_text(INITIAL)


def billing(name="billing", **more):
    return group(name, **{"spire": {"server": "spire.example.com"}} | more)


def run(*args, groups=None, bundle="bundle.pem", input=None, **settings):
    every = shop(groups=[billing()] if groups is None else groups, **settings)
    config = {f"linkerd:{key}": value for key, value in every.items()}
    Path("Pulumi.prod.yaml").write_text(yaml.safe_dump({"config": config}))
    flags = ["--trust-bundle", bundle] if bundle else []
    return CliRunner().invoke(main, ["machine", *(args or ["billing-1"]), *flags], input, catch_exceptions=False)


def written(name="billing-1", **options):
    result = run(name, "--out=out", **options)
    assert result.exit_code == 0, result.output
    return Path("out")


def shell_variables(text):
    output = subprocess.run(["/bin/sh", "-eac", f"{text}\nenv -0"], env={}, capture_output=True, check=True).stdout
    return dict(entry.split("=", 1) for entry in output.decode().split("\0")[:-1])


def environment(**options):
    variables = shell_variables((written(**options) / "proxy.env").read_text())
    return {name.removeprefix("LINKERD2_PROXY_"): value for name, value in variables.items() if "PROXY" in name}


def script_variables(**options):
    return shell_variables((written(**options) / "redirect.sh").read_text().partition("# Usage")[0])


def refusal(*args, **options):
    result = run(*args, **options)
    assert result.exit_code == 1
    return result.output


def test_printing_writing_and_json_give_the_same_files():
    files = {file.name: file.read_text() for file in written().iterdir()}
    assert sorted(files) == ["linkerd-proxy.service", "linkerd-redirect.service", "proxy.env", "redirect.sh"]
    printed = run().output
    assert all(f"==> /etc/linkerd/{name} <==\n{text}" in printed for name, text in files.items())
    assert json.loads(run("shop/billing-1", "--json", imageRegistry="mirror.example").output) == {
        "findings": [],
        "machine": "shop/billing-1",
        "identity": "spiffe://cluster.local/shop/billing",
        "image": "mirror.example/linkerd/proxy:edge-26.6.3",
        "files": files,
    }


def test_the_environment_follows_the_settings():
    Path("bundle.pem").write_text((mine := root()).certificate_pem)
    found = environment(
        clusterDomain="k8s.example",
        trustDomain="mesh.example",
        clusterNetworks=["10.9.0.0/16", "10.0.0.0/16"],
        controlPlane={"namespace": "mesh", "values": {"proxy": {"outboundConnectTimeout": "2s"}}},
        proxy={"ports": {"inbound": 5143, "outbound": 5140, "admin": 5191}},
        trust={"roots": [{"name": "mine", "certificate": mine.certificate_pem, "secretName": "mine"}]},
    )
    expected = {
        "IDENTITY_SERVER_ID": "spiffe://mesh.example/shop/billing",
        "IDENTITY_SERVER_NAME": "billing.shop.external.mesh.example",
        "IDENTITY_TRUST_ANCHORS": mine.certificate_pem,
        "POLICY_WORKLOAD": '{"ns": "shop", "external_workload": "billing-1"}',
        "POLICY_SVC_ADDR": "linkerd-policy.mesh.svc.k8s.example.:8090",
        "POLICY_SVC_NAME": "linkerd-destination.mesh.serviceaccount.identity.mesh.mesh.example",
        "DESTINATION_SVC_ADDR": "linkerd-dst-headless.mesh.svc.k8s.example.:8086",
        "DESTINATION_PROFILE_SUFFIXES": "svc.k8s.example.",
        "DESTINATION_PROFILE_NETWORKS": "10.0.0.0/16,10.9.0.0/16",
        # Callers do not know the pods' inbound port.
        "INBOUND_LISTEN_ADDR": "0.0.0.0:4143",
        "OUTBOUND_LISTEN_ADDR": "127.0.0.1:5140",
        "ADMIN_LISTEN_ADDR": "127.0.0.1:5191",
        "OUTBOUND_CONNECT_TIMEOUT": "2s",
    }
    assert {name: found[name] for name in expected} == expected


def test_it_differs_from_a_pods_environment_only_where_it_must(helm, charts):
    issuer = {"identityTrustAnchorsPEM": INITIAL, "identity": {"issuer": {"scheme": "kubernetes.io/tls"}}}
    objects = helm.template(charts("2.20") / "linkerd-control-plane", issuer, namespace="linkerd")
    (pod,) = (
        each["spec"]["template"]["spec"]
        for each in objects
        if (each["kind"], each["metadata"]["name"]) == ("Deployment", "linkerd-proxy-injector")
    )
    (proxy,) = (each for each in pod["containers"] + pod["initContainers"] if each["name"] == "linkerd-proxy")
    theirs = {each["name"].removeprefix("LINKERD2_PROXY_"): each.get("value") for each in proxy["env"]}
    different = {name for name, value in environment(ha=False).items() if theirs.get(name) != value}
    assert {name for name in different if not name.startswith("IDENTITY_")} == {
        *("POLICY_WORKLOAD", "DESTINATION_CONTEXT", "INBOUND_IPS", "INBOUND_PORTS"),
        *("ADMIN_LISTEN_ADDR", "INBOUND_DEFAULT_POLICY", "SHUTDOWN_GRACE_PERIOD"),
    }


def test_the_proxy_has_every_variable():
    binary = Path(program("linkerd2-proxy")).read_bytes()
    # It joins the names of a controller's address and identity as it runs.
    names = {re.sub(r"(?<=_SVC)_(ADDR|NAME)$", "", f"LINKERD2_PROXY_{name}") for name in environment()}
    assert [name for name in names if name.encode() not in binary] == []


def test_only_the_applications_tcp_ports_are_redirected():
    ports = [{"port": 9000}, {"port": 53, "transport": "UDP"}, {"port": 80}, {"port": 4191}]
    groups = [billing(ports=[*ports, {"name": "linkerd-proxy", "port": 5000}])]
    found = script_variables(groups=groups)
    assert (found["ports"], found["inbound"]) == ("80 9000", "5000")
    found = environment(groups=groups)
    assert (found["INBOUND_LISTEN_ADDR"], found["ADMIN_LISTEN_ADDR"]) == ("0.0.0.0:5000", "0.0.0.0:4191")


@pytest.mark.parametrize(
    ("ipv6", "listens", "networks"), [(True, "[::]:4143", "fd00::/8"), (False, "0.0.0.0:4143", "")]
)
def test_a_machine_of_an_inventory_with_two_addresses(ipv6, listens, networks):
    Path("vms.yaml").write_bytes(b"\xef\xbb\xbfbilling-1: [10.9.0.1, 'FD00:0::1']\r\n")
    options = {"groups": [billing(machines=None, machinesFile="vms.yaml")], "ipv6": ipv6}
    found = environment(**options)
    assert (found["INBOUND_IPS"], found["INBOUND_LISTEN_ADDR"]) == ("10.9.0.1,fd00::1", listens)
    assert script_variables(**options)["networks6"] == networks


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text):
    level = f"{text}\nLINKERD2_PROXY_INBOUND_DEFAULT_POLICY=audit\n\\\n#"
    options = {
        "groups": [billing(spire={"server": "10.0.0.1", "socket": f"/{text}"})],
        "controlPlane": {"values": {"proxy": {"logLevel": level, "logHTTPHeaders": "insecure"}}},
    }
    found = environment(**options)
    assert (found["LOG"], found["IDENTITY_SPIRE_SOCKET"]) == (level, f"unix:///{text}")
    assert found["INBOUND_DEFAULT_POLICY"] == "deny"
    assert script_variables(**options)["spire_socket"] == f"/{text}"
    assert not Path("made").exists()
    for_systemd = systemd.read_environment(Path("out/proxy.env"))
    assert for_systemd == {f"LINKERD2_PROXY_{name}": value for name, value in found.items()}


@pytest.mark.parametrize("text", [*HOSTILE, "a\nb", "a\n", "-j ACCEPT"])
@pytest.mark.parametrize("place", ["machine", "address", "server", "identity", "serverName", "name"])
def test_names_that_could_be_code_are_refused(place, text):
    own = {
        "machine": {"machines": {"billing-1": "10.9.0.1", text: "10.9.0.2"}},
        "address": {"machines": {"billing-1": text}},
        "server": {"spire": {"server": text}},
    }
    assert "error: externalWorkloads[0]" in refusal(groups=[billing() | own.get(place, {place: text})])


def test_systemd_accepts_the_units():
    units = sorted(written().absolute().glob("*.service"))
    for unit in units:
        unit.write_text(unit.read_text().replace("/usr/local/bin/linkerd2-proxy", "/bin/true"))
    command = [program("systemd-analyze"), "verify", *units]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SYSTEMD_LOG_TARGET": "console"})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("Spire.Example.com", ("spire.example.com", "8081")),
        ("10.0.0.1:443", ("10.0.0.1", "443")),
        ("fd00::1", ("fd00::1", "8081")),
        ("[fd00::1]:443", ("fd00::1", "443")),
    ],
)
def test_the_spellings_of_a_spire_server(server, expected):
    found = script_variables(groups=[billing(spire={"server": server})])
    assert (found["spire_host"], found["spire_port"]) == expected


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"spire": {}}, "Pulumi.prod.yaml:"),
        ({"spire": {}}, "spire.server: expected the SPIRE server's address"),
        *(({"spire": {"server": each}}, "a host name or") for each in ("https://a", "a:0", "a:70000", "10.0.0.300")),
        ({"spire": {"server": "a", "socket": "unix:///run/a"}}, "no `unix:`"),
        ({"ports": [{"port": 4143}]}, "a port named `linkerd-proxy`"),
        ({"ports": [{"port": 4140}]}, "proxy.ports.outbound"),
    ],
)
def test_a_group_that_no_proxy_could_serve(own, message):
    assert message in refusal(groups=[billing(**own)])


def test_two_groups_on_one_machine_are_refused():
    other = billing("reports", ports=[{"port": 81}])
    assert "shares an address with shop/reports-1" in refusal(groups=[billing(), other])


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("biling-1", "Did you mean `billing-1`?"),
        ("shpo/billing-1", "Did you mean `shop/billing-1`?"),
        ("billing", "That is a group. Name one of its machines: shop/billing-1."),
        ("10.9.0.7", "That is the address of `shop/billing-1`."),
        ("", "The machines are shop/billing-1."),
    ],
)
def test_an_unknown_name(name, hint):
    assert f"{hint} [unknown-machine]" in refusal(name)


def test_a_name_in_two_namespaces():
    groups = [billing(), billing("data/billing")]
    assert "Name one of data/billing-1, shop/billing-1." in refusal(groups=groups)
    assert environment(name="data/billing-1", groups=groups)["DESTINATION_CONTEXT"] == '{"ns": "data"}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bundle_as_users_save_it(encoding):
    text = f"# ours\n{INITIAL}{root().key_pem}".replace("\n", "\r\n").encode(encoding)
    assert environment(bundle="-", input=text)["IDENTITY_TRUST_ANCHORS"] == INITIAL


@pytest.mark.parametrize("text", ["", INITIAL[:200], "error: no stack selected"], ids=["empty", "cut", "other"])
def test_what_is_no_bundle(text):
    assert "standard input is not a trust bundle" in refusal(bundle="-", input=text)


def test_a_bundle_from_before_a_rotation_is_refused():
    for new in ({"name": "next"}, {"name": "next", "certificate": root().certificate_pem}):
        trust = {"roots": [{"name": "initial"}, new], "signer": "initial"}
        assert "bundle.pem lacks the trust anchor `next`" in refusal(trust=trust)


def test_the_bundle_comes_from_the_cluster_by_default(monkeypatch):
    monkeypatch.setattr(stack_module, "Client", lambda target: SimulatedClient(SimulatedMesh().objects()))
    anchors = environment(bundle=None)["IDENTITY_TRUST_ANCHORS"]
    assert anchors.count("BEGIN CERTIFICATE") == 1
    assert anchors != INITIAL


def test_it_replaces_only_its_own_files():
    written()
    (written() / "redirect.sh").write_text("mine")
    assert "redirect.sh is not from this command" in refusal("billing-1", "--out=out")
    assert Path("out/redirect.sh").read_text() == "mine"
