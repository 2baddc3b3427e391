"""Edits change what they must, and no other byte."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from linkerd_stack.findings import Refused
from linkerd_stack.settings.files import LoadedFile
from linkerd_stack.settings.yaml_editor import rewrite_yaml
from linkerd_stack.settings.yaml_reader import read_yaml


def data_of(text):
    return read_yaml(LoadedFile("file", text.encode())).data


CASES = {
    "an empty file": ("", "a:\n  b: 1\n"),
    "only a comment": ("# note", "# note\na: 1\n"),
    "a blank section": ("a:  # later\nz: 1\n", "a:  # later\n  b:\n    - name: x\nz: 1\n"),
    "a scalar": ("a:   old   # why\n", "a:   new   # why\n"),
    "a blank scalar": ("a:\nb: 1\n", "a: new\nb: 1\n"),
    "a wide indent": ("a:\n      -   k: 1 # one\n# end\n", "a:\n      -   k: 1 # one\n      - k: 2\n# end\n"),
    "no indent": ("a:\n- k: 1\nb: 2", "a:\n- k: 1\n- k: 2\nb: 2\nc: 3"),
    "a list with no indent empties": ("a:\n  b:\n  - k: 1\n  c: 2\n", "a:\n  b: []\n  c: 2\n"),
    "a list below a comment empties": ("a: # c:\n- k: 1\nb: 2\n", "a: # c:\n  []\nb: 2\n"),
    "after a text block": ("a:\n  - k: |\n      - x\n\n  # c\n", "a:\n  - k: |\n      - x\n  - k: 2\n\n  # c\n"),
    "a text block goes": ("a:\n  # c\n  - k: |\n      - x\n  # d\n  - k: 2\n", "a:\n  # c\n  # d\n  - k: 2\n"),
    "items go and come": ("a:\n- k: 1\n- k: 2 # c\n- k: 3\n", "a:\n- k: 2 # c\n- k: 4\n"),
    "a named item changes": ("a:\n- name: x # c\n- name: z\n", "a:\n- name: x # c\n  k: 1\n- name: z\n"),
    "a dash alone": ("a:\n  -\n    k: 1\n  -\n    k: 2\n", "a:\n  -\n    k: 2\n"),
    "a key goes": ("a:\n  b:\n    secure: x\n  c: 1\n", "a:\n  c: 1\n"),
    "flow grows": ("a: { r: [ {k: 1} ] } # c\n", "a: { r: [ {k: 1}, {k: 2} ], s: x } # c\n"),
    "flow loses its first": ("a: [{k: 1}, {k: 2}]\n", "a: [{k: 2}]\n"),
    "flow loses its last": ("a: [{k: 1}, {k: 2}]\n", "a: [{k: 1}]\n"),
    "an alias": ("a: &t {s: x}\nb: *t\n", "a: &t {s: x}\nb: {s: z}\n"),
    "an anchor": ("a: &t\n  s: x # c\nb: *t\n", "a: &t\n  s: z # c\nb: {s: x}\n"),
    "an anchor goes": ("a:\n- &r {k: 1}\n- k: 2\nb: [*r]\n", "a:\n- k: 2\nb: [{k: 1}]\n"),
    "a merge": ("a: &t {s: x, u: 1}\nb:\n  <<: *t\n", "a: &t {s: x, u: 1}\nb:\n  <<: *t\n  s: z\n"),
    "words that YAML would type": ("a: x\nb: x\nc: x\n", 'a: "2027"\nb: "no"\nc: "1e3"\n'),
    "other alphabets": ("# é😀\né: [😀, x]\n", "# é😀\né: [😀, x, z]\n"),
}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") if "\n" in text else text])
@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_an_edit(before, after, saved):
    expected = saved(after) if "\n" in before else after
    assert rewrite_yaml(LoadedFile("file", saved(before).encode()), data_of(after)).decode() == expected


def test_utf_16_is_left_alone():
    with pytest.raises(Refused, match="not UTF-8"):
        rewrite_yaml(LoadedFile("file", "a: 1\n".encode("utf-16")), {"a": 2})


WORDS = st.sampled_from(["a", "b", "no", "x: y", "- z", "one\ntwo\n", "", "é #"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=8,
)
MAPS = st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(MAPS, MAPS, st.sampled_from([True, False, None]), st.integers(2, 5))
def test_any_document_can_become_any_other(before, after, flow, indent):
    text = "# kept\n" + yaml.safe_dump(before | {"same": before.get("a", 1)}, default_flow_style=flow, indent=indent)
    wanted = after | {"same": data_of(text)["same"]}
    edited = rewrite_yaml(LoadedFile("file", text.encode()), wanted).decode()
    assert data_of(edited) == wanted
    assert edited.startswith("# kept\n")
