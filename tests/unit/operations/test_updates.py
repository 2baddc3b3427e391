"""A rotation breaks no lock that may still be someone's. The engine tier has it break a dead one."""

import os
import socket
from datetime import timedelta

import pytest
from pulumi.automation.errors import conflict_text

from linkerd_stack.automation import PulumiFailed
from linkerd_stack.findings import Refused
from linkerd_stack.operations.restart import RestartOptions
from linkerd_stack.operations.updates import Updates


class BusyStack:
    name = "prod"

    def __init__(self, holder):
        self.holder, self.commands = holder, []

    def state(self):
        return {"resources": [{"type": "pulumi:pulumi:Stack", "urn": "urn"}]}

    def run(self, command, *args):
        self.commands.append(command)
        locked = f"the stack is currently locked\n  s3://lock.json: created by {self.holder} at noon"
        raise PulumiFailed(command, locked if self.holder else conflict_text)


@pytest.mark.parametrize(
    "holder",
    ["ci@another-host (pid 4194000)", f"me@{socket.gethostname()} (pid {os.getpid()})", None],
    ids=["another host", "a live process", "unknown"],
)
def test_a_stack_that_may_be_in_use_is_left_locked(holder):
    stack = BusyStack(holder)
    with pytest.raises(Refused, match="stack-locked"):
        Updates(stack, None, RestartOptions(timeout=timedelta())).recover()
    assert "cancel" not in stack.commands


class FailingStack:
    def __init__(self, *outputs):
        self.outputs = list(outputs)

    def run(self, command, *args, **options):
        if output := self.outputs.pop(0):
            raise PulumiFailed(command, output)


def test_an_update_that_caught_a_linked_stack_being_written_runs_again():
    stack = FailingStack("error: failed to load checkpoint: EOF", None, "not reached")
    Updates(stack, None, RestartOptions(timeout=timedelta())).up()
    assert stack.outputs == ["not reached"]


@pytest.mark.parametrize(
    "outputs", [["error: refused"], ["error: failed to load checkpoint: EOF"] * 3], ids=["other", "lasting"]
)
def test_any_other_failure_and_a_lasting_one_end_the_update(outputs):
    stack = FailingStack(*outputs, None)
    with pytest.raises(PulumiFailed):
        Updates(stack, None, RestartOptions(timeout=timedelta())).up()
    assert stack.outputs == [None]
