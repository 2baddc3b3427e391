"""`pulumi up` for a command that runs by itself, and clearing away what a killed one has left."""

import os
import re
import socket
from typing import Any

from linkerd_stack.automation import PulumiFailed, PulumiStack
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.writes.helm import drop_unfinished_upgrade
from linkerd_stack.findings import Refused, error
from linkerd_stack.operations.restart import RestartOptions

_LOCK_HOLDER = re.compile(r"created by .*@(\S+) \(pid (\d+)\)")
_ATTEMPTS = 3
_READ_WHILE_WRITTEN = "failed to load checkpoint"
"""A stack reference can catch a linked stack's state file while that is written. Nothing has been changed by then."""
_CLOUD_CONFLICT = "Another update is currently in progress"
_RELEASE = "kubernetes:helm.sh/v3:Release"
_STACK = "pulumi:pulumi:Stack"


class Updates:
    def __init__(self, pulumi: PulumiStack, client: Client, options: RestartOptions) -> None:
        self._pulumi, self._client, self._options = pulumi, client, options
        self._refresh_nothing: list[str] = []
        self._was_creating = False

    def recover(self) -> bool:
        """Returns whether the last update was cut short. Raises Refused while another one may be running."""
        state = self._pulumi.state()
        roots = [each["urn"] for each in state.get("resources") or [] if each["type"] == _STACK]
        if not roots:
            message = f"the stack {self._pulumi.name} has no resources, so it did not make this mesh."
            raise Refused([error("no-state", "", f"{message} Check which backend Pulumi is logged in to.")])
        self._refresh_nothing = ["refresh", "--target", roots[0], "--yes", "--skip-preview", "--suppress-outputs"]
        holders = self._lock_holders()
        # Only on the same host can anyone tell that a lock's process has gone.
        if any(os.name != "posix" or host != socket.gethostname() for host, _ in holders):
            raise _locked(", ".join(f"process {pid} on {host}" for host, pid in holders))
        if _running(holders):
            if running := self._options.wait(lambda: _running(holders)):
                raise _locked(", ".join(running))
            return self.recover()
        pending: list[dict[str, Any]] = (self._pulumi.state() if holders else state).get("pending_operations") or []
        self._was_creating = any(operation["type"] == "creating" for operation in pending)
        for resource in (operation["resource"] for operation in pending):
            place = [resource["inputs"][key] for key in ("namespace", "name")] if resource["type"] == _RELEASE else []
            if place and drop_unfinished_upgrade(ClusterSnapshot(self._client), *place):
                self._options.say(f"Dropped Helm's record of the unfinished upgrade of {place[1]}")
        if holders:
            self._options.say("Releasing the lock of an update that was killed")
            self._pulumi.run("cancel", "--yes")
        return bool(holders or pending)

    def refuse_other_changes(self) -> None:
        """The command runs `up` with no one to read its preview, so it must bring nothing else along."""
        try:
            self._pulumi.run("preview", "--expect-no-changes", "--suppress-outputs")
        except PulumiFailed as failure:
            if "no changes were expected" not in failure.output:
                raise
            message = f"the stack {self._pulumi.name} has other changes. Review them, and run `pulumi up` first."
            raise Refused([error("pending-changes", "", message)]) from None

    def up(self) -> None:
        # What a killed update was creating may be in the cluster, though the state does not have it.
        env = {"PULUMI_K8S_UPSERT_EXISTING_OBJECTS": "true"} if self._was_creating else {}
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                self._pulumi.run("up", "--yes", "--skip-preview", "--suppress-outputs", env=env, show=self._show)
                break
            except PulumiFailed as failure:
                if not (attempts_left and _READ_WHILE_WRITTEN in failure.output):
                    raise
        if self._was_creating:
            self._pulumi.run(*self._refresh_nothing, "--clear-pending-creates")
            self._was_creating = False

    def _lock_holders(self) -> list[tuple[str, str]]:
        """Pulumi shows a lock only to a command that tries to take it."""
        try:
            self._pulumi.run(*self._refresh_nothing)
        except PulumiFailed as failure:
            if _CLOUD_CONFLICT in failure.output:
                raise _locked("an update in progress") from None
            if holders := _LOCK_HOLDER.findall(failure.output):
                return holders
            raise
        return []

    def _show(self, line: str) -> None:
        if line.strip() and not line.startswith("@"):
            self._options.say(f"  {line}")


def _locked(holder: str) -> Refused:
    message = f"the stack is held by {holder}. If that has been killed, run `pulumi cancel`; then run this again."
    return Refused([error("stack-locked", "", message)])


def _running(holders: list[tuple[str, str]]) -> list[str]:
    return [f"Pulumi's process {pid}" for _, pid in holders if _exists(int(pid))]


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
