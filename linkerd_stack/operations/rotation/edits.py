"""A rotation's three edits of the stack file."""

from typing import Any

from linkerd_stack.operations.edits import Edit, in_effect
from linkerd_stack.operations.rotation.copies import copy_of, written_roots
from linkerd_stack.operations.rotation.position import Position
from linkerd_stack.operations.stack import Stack
from linkerd_stack.settings.authorities import Authority


def rotation_edit(stack: Stack, authority: Authority, at: Position, *, record: bool = False) -> Edit:
    """`record` notes a removed trust anchor, for `diff`."""
    wanted = _edited(in_effect(stack, authority.path), at)
    retired = [name for name in authority.trust.retired if name not in (at.old, at.new)]
    retired += [at.old] if record and at.phase == "retire" and at.old else []
    if retired != list(authority.trust.retired):
        wanted["retired"] = retired
    edit = Edit(stack).set(authority.path, wanted, always="signer")
    if at.phase == "retire" and at.old:
        edit.remove_entry(authority.keys_path, at.old)
    return edit


def _edited(trust: dict[str, Any], at: Position) -> dict[str, Any]:
    roots = written_roots(trust)
    (old,) = (root for root in roots if str(root["name"]).lower() == at.old)
    if at.phase == "trust":
        new = {"name": at.new} | ({"validity": old["validity"]} if old.get("validity") else {})
        return trust | {"roots": [*roots, new], "signer": at.new if at.expired else trust.get("signer") or at.old}
    if at.phase == "sign":
        return trust | {"signer": at.new}
    remaining = [root for root in roots if root is not old]
    if at.shared:
        remaining.append(copy_of(at.shared.cluster, str(at.old), at.shared.pem, roots))
    return trust | {"roots": remaining}
