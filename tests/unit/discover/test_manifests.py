"""What `discover --from` reads in manifests, and what it refuses."""

import json
from pathlib import Path

import pytest
import yaml

from linkerd_stack.discover import documents
from tests.lab.traffic import application

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: app
          ports: [{containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
"""
OBJECTS = list(yaml.safe_load_all(WEB))
ENTRY = {"name": "web", "namespace": "shop", "selector": {"app": "web"}, "serviceAccount": "default"} | {
    "ports": [{"port": 8080, "servicePort": 80}]
}


def pods(kind, name, labels=None, *, selector=None, annotations=None, namespace="shop", **container):
    labels = {"app": name} if labels is None else labels
    pod = {"serviceAccountName": name, "containers": [{"name": "app", **container}]}
    spec = {"template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}}
    spec |= {} if "Job" in kind else {"selector": {"matchLabels": selector or labels}}
    version = {"Job": "batch/v1", "CronJob": "batch/v1", "Rollout": "argoproj.io/v1alpha1"}.get(kind, "apps/v1")
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def service(name, app, *ports, **more):
    spec = {"selector": {"app": app}, "ports": list(ports), **more}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "shop"}, "spec": spec}


def test_each_kind_gets_its_type(project):
    kinds = {"a": "Deployment", "b": "Deployment", "c": "StatefulSet", "d": "DaemonSet", "e": "Job", "f": "CronJob"}
    services = [service(name, name, {"port": 80}) for name in "ad"]
    found = project.discover(*(pods(kind, name) for name, kind in kinds.items()), *services)
    types = [each.get("type") for each in found.values()]
    assert types == [None, "worker", "stateful-server", "daemon", "task", "cron-task"]
    assert [each["selector"] for each in found.values()] == [{"app": name} for name in kinds]


def test_ports_come_from_containers_services_and_probes(project):
    ports = [{"name": "http", "containerPort": 8080}, {"containerPort": 53, "protocol": "UDP"}]
    probes = {
        "readinessProbe": {"httpGet": {"port": "http", "path": "ready?x=1"}},
        "livenessProbe": {"grpc": {"port": 9}},
    }
    found = project.discover(
        pods("Deployment", "web", ports=ports, **probes),
        service("edge", "web", {"port": 7000, "name": "admin"}, {"port": 4191}),
        service("web", "web", {"port": 80, "targetPort": "http"}),
        service("other", "cart", {"port": 1}),
    )["web"]
    assert found["services"] == ["web", "edge"]
    assert found["ports"] == [
        {"port": 9, "protocol": "gRPC"},
        {"name": "admin", "port": 7000},
        {"name": "http", "port": 8080, "servicePort": 80},
    ]
    assert found["probes"] == [{"port": "http", "path": "/ready"}, {"port": 9, "grpc": True}]


@pytest.mark.parametrize(
    ("name", "app_protocol", "more", "protocol"),
    [
        ("http", None, {}, None),
        ("grpc", None, {}, "gRPC"),
        ("grpc-web", None, {}, None),
        ("grpc", None, {"readinessProbe": {"httpGet": {"port": 9000}}}, None),
        ("grpc", "http", {}, None),
        ("api", "kubernetes.io/h2c", {}, "HTTP/2"),
        ("api", "http", {}, "HTTP/1"),
        ("api", None, {"readinessProbe": {"httpGet": {"port": 9000, "scheme": "HTTPS"}}}, "TLS"),
        ("grpc", None, {"annotations": {"config.linkerd.io/opaque-ports": 9000}}, "opaque"),
        ("db", None, {"annotations": {"config.linkerd.io/opaque-ports": "25, db"}}, "opaque"),
    ],
)
def test_a_protocol_is_written_only_where_the_hints_agree(project, name, app_protocol, more, protocol):
    web = pods("Deployment", "web", ports=[{"name": name, "containerPort": 9000}], **more)
    found = project.discover(web, service("web", "web", {"port": 9000, "appProtocol": app_protocol}))
    assert found["web"]["ports"][0].get("protocol") == protocol


def test_a_target_port_of_zero_is_not_set(project):
    service = OBJECTS[1] | {"spec": {"selector": {"app": "web"}, "ports": [{"port": 8080, "targetPort": 0}]}}
    assert project.discover(OBJECTS[0], service)["web"]["ports"] == [{"port": 8080}]


@pytest.mark.parametrize(("port", "annotations"), [(4444, {}), (80, {"config.linkerd.io/opaque-ports": "80"})])
def test_an_http_probe_on_an_opaque_port_is_not_declared(project, port, annotations):
    hub = pods("Deployment", "hub", annotations=annotations, readinessProbe={"httpGet": {"port": port, "path": "/up"}})
    entry = project.discover(hub)["hub"]
    assert entry["ports"][0]["port"] == port and "probes" not in entry


def test_a_charts_tests_are_not_part_of_the_application(project):
    test = pods("Job", "check")
    test["metadata"]["annotations"] = {"helm.sh/hook": "test-success"}
    assert list(project.discover(*OBJECTS, test)) == ["web"]


def test_a_selector_leaves_out_other_pods_by_labels_that_last(project):
    labels = {"app": "web", "helm.sh/chart": "web-1.2", "role": "front", "team": "a"}
    found = project.discover(
        pods("Deployment", "web", labels, selector={"app": "web"}), pods("Job", "migrate", {"app": "web", "team": "a"})
    )
    assert found["web"]["selector"] == {"app": "web", "role": "front"}


def test_injection_by_a_manifest_is_recorded(project):
    found = project.discover(
        pods("Deployment", "on", namespace="edge", annotations={"linkerd.io/inject": "enabled"}),
        pods("Deployment", "off", annotations={"linkerd.io/inject": "disabled"}),
        pods("Deployment", "plain", namespace="edge"),
    )
    assert (found["on"]["meshed"], found["off"]["traits"]) == (True, {"inject": False})
    assert "meshed" not in found["plain"] and "edge: {inject: true}" in project.said


def test_what_cannot_be_declared_is_named(project):
    run = pods("Job", "report-1")
    run["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "report", "controller": True}]
    others = pods("Rollout", "canary"), pods("Deployment", "dns", namespace="kube-system"), pods("Job", "report")
    assert list(project.discover(pods("CronJob", "report"), run, *others, pods("Job", "a" * 70))) == ["report"]
    assert all(each in project.said for each in ("Rollout shop/canary", "kube-system/dns", "same name", "a" * 70))
    assert "report-1" not in project.said


FORMS = {
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).encode(),
    "json": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t").encode(),
    "helm": f"---\n# Source: a.yaml\n---\n{WEB}---\nkind: CustomResourceDefinition\nx: {'[' * 99}{']' * 99}\n".encode(),
    "repeated label": WEB.replace("        app: web\n", "        app: old\n        app: web\n").encode(),
    "emoji": json.dumps([OBJECTS[0] | {"status": "\U0001f680"}, OBJECTS[1]]).encode(),
    "nulls": WEB.replace("- name: app", "- name: app\n          livenessProbe:").encode(),
    "windows": WEB.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": WEB.encode("utf-16"),
    "twice": f"{WEB}...\n---\n{WEB}".encode(),
    "directive": f"%YAML 1.1\n---\n{WEB}".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(project, form):
    Path("Pulumi.dev.yaml").unlink()
    assert yaml.safe_load(project.run("discover", "--from", "-", input=FORMS[form]).stdout) == [ENTRY]


def test_folders_and_several_paths_with_a_default_namespace(project):
    Path("Pulumi.dev.yaml").unlink()
    unrelated = {
        "a/values.yaml": "x: 1",
        "a/.git/x.yaml": "]",
        "a/notes.md": "]",
        "a/tsconfig.json": '{ // x: y\n"a": [}',
    }
    for name, text in {"a/b/web.YML": WEB, **unrelated}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace(", namespace: shop", ""))
    Path("more.yaml").write_text(yaml.safe_dump_all([*application("shop/cart"), *application("edge/gateway")]))
    found = yaml.safe_load(project.run("discover", "--from", "a", "more.yaml", "-n", "shop").stdout)
    assert [each["name"] for each in found] == ["cart", "web"] and found[1] == ENTRY


REFUSED = {
    "bad port": (WEB.replace("8080}]\n---", "http}]\n---"), "m.yaml:13: error: spec.template.spec.containers[0].ports"),
    "second document": (WEB.replace("port: 80,", "port: 0,"), "m.yaml:18: error: spec.ports[0].port of this Service"),
    "no separator": (WEB.replace("---\n", ""), "Put `---` between objects"),
    "overlay": (f"{WEB}---\n{WEB.replace('8080', '9090')}", "Deployment shop/web is also at m.yaml:1"),
    "patch": (WEB.partition("  template")[0], "spec.template of this Deployment is missing"),
    "template": (WEB.replace("app: web\n", "app: {{ .Values.app }}\n"), "helm template"),
    "no kind": (WEB.replace("kind: Deployment\n", ""), "expected `apiVersion` and `kind`"),
    "misspelt kind": (WEB.replace("kind: Service", "kind: service"), "m.yaml:16: error: `kind` is 'service'"),
    "bad name": (WEB.replace("{name: web", "{name: Web"), "m.yaml:3: error: metadata.name"),
    "only left out": (WEB.replace("shop", "kube-system"), "no workload"),
    "empty": ("", "no workload"),
    "deep": ("[" * 99, "file-too-deep"),
    "aliases": ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "too-large"),
    "documents": ("---\n" * (documents.MAX_DOCUMENTS + 1), "50,000 documents"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_refused_with_its_place_and_nothing_is_written(project, case):
    text, message = REFUSED[case]
    Path("m.yaml").write_text(text)
    result = project.run("discover", "--from", "m.yaml", "--write", "workloads.yaml")
    assert (result.exit_code, result.stdout, project.file.exists()) == (1, "", False)
    assert message in result.stderr


def test_a_file_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 100)
    assert "file-too-large" in project.run("discover", "--from", "-", "--write", "workloads.yaml", input=WEB).stderr


@pytest.mark.parametrize(("file", "text"), [("Chart.yaml", "name: a"), ("kustomization.yaml", "namePrefix: a-")])
def test_sources_that_must_be_rendered_first_are_refused(project, file, text):
    Path("app").mkdir()
    Path("app/web.yaml").write_text(WEB)
    Path("app", file).write_text(text)
    assert "not-rendered" in project.run("discover", "--from", "app", "--write", "workloads.yaml").stderr
