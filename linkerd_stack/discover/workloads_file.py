"""Prints entries with their comments, and adds to a workloads file without changing a byte of what it has."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from linkerd_stack.discover.drafts import Draft, name_of
from linkerd_stack.findings import Finding, Refused
from linkerd_stack.render.objects import Object
from linkerd_stack.settings.declared import read_workloads_file
from linkerd_stack.settings.files import LoadedFile
from linkerd_stack.settings.yaml_editor import Splice, YamlNode, YamlText, edited, flow_text
from linkerd_stack.settings.yaml_reader import Location, read_yaml

Comments = Mapping[Location, str]

_ON_ONE_LINE = ("selector", "services")
_PLAIN = re.compile(r"[a-z/][-\w.]*[/.][-\w./*]*|/[-\w.]*", re.I | re.ASCII)
_NO_CALLS = re.compile(r"  # no (calls in [\d,]+ \w+|pod runs)")
"""Our own comment on an empty list of callers, which is untrue once the list has one."""
_END_OF_LINE = re.compile(r"[\r\n]|\Z")


def entries_in(file: LoadedFile) -> list[Object]:
    """None in a file that is empty or has only comments. Raises Refused if it is not a workloads file."""
    if (entries := read_yaml(file).data) is None:
        return []
    if isinstance(entries, dict) and "config" in entries:
        message = "this file holds settings. --write needs a file with a list of workloads, such as teams/shop.yaml."
        raise Refused([Finding("cannot-edit", "error", "", message, file.path)])
    if findings := read_workloads_file(file).findings:
        raise Refused(findings)
    if twice := [name for name, count in Counter(map(name_of, entries)).items() if count > 1]:
        raise Refused([Finding("duplicate-workload", "error", "", f"{twice[0]} is here twice; keep one.", file.path)])
    return list(entries)


def printed(drafts: Sequence[Draft]) -> str:
    return _block([each.entry for each in drafts], (), 0, _comments(drafts))[1:].strip() + "\n" if drafts else "[]\n"


def extended(file: LoadedFile, drafts: Sequence[Draft]) -> bytes:
    """The first drafts are the file's own entries. Raises Refused where it cannot."""
    wanted = [each.entry for each in drafts]
    if read_yaml(file).data == wanted:
        return file.content
    if file.path.endswith(".json"):
        return f"{json.dumps(wanted, indent=2, ensure_ascii=False)}\n".encode()
    advice = "Run without --write, and copy what you need."
    return edited(file, wanted, lambda text: _with_additions(text, wanted, _comments(drafts)), advice)


def _comments(drafts: Sequence[Draft]) -> Comments:
    return {(index, *place): text for index, each in enumerate(drafts) for place, text in each.comments.items()}


def _with_additions(text: str, wanted: list[Any], comments: Comments) -> str:
    line_break = next((each for each in ("\r\n", "\n", "\r") if each in text), "\n")
    while True:
        editor = _Editor(text, read_yaml(LoadedFile("", text.encode())).data, comments)
        # At one place: what continues the line, then its comment, then new lines.
        splices = sorted(editor.splices(wanted), key=lambda each: (each[0], each[2][:1] == "\n", each[2][:3] == "  #"))
        # An alias must keep its value when its anchor gains something, so it is written out first.
        pieces, done = [], 0
        for start, end, new in sorted(set(editor.aliases)) or splices:
            pieces += [text[done:start], new.replace("\n", line_break)]
            done = max(done, end)
        text = "".join([*pieces, text[done:]])
        if not editor.aliases:
            return text


