"""Changes what a YAML file says, and leaves every other byte of it as it is.

A round-trip library would indent the whole file anew, and would carry an edit into every alias of an anchor. So the
text is spliced, one difference at a time, and read again after each until it says exactly what is wanted.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from linkerd_stack.findings import Finding, Refused
from linkerd_stack.settings.files import MAX_FILE_BYTES, LoadedFile
from linkerd_stack.settings.yaml_reader import read_yaml

_MOST_SPLICES = 100
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off|y|n)$)[a-z][-\w]*(?::[a-z]\w*)?|\d+h", re.I | re.ASCII)
_TEXT_BLOCK = re.compile(r"([!-~]([ -~]*[!-~])?\n){2,}")
# JSON leaves these as they are, but YAML refuses them or takes them for line breaks.
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Splice = tuple[int, int, str]


@dataclass
class YamlNode:
    event: Any
    start: int
    end: int
    children: list["YamlNode"] = field(default_factory=list)
    """Of a map, its keys and values in turn."""
    value: Any = None

    @property
    def is_alias(self) -> bool:
        return isinstance(self.event, yaml.AliasEvent)

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    @property
    def entries(self) -> dict[str, tuple["YamlNode", "YamlNode"]]:
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return {key.event.value: (key, value) for key, value in pairs}

    def walk(self) -> Iterator["YamlNode"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def take(self, value: Any) -> None:
        self.value = value
        if isinstance(self.event, yaml.MappingStartEvent) and isinstance(value, dict):
            for key, (_, node) in self.entries.items():
                node.take(value.get(key))
        elif isinstance(value, list):
            for node, item in zip(self.children, value, strict=False):
                node.take(item)


def rewrite_yaml(file: LoadedFile, wanted: dict[str, Any]) -> bytes:
    """Raises Refused where it cannot."""

    def spliced(text: str) -> str:
        for _ in range(_MOST_SPLICES):
            if (data := read_yaml(LoadedFile(file.path, text.encode())).data) == wanted:
                break
            start, end, new = YamlText(text, data).first_splice(wanted)
            text = text[:start] + new.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[end:]
        return text

    return edited(file, wanted, spliced, "Make the edit by hand. A dry run shows it.")


def edited(file: LoadedFile, wanted: Any, edit: Callable[[str], str], advice: str) -> bytes:
    """The file after `edit`, if it then says what is wanted. Otherwise raises Refused, with the advice."""
    mark, problem = codecs.BOM_UTF8 if file.content.startswith(codecs.BOM_UTF8) else b"", "its layout is too unusual"
    try:
        content = mark + edit(file.content.decode("utf-8-sig")).encode()
        if len(content) > MAX_FILE_BYTES:
            problem = f"it would grow past {MAX_FILE_BYTES >> 20} MiB"
        elif read_yaml(LoadedFile(file.path, content)).data == wanted:
            return content
    except UnicodeDecodeError:
        problem = "it is not UTF-8"
    except Refused:
        pass
    message = f"this file was left as it is, because {problem}. {advice}"
    raise Refused([Finding("cannot-edit", "error", "", message, file.path)])


class YamlText:
    def __init__(self, text: str, data: Any) -> None:
        self.text = text
        self.lines = [0, *(found.end() for found in _LINE_BREAK.finditer(text)), len(text)]
        events = yaml.parse(text, yaml.CSafeLoader)
        roots = (self._node(event, events) for event in events if isinstance(event, yaml.NodeEvent))
        self.root = next((root for root in roots if root.end > root.start), None)
        if self.root:
            self.root.take(data)

    def _node(self, event: Any, events: Iterator[Any]) -> YamlNode:
        start, end = (self.lines[mark.line] + mark.column for mark in (event.start_mark, event.end_mark))
        node = YamlNode(event, start, start + len(self.text[start:end].rstrip()))
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                node.children.append(self._node(inner, events))
            closing: Any = inner.end_mark
            node.end = self.lines[closing.line] + closing.column if node.is_flow else node.children[-1].end
        return node

    def first_splice(self, wanted: Any) -> Splice:
        if not self.root:
            end = len(self.text)
            return (
                end,
                end,
                ("\n" if self.text and not self.text.endswith("\n") else "") + block_text(wanted, 0)[1:] + "\n",
            )
        return self._change(self.root, wanted, None)

    def _change(self, node: YamlNode, new: Any, indent: int | None) -> Splice:
        """`indent` is that of the node's key, if block style may follow it."""
        if shared := self._unshare([node]):
            return shared
        is_map = isinstance(node.event, yaml.MappingStartEvent) and isinstance(new, dict)
        if is_map and node.children and (splice := self._change_map(node, new)):
            return splice
        is_list = isinstance(node.event, yaml.SequenceStartEvent) and isinstance(new, list)
        if is_list and new and node.children and (splice := self._change_list(node, new)):
            return splice
        if indent is not None and isinstance(new, dict | list) and new:
            if self.text[node.start : node.end] == "{}":
                return len(self.text[: node.start].rstrip(" ")), node.end, ""
            if node.start == node.end:
                end = self._entry_end(node.end, indent)
                return end, end, block_text(new, indent + 2)
        start, space = node.start, "" if self.text[node.start - 1 : node.start] in (" ", "\t", "") else " "
        if indent is not None and node.children and not node.is_flow:
            # A block list may stand in its key's column, and nothing else may.
            key_end = len(self.text[:start].rstrip())
            if "#" in self.text[key_end - self._column(key_end) : key_end]:
                space = " " * (indent + 2 - self._column(start))
            else:
                start, space = key_end, " "
        return self._unshare(list(node.walk())) or (start, node.end, space + flow_text(new))

    def _change_map(self, node: YamlNode, new: dict[str, Any]) -> Splice | None:
        old, entries = node.value, node.entries
        for name, value in new.items():
            if name in old and old[name] == value:
                continue
            if name not in entries:
                return self._add(node, {name: value})
            key, child = entries[name]
            return self._change(child, value, None if node.is_flow else self._column(key.start))
        gone = next(name for name in old if name not in new)
        # An entry that a merge key brings can only go with the whole map.
        return self._remove(node, *entries[gone]) if gone in entries and len(entries) > 1 else None

    def _change_list(self, node: YamlNode, new: list[Any]) -> Splice | None:
        """Items can go, change or be appended. Any other difference needs the whole list written anew."""
        old = node.value
        index = next((index for index, item in enumerate(old) if [item] != new[index : index + 1]), None)
        if index is None:
            return self._add(node, [new[len(old)]])
        item, later = node.children[index], new[index:]
        if later and _is_same_item(old[index], later[0]) and later[0] not in old[index:]:
            return self._change(item, later[0], None)
        if old[index] in later and later != old[index + 1 :]:
            return None
        return self._remove(node, item, item) if len(old) > 1 else self._add(node, new[:1])

    def _add(self, node: YamlNode, more: dict[str, Any] | list[Any]) -> Splice:
        first, last = node.children[0], node.children[-1]
        if node.is_flow:
            return last.end, last.end, f", {flow_text(more)[1:-1]}"
        indent = self._column(self._dash(node, first) if isinstance(more, list) else first.start)
        end = self._entry_end(last.end, indent)
        return end, end, block_text(more, indent)

    def _remove(self, node: YamlNode, first: YamlNode, last: YamlNode) -> Splice:
        if shared := self._unshare([*first.walk(), *last.walk()]):
            return shared
        if node.is_flow:
            if after := re.match(r"\s*, *", self.text[last.end :]):
                return first.start, last.end + after.end(), ""
            before = re.search(r",\s*$", self.text[node.start : first.start])
            return (node.start + before.start() if before else first.start), last.end, ""
        start = self._dash(node, first) if first is last else first.start
        line_break = _LINE_BREAK.search(self.text, last.end)
        return start - self._column(start), line_break.end() if line_break else len(self.text), ""

    def _unshare(self, nodes: list[YamlNode]) -> Splice | None:
        """Writes out one alias of these nodes, so that it keeps its value when they change."""
        assert self.root
        anchors: dict[str, YamlNode] = {}
        for each in self.root.walk():
            if each.is_alias and any(anchors.get(each.event.anchor) is node for node in nodes):
                return each.start, each.end, flow_text(anchors[each.event.anchor].value)
            if each.event.anchor and not each.is_alias:
                anchors[each.event.anchor] = each
        return None

    def _dash(self, sequence: YamlNode, item: YamlNode) -> int:
        start = sequence.start - self._column(sequence.start)
        *_, last = re.finditer(r"^ *-(?=\s)", self.text[start : item.start + 1], re.MULTILINE)
        return start + last.end() - 1

    def _column(self, index: int) -> int:
        return index - max(start for start in self.lines[:-1] if start <= index)

    def _entry_end(self, index: int, indent: int) -> int:
        """The end of this line, or of the comments that follow it and are indented further."""
        found = _LINE_BREAK.search(self.text, index)
        end = found.start() if found else len(self.text)
        comments = re.match(rf"(\s*\n {{{indent + 1},}}#[^\r\n]*)+", self.text[end:])
        return end + comments.end() if comments else end


def _is_same_item(old: Any, new: Any) -> bool:
    return isinstance(old, dict) and isinstance(new, dict) and "name" in old and old["name"] == new.get("name")


def flow_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow_text(key)}: {flow_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow_text, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def block_text(value: Any, indent: int) -> str:
    """With a line break before each line."""
    margin = "\n" + " " * indent
    if isinstance(value, str) and _TEXT_BLOCK.fullmatch(value):
        return " |" + "".join(margin + line for line in value.splitlines())
    if not value or not isinstance(value, dict | list):
        return f" {flow_text(value)}"
    if isinstance(value, list):
        return "".join(f"{margin}- {block_text(item, indent + 2).lstrip()}" for item in value)
    return "".join(f"{margin}{flow_text(key)}:{block_text(item, indent + 2)}" for key, item in value.items())
