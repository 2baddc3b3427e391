"""A stack's entry for the other one, in `multicluster.links`."""

import re
from dataclasses import dataclass
from typing import Any

from linkerd_stack.findings import Refused, error
from linkerd_stack.operations.edits import Edit, in_effect
from linkerd_stack.operations.stack import Stack

Entry = dict[str, Any]

_LONGEST_NAME = 30


def cluster_name(stack: Stack) -> str:
    """Its own, or else one made from the stack's name."""
    name = stack.settings.multicluster.name or re.sub(r"[^a-z0-9]+", "-", stack.file.name.lower()).strip("-")
    if not 0 < len(name) <= _LONGEST_NAME:
        message = f"the stack's name does not fit as a cluster's. Set a name of at most {_LONGEST_NAME} characters."
        raise Refused([stack.file.locate(error("missing-setting", "multicluster.name", message))])
    return name


@dataclass(frozen=True)
class End:
    """One stack, and the other one that it is linked to."""

    stack: Stack
    other: Stack

    @property
    def _entries(self) -> list[Entry]:
        return list(in_effect(self.stack, "multicluster").get("links") or [])

    @property
    def entry(self) -> Entry | None:
        """As the file has it."""
        name = cluster_name(self.other)
        return next((each for each in self._entries if str(each["name"]).lower() == name), None)

    @property
    def mirrors(self) -> bool:
        name = cluster_name(self.other)
        return any(link.name == name and link.mirror for link in self.stack.settings.multicluster.links)

    def new_entry(self, mirror: bool | None) -> Entry:
        name = cluster_name(self.other)
        source = {} if name in self.stack.settings.link_credentials else {"stack": self.other.name}
        return {"name": name} | source | ({"mirror": False} if mirror is False else {})

    def wanted_entry(self, mirror: bool | None) -> Entry:
        """`mirror=None` keeps what the file says."""
        if self.entry is None:
            return self.new_entry(mirror)
        return self.entry if mirror in (None, self.mirrors) else self.entry | {"mirror": mirror}

    def is_linked_with(self, entry: Entry) -> bool:
        return self.stack.settings.multicluster.enabled and self.entry == entry

    def put(self, entry: Entry | None, edit: Edit | None = None) -> Edit:
        """None takes the entry out, and leaves the extension installed."""
        old, now = self.entry, in_effect(self.stack, "multicluster")
        entries = [entry if each == old else each for each in self._entries] + [entry] * (old is None)
        turned_on = {"enabled": True, "name": cluster_name(self.stack)} if entry else {}
        if self.stack.settings.multicluster.enabled:
            turned_on.pop("enabled", None)
        if self.stack.settings.multicluster.name:
            turned_on.pop("name", None)
        edit = (edit or Edit(self.stack)).set("multicluster", now | turned_on | {"links": list(filter(None, entries))})
        if not entry:
            edit.remove_entry("linkCredentials", cluster_name(self.other))
        return edit