class _Editor(YamlText):
    def __init__(self, text: str, data: Any, comments: Comments) -> None:
        super().__init__(text, data)
        self.comments, self.aliases = comments, list[Splice]()
        self._uses: dict[str, list[YamlNode]] = {}
        for node in self.root.walk() if self.root else ():
            if node.is_alias:
                self._uses.setdefault(node.event.anchor, []).append(node)

    def splices(self, wanted: list[Any]) -> Iterator[Splice]:
        if self.root:
            return self._grow(self.root, wanted, (), 0)
        end, new = len(self.text.rstrip()), _block(wanted, (), 0, self.comments) if wanted else "\n[]"
        return iter([(end, len(self.text), f"{new if end else new.lstrip()}\n")])

    def _grow(self, node: YamlNode, new: Any, place: Location, indent: int | None) -> Iterator[Splice]:
        """`indent` is that of a block in the node's place, if one may stand there."""
        old, is_map = node.value, isinstance(node.event, yaml.MappingStartEvent)
        if old == new:
            return
        if node.event.anchor and not node.is_alias:
            self.aliases += [(each.start, each.end, _flow(old)) for each in self._uses.get(node.event.anchor, ())]
        if not node.children:
            yield from self._replace(node, new, place, indent)
            return
        if is_map:
            entries = node.entries
            for name, (key, child) in entries.items():
                if name in new:
                    below = None if node.is_flow else self._column(key.start) + 2
                    yield from self._grow(child, new[name], (*place, name), below)
            more: Any = {k: v for k, v in new.items() if k not in entries and (k not in old or old[k] != v)}
        else:
            for index, child in enumerate(node.children):
                yield from self._grow(child, new[index], (*place, index), None)
            more = new[len(old) :]
        first, last, skipped = node.children[0], node.children[-1], 0 if is_map else len(old)
        if more and node.is_flow:
            yield last.end, last.end, f", {_flow(more)[1:-1]}"
            yield from self._comment_after(last.end, more, place, skipped)
        elif more:
            column = self._column(first.start if is_map else self._dash(node, first))
            end = self._entry_end(last.end, column)
            yield end, end, _block(more, place, column, self.comments, skipped)

    def _replace(self, node: YamlNode, new: Any, place: Location, indent: int | None) -> Iterator[Splice]:
        """For `[]`, `{}`, a blank value or an alias."""
        if indent is None or not isinstance(new, dict | list):
            yield node.start, node.end, " " * (node.start == node.end) + _flow(new)
            yield from self._comment_after(node.end, new, place, 0)
            return
        start, end = len(self.text[: node.start].rstrip(" ")), self._line_end(node.end)
        block = _block(new, place, indent, self.comments)
        yield start, end if _NO_CALLS.fullmatch(self.text, node.end, end) else node.end, ""
        yield end, end, block if place or self.text[node.end : end].strip() else block.lstrip()

    def _comment_after(self, index: int, more: Any, place: Location, skipped: int) -> Iterator[Splice]:
        if said := "; ".join(_comments_in(more, place, self.comments, skipped)):
            yield self._line_end(index), self._line_end(index), _comment(said)

    def _line_end(self, index: int) -> int:
        return next(_END_OF_LINE.finditer(self.text, index)).start()

    def _column(self, index: int) -> int:
        return index - self.lines[bisect_right(self.lines, index, hi=len(self.lines) - 1) - 1]


def _parts(value: Any, skipped: int) -> Iterator[tuple[str | int, Any]]:
    yield from (
        value.items() if isinstance(value, dict) else enumerate(value, skipped) if isinstance(value, list) else ()
    )


def _comments_in(value: Any, place: Location, comments: Comments, skipped: int = 0) -> Iterator[str]:
    for key, item in _parts(value, skipped):
        if said := comments.get((*place, key)):
            yield f"{_flow(item)}: {said}" if place[-1:] == ("from",) else said
        yield from _comments_in(item, (*place, key), comments)


def _comment(text: str | None) -> str:
    return f"  # {' '.join(''.join(c if c.isprintable() else ' ' for c in text).split())}" if text else ""


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else flow_text(value)


def _block(value: Any, place: Location, indent: int, comments: Comments, skipped: int = 0) -> str:
    """With a line break before each line. `skipped` is the number of a list's items that are already written."""
    margin, lines = "\n" + " " * indent, []
    for key, item in _parts(value, skipped):
        here = (*place, key)
        head, comment = "-" if isinstance(key, int) else f"{_flow(key)}:", _comment(comments.get(here))
        if _is_short(item, here):
            lines.append(f"{margin}{head} {_flow(item)}{comment}")
        elif isinstance(key, int):
            first, line_break, rest = _block(item, here, indent + 2, comments).lstrip().partition("\n")
            lines.append(f"{margin}- {first}{comment}{line_break}{rest}")
        else:
            lines.append(f"{margin}{head}{comment}{_block(item, here, indent + 2, comments)}")
    return "".join(lines)


def _is_short(value: Any, place: Location) -> bool:
    """Ports, probes, routes and callers take a line each."""
    if not value or not isinstance(value, dict | list) or place[-1] in _ON_ONE_LINE:
        return True
    is_in_a_rule = place[1:3] == ("traits", "allow")
    if is_in_a_rule:
        return len(place) > 4 and place[-1] != "from"
    return len(place) > 2
