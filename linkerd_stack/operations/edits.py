"""Edits of stack files. None is written unless all of them together pass the checks."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from linkerd_stack.checks import linked_stacks
from linkerd_stack.checks.review import Review
from linkerd_stack.findings import Finding, Refused, error, errors_in
from linkerd_stack.operations.stack import Stack, load_stack
from linkerd_stack.render.values import value_at
from linkerd_stack.settings.config import NAMESPACE
from linkerd_stack.settings.files import ReadFile, load_file
from linkerd_stack.settings.stack_file import read_stack_file, refuse_to_edit_shared
from linkerd_stack.settings.yaml_editor import rewrite_yaml
from linkerd_stack.settings.yaml_reader import read_yaml


def in_effect(stack: Stack, path: str) -> dict[str, Any]:
    """A setting as the user wrote it, merged with the shared files."""
    return value_at(stack.file.merged.config.mesh_data(), path) or {}


class Edit:
    """Of one stack's own file."""

    def __init__(self, stack: Stack) -> None:
        refuse_to_edit_shared(stack.file.path, stack.file.read)
        self.stack, self._file = stack, load_file(stack.file.path, stack.file.read)
        self._document = read_yaml(self._file).data or {}
        self._config = dict(self._document.get("config") or {})
        self._wanted: dict[str, dict[str, Any]] = {}

    def set(self, path: str, wanted: dict[str, Any], always: str | None = None) -> "Edit":
        """What a shared file gives stays there, unless it changes or is the key `always`. No key can be removed."""
        setting, _, part = path.partition(".")
        written, now = self._config.get(self._key(setting)), in_effect(self.stack, path)
        # A value that Pulumi.yaml gives is replaced whole by the stack's, so it has to be copied.
        value = written if isinstance(written, dict) else self.stack.file.config.mesh_data().get(setting) or {}
        own = (value.get(part) or {}) if part else value
        own = own | {key: new for key, new in wanted.items() if key == always or new != now.get(key)}
        self._config[self._key(setting)] = value | {part: own} if part else own
        self._wanted[path] = wanted
        return self

    def remove_entry(self, setting: str, name: str) -> None:
        key = self._key(setting)
        if isinstance(entries := self._config.get(key), dict) and name in entries:
            self._config[key] = {each: value for each, value in entries.items() if each != name}
            if not self._config[key]:
                del self._config[key]

    def content(self) -> bytes:
        content = rewrite_yaml(self._file, self._document | {"config": self._config})
        file = read_stack_file(self._file.path, _reading({self._file.path: content}, self.stack.file.read))
        for path, wanted in self._wanted.items():
            if value_at(file.merged.config.mesh_data(), path) != wanted:
                message = "this `null` removes shared settings, and an edit would bring them back. Set each to null."
                raise Refused([self.stack.file.locate(error("shared-file", path, message))])
        return content

    def _key(self, setting: str) -> str:
        is_short = setting in self._config and self.stack.file.project == NAMESPACE
        return setting if is_short else f"{NAMESPACE}:{setting}"


def load_edited(stack: Stack, contents: Mapping[str, bytes]) -> Stack:
    """As it would be with these files. Raises Refused if it has errors of its own."""
    return load_stack(stack.file.path, _reading(contents, stack.file.read), stack.name)


def after(*edits: Edit) -> list[Stack]:
    """The stacks as they would be. Raises Refused unless they pass the checks."""
    contents = {each.stack.file.path: each.content() for each in edits}
    stacks = [load_edited(each.stack, contents) for each in edits]
    # What is wrong between two linked stacks already must not keep a rotation from going on.
    known = {(found.file, found.code) for each in edits for found in _errors_between(each.stack)}
    if new := [found for each in stacks for found in _errors_between(each) if (found.file, found.code) not in known]:
        raise Refused(new)
    return stacks


def _errors_between(stack: Stack) -> list[Finding]:
    review = Review(stack.settings, [], stack.file)
    return errors_in(linked_stacks.check(review, linked_stacks.linked_reviews(review)))


def write(*edits: Edit) -> None:
    """Each file at once or not at all, since it may hold the only copy of a key."""
    contents = {each.file.path: each.file.read(each.file.path) for each in after(*edits)} if edits else {}
    path = ""
    try:
        with ExitStack() as folders:
            drafts = {}
            for path, content in contents.items():
                drafts[path] = _draft(Path(path).resolve(), content, folders)
            for path, draft in drafts.items():
                draft.replace(Path(path).resolve())
    except OSError as problem:
        raise Refused([error("unwritable-file", "", f"{path} cannot be written: {problem.strerror}.")]) from None


def _draft(target: Path, content: bytes, folders: ExitStack) -> Path:
    folder = folders.enter_context(tempfile.TemporaryDirectory(dir=target.parent, prefix=".linkerd-stack-"))
    draft = Path(folder) / target.name
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    shutil.copymode(target, draft)
    return draft


def _reading(contents: Mapping[str, bytes], read: ReadFile) -> ReadFile:
    by_file = {Path(path).resolve(): content for path, content in contents.items()}
    return lambda path: by_file.get(Path(path).resolve()) or read(path)
