"""The stacks that one command works on, each with its cluster, and working on them at the same time."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, Refused, errors_in
from linkerd_stack.operations.restart import Restart, RestartOptions, Scope
from linkerd_stack.operations.restart.run import findings_of
from linkerd_stack.operations.restart.schedule import run_all
from linkerd_stack.operations.rotation.position import LAG_CODES
from linkerd_stack.operations.stack import Stack, load_stack
from linkerd_stack.operations.staleness import running_mesh, stale_pods
from linkerd_stack.operations.updates import Updates
from linkerd_stack.settings.authorities import AuthorityName

T = TypeVar("T")


class Member:
    def __init__(self, stack: Stack, client: Client, options: RestartOptions) -> None:
        self.stack, self._client, self.options = stack, client, options
        self._first_config = stack.file.config

    @property
    def was_edited(self) -> bool:
        return self.stack.file.config != self._first_config

    @cached_property
    def updates(self) -> Updates:
        return Updates(self.stack.pulumi(), self._client, self.options)

    def reload(self) -> LiveMesh:
        """Reads the stack file anew, and the cluster."""
        self.stack = load_stack(self.stack.file.path, self.stack.file.read, self.stack.name)
        return self.live()

    def live(self) -> LiveMesh:
        return running_mesh(self._client, self.stack.settings)

    def up(self) -> None:
        self.options.say("Running `pulumi up`")
        self.updates.up()
        Restart(self._client, self.stack.settings, self.options).wait_for_control_plane()

    def restart(self, authority: AuthorityName, findings_now: Callable[[LiveMesh], list[Finding]]) -> None:
        """Then waits for what ends by itself: Jobs, and pods that are being deleted. Raises Refused if some lag on."""

        def awaited() -> list[str]:
            live = self.live()
            return [each.pod.workload for each in stale_pods(live, authority)] if lag_in(findings_now(live)) else []

        self.options.say("Restarting stale workloads")
        left = Restart(self._client, self.stack.settings, self.options, Scope(authority)).run()
        if all(each.workload.runs_to_completion for each in left):
            self.options.wait(awaited)
        if lag_in(findings := findings_now(self.reload())):
            raise Refused([*(each.finding() for each in left), *findings])


def lag_in(findings: Sequence[Finding]) -> bool:
    return any(finding.code in LAG_CODES for finding in errors_in(findings))


@contextmanager
def connected(stacks: Sequence[Stack], options: RestartOptions) -> Iterator[list[Member]]:
    if len(stacks) == 1:
        with stacks[0].connect() as client:
            yield [Member(stacks[0], client, options)]
        return
    with ExitStack() as connections:
        members = []
        for stack in stacks:
            with _environment_restored(), _naming(stack):
                client = connections.enter_context(stack.connect())
            members.append(Member(stack, client, _prefixed(options, stack.name)))
        yield members


def together(members: Sequence[Member], work: Callable[[Member], T]) -> list[T]:
    """Lets all of them finish, and then raises Refused with what stopped any."""
    if len(members) == 1:
        return [work(members[0])]
    results: dict[int, T] = {}

    def attempt(index: int) -> None:
        with _naming(members[index].stack):
            results[index] = work(members[index])

    if failures := run_all(dict.fromkeys(range(len(members)), ()), len(members), attempt):
        raise Refused([finding for failure in failures for finding in findings_of(failure)])
    return [results[index] for index in range(len(members))]


@contextmanager
def _naming(stack: Stack) -> Iterator[None]:
    """So that a refusal says which stack it is about."""
    try:
        yield
    except Exception as failure:
        located = map(stack.file.locate, findings_of(failure))
        raise Refused([replace(each, file=each.file or stack.file.path) for each in located]) from None


@contextmanager
def _environment_restored() -> Iterator[None]:
    """One stack's ESC environment must not lead another's `pulumi up` to the wrong cluster."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _prefixed(options: RestartOptions, name: str) -> RestartOptions:
    return replace(options, say=lambda line: options.say(f"[{name}] {line}"), bar=None)
