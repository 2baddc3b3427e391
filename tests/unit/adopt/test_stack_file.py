"""A stack's own settings are never overwritten."""

import json

import pytest
from pydantic import SecretStr

from linkerd_stack.adopt import stack_file
from linkerd_stack.settings.config import Config
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.stack_file import read_stack_file

ADOPTED = {"version": "2.14", "ha": True, "cni": {"enabled": False}, "trustKeys": {"initial": SecretStr("key")}}


def config(**settings):
    return Config({f"linkerd:{k}": v if isinstance(v, str) else json.dumps(v) for k, v in settings.items()})


@pytest.mark.parametrize(
    ("existing", "refused"),
    [
        (config(version="2.20", ha=False), ["version", "ha"]),
        (config(certManager={"install": True}), ["certManager"]),
        (config(version="stable-2.14.10", ha="true", cni={"enabled": False, "namespace": "linkerd-cni"}), []),
        (config(charts={"path": "charts"}, helm={"wait": False}, protect=False, trustKeys={"a": "[secret]"}), []),
    ],
)
def test_only_settings_of_another_mesh_conflict(existing, refused, tmp_path):
    assert [finding.path for finding in stack_file.conflicts(existing, ADOPTED, files_in(tmp_path))] == refused
    assert not stack_file.additions(existing, ADOPTED, "prod").keys() & existing.values.keys()


@pytest.fixture
def encrypting(monkeypatch):
    def set_secret(stack, file, key, value):
        if value == "fails":
            raise OSError
        document = stack_file._yaml().load(file) or {}
        document.setdefault("config", {})[key] = {"secure": value[::-1]}
        stack_file._yaml().dump(document, file)

    monkeypatch.setattr(stack_file, "set_secret", set_secret)


def test_what_is_written_reads_back_the_same_and_comments_stay(tmp_path, encrypting):
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text("# Ours.\nencryptionsalt: v1:salt\nconfig:\n  linkerd:protect: false  # For now.\n")
    texts = ["2.20", "010", "1e3", "1_000", "0x1F", "true", "on", "~", "", "12:30", "a: b", "#c", " d\n", "é", "<<"]
    values = {"texts": texts, "keys": dict.fromkeys(texts, 1), "null": None, "word": SecretStr("hush")}
    stack_file.write(None, file, {"linkerd:version": "2.20", "linkerd:cni": {"values": values}})

    read = read_stack_file(file.name, files_in(tmp_path)).config.mesh_data()
    assert read == {"protect": "false", "version": "2.20", "cni": {"values": values | {"word": "[secret]"}}}
    assert "# Ours." in file.read_text() and "# For now." in file.read_text() and "hush" not in file.read_text()


def test_a_failure_leaves_the_file_as_it_was(tmp_path, encrypting):
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text("config:\n  linkerd:protect: false\n")
    with pytest.raises(OSError):
        stack_file.write(None, file, {"linkerd:trustKeys": {"a": SecretStr("works"), "b": SecretStr("fails")}})
    assert [each.read_text() for each in tmp_path.iterdir()] == ["config:\n  linkerd:protect: false\n"]
