import pytest

from linkerd_stack.checks.review import review_stack_file
from linkerd_stack.settings.files import MAX_FILE_BYTES, files_in
from linkerd_stack.settings.yaml_reader import MAX_DEPTH
from tests.support import root

FILE = "Pulumi.dev.yaml"
OPEN = "config:\n  linkerd:protect: false\n"


@pytest.fixture
def review(tmp_path):
    def review(content, project="name: linkerd\n"):
        (tmp_path / "Pulumi.yaml").write_text(project)
        (tmp_path / FILE).write_bytes(content if isinstance(content, bytes) else content.encode())
        return review_stack_file(FILE, files_in(tmp_path))

    return review


def places(review):
    return [(finding.code, finding.line) for finding in review.findings]


@pytest.mark.parametrize("content", ["", "# nothing\n", "config:\n", "config: {}\n", "---\n"])
def test_an_empty_file_is_the_default_mesh(review, content):
    assert places(review(content)) == [("ambient-context", None)]
    assert review(content).settings.ha


@pytest.mark.parametrize(
    "encode", [lambda t: t.replace("\n", "\r\n"), lambda t: t.encode("utf-8-sig"), lambda t: t.encode("utf-16")]
)
def test_line_ends_and_byte_order_marks_change_nothing(review, encode):
    content = OPEN + "  linkerd:version: 2.20  # é\n  ha: false\n"
    assert review(encode(content)).settings == review(content).settings
    assert (str(review(content).settings.version), review(content).settings.ha) == ("2.20", False)


def test_scalars_are_typed_as_pulumi_types_them(review):
    labels = "{a: yes, b: on, c: 12:30, d: 010, e: 0x10, f: 1_000, g: '7', h: ~, i: 1e3, j: True}"
    values = review(
        OPEN + f"  linkerd:controlPlane:\n    values:\n      podLabels: {labels}\n"
    ).settings.control_plane.values
    assert list(values["podLabels"].values()) == ["yes", "on", "12:30", 8, 16, 1000, "7", None, 1000, True]


def test_anchors_and_merge_keys_work(review):
    content = OPEN + "  trust: &t {duration: 72h, renewBefore: 30h}\n  webhookTrust: {renewBefore: 2h, <<: *t}\n"
    trust = review(content).settings.webhook_trust
    assert (trust.duration.days, trust.renew_before.seconds) == (3, 7200)


def test_a_finding_has_the_line_of_its_setting(review):
    content = OPEN + "  linkerd:trust:\n    roots:\n      - name: a\n      - name: b\n        certificate: junk\n"
    assert [(found.file, found.line) for found in review(content).findings] == [(FILE, 7)]


def test_the_project_file_gives_defaults_that_a_stack_replaces_whole(review):
    project = "name: linkerd\nconfig:\n  linkerd:ha: {value: false}\n  linkerd:cni: {value: {platform: gke}}\n"
    settings = review(OPEN + "  linkerd:cni: {primary: calico}\n", project).settings
    assert (settings.ha, settings.cni.platform, settings.cni.primary) == (False, None, "calico")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (OPEN + "  linkerd:ha: true\n  linkerd:ha: false\n", ("duplicate-key", 4)),
        (OPEN + "  linkerd:ha: true\n  ha: false\n", ("duplicate-key", 4)),
        (OPEN + "\tlinkerd:ha: true\n", ("invalid-yaml", 3)),
        (OPEN + "---\nconfig: {}\n", ("invalid-yaml", 4)),
        (OPEN + "linkerd:ha: false\n", ("unknown-setting", 3)),
        (OPEN + "  linkerd2:ha: false\n", ("unknown-setting", 3)),
        (OPEN + "  linkerd:cluster_domain: x\n", ("unknown-setting", 3)),
        (OPEN + "  linkerd:chartsPassword: hunter2\n", ("secret-not-encrypted", 3)),
        (OPEN + "  linkerd:cni:\n    wait: {file: {secure: v1}}\n", ("misplaced-secret", 4)),
        (OPEN + "  linkerd:charts: {path: nowhere}\n", ("chart-not-found", 3)),
        (OPEN + "  kubernetes:renderYamlToDirectory: out\n", ("render-mode", 3)),
        ("config:\n  kubernetes:context: prod\n", ("no-cluster-identifier", 2)),
        ("config:\n  linkerd:ha:false\n", ("invalid-yaml", 1)),
        ((OPEN + "# caf\xe9 au lait\n").encode("latin-1"), ("invalid-yaml", 3)),
    ],
)
def test_what_pulumi_would_misread_or_ignore_is_reported(review, content, expected):
    assert expected in places(review(content))


def test_a_key_in_plain_text_is_refused_beside_an_encrypted_one(review):
    content = OPEN + f"  linkerd:trustKeys:\n    a: {{secure: v1}}\n    b: {root().key_pem!r}\n"
    assert ("secret-not-encrypted", 5) in places(review(content))


def test_a_chart_folder_of_another_version_is_refused(review, tmp_path):
    for chart in ("linkerd-crds", "linkerd2-cni", "linkerd-control-plane"):
        (tmp_path / "charts" / chart).mkdir(parents=True)
        (tmp_path / "charts" / chart / "Chart.yaml").write_text("version: 2025.10.7\n")
    content = OPEN + "  linkerd:charts: {path: charts}\n"
    assert set(places(review(content))) == {("chart-version-mismatch", 3)}
    assert places(review(content + "  linkerd:version: 2.19\n")) == []


def test_limits(review):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
    chain = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2 * MAX_DEPTH))
    for content, code in [
        (bomb, "file-too-large"),
        (chain, "file-too-deep"),
        ("config: " + "[" * 200 + "]" * 200, "file-too-deep"),
        ("a: &a [*a]", "invalid-yaml"),
        ("#" * (MAX_FILE_BYTES + 1), "unreadable-file"),
        (OPEN + f"  linkerd:controlPlane: {{values: {{podAnnotations: {{a: {'x' * 140_000}}}}}}}", "config-too-large"),
    ]:
        assert [finding.code for finding in review(content).errors] == [code]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (f"```yaml\n{OPEN}```\n", "Remove the ```"),
        (OPEN + "  kubernetes:context\xa0: prod\n", "no-break space"),
        (OPEN + "  kubernetes:context:\xa0prod\n  ha: true\n", "no-break space"),
        (OPEN + "\tha: true\n", "not tabs"),
        (OPEN + "<<<<<<< HEAD\n  ha: true\n", "merge conflict"),
        (OPEN + "  ha: !Ref HighAvailability\n", "the tag '!Ref'"),
        (OPEN + "  controlPlane: {values: {podLabels: {since: 2027-01-02}}}\n", "put it in quotes"),
    ],
)
def test_a_message_names_what_was_left_in_the_file(review, content, says):
    (finding,) = review(content).errors
    assert says in finding.message and finding.line
