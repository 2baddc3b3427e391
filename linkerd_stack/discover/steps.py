"""What to do next, as text for people."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from linkerd_stack.discover.discovery import Discovery
from linkerd_stack.discover.takeover import Takeover
from linkerd_stack.render.objects import Reference
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.yaml_editor import flow_text

_OBEYS_THE_OLDEST = 18
"""The first minor version in which two Servers may select one port."""


@dataclass(frozen=True)
class Steps:
    settings: MeshSettings
    is_live: bool
    file: str
    """Where settings go. Every stack that reads the workloads needs them."""
    stack: str | None
    """If the project has several."""
    context: str | None

    def after(self, found: Discovery) -> Iterator[str]:
        if homes := {name.partition("/")[0] for name in found.without_proxy}:
            yield self._to_mesh(homes)
        if found.takeover.ports:
            yield from self._to_take_over(found.takeover)
        if found.with_unmeshed_callers:
            yield (
                "Before you enforce the rules, deal with the callers that have no proxy. If they have got one since, "
                f"or were a new pod's first probes, run `{self._up}` and clear the counts:\n"
                f"  {self._restart_all(found.with_unmeshed_callers)}\n"
                "If they are outside the mesh, add their addresses to the port's `from`. The proxy's log shows them "
                "under `audit`, as `client.ip`. This opens a port to anyone:\n"
                '  {networks: [0.0.0.0/0, "::/0"]}'
            )
        if self.is_live and any(rule.get("audit") for draft in found.drafts.values() for rule in draft.rules):
            yield (
                f"Rules with `audit: true` deny nobody. Run `{self._up}`, and `discover` again after every caller has "
                f"had time to call. When it adds nothing, delete the `audit: true` lines, and run `{self._up}`."
            )
            if found.can_deny:
                yield (
                    f"To close all other ports in that same update, put this in {self.file}{self._keep}. Afterwards, "
                    f"run `{self._restart}`.{self._namespaces(found.can_deny, defaultInboundPolicy='deny')}"
                )

    def _to_mesh(self, homes: set[str]) -> str:
        return (
            f"Some workloads get no proxy. To mesh them, put this in {self.file}{self._keep}:"
            f"{self._namespaces(homes, inject='true')}\n"
            "Then run these commands. The last one clears the counts of calls that were made before every pod had "
            f"its proxy.\n  {self._up}\n  {self._restart}\n  {self._restart_all(homes)}\n"
            "After that, `discover` can see who calls whom."
        )

    def _to_take_over(self, takeover: Takeover) -> Iterator[str]:
        if takeover.is_in_place:
            # Linkerd watches each kind apart, and must see the Servers go first.
            commands = [*self._deletions(takeover.ports), "sleep 5", *self._deletions(takeover.unneeded)]
            yield (
                "The stack's policies are in place, and do the same as the hand-written ones. Remove those from "
                "whatever deploys them, and delete them in this order:" + "".join(f"\n  {each}" for each in commands)
            )
            return
        yield (
            f"The rules do the same as these hand-written Servers: {', '.join(each.place for each in takeover.ports)}. "
            f"Delete nothing yet. Run `{self._up}`, and then `discover`{'' if self.is_live else ' without --from'}, "
            "which says what to delete."
        )
        if self.settings.version.minor < _OBEYS_THE_OLDEST:
            yield "Before that, upgrade to Linkerd 2.18. Older versions do not let two Servers share a port."

    def _namespaces(self, names: Iterable[str], **wanted: str) -> str:
        """With `inject` where it is set already, so that each line can take the place of an earlier one."""
        lines = ["  linkerd:namespaces:"]
        for name in sorted(names):
            declared = self.settings.namespaces.get(name)
            keys = ({"inject": "true"} if declared and declared.inject == "enabled" else {}) | wanted
            lines.append(f"    {flow_text(name)}: {{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}")
        return "".join(f"\n{each}" for each in lines)

    @property
    def _keep(self) -> str:
        return ", and keep the other namespaces and keys that it has" if self.settings.namespaces else ""

    @property
    def _up(self) -> str:
        return self._on_the_stack("pulumi", "up")

    @property
    def _restart(self) -> str:
        return self._on_the_stack("linkerd-stack", "restart")

    def _restart_all(self, namespaces: Iterable[str]) -> str:
        return f"{self._restart} --all{''.join(f' -n {each}' for each in sorted(namespaces))}"

    def _on_the_stack(self, *command: str) -> str:
        return shlex.join([*command, *(("-s", self.stack) if self.stack else ())])

    def _deletions(self, objects: Iterable[Reference]) -> Iterator[str]:
        kubectl = ["kubectl", *([f"--context={self.context}"] if self.context else ())]
        for namespace, own in groupby(sorted(objects, key=lambda each: each.namespace), lambda each: each.namespace):
            names = (f"{each.kind.lower()}.{each.group}/{each.name}" for each in own)
            yield shlex.join([*kubectl, "delete", f"--namespace={namespace}", *names])
