"""Runs a Pulumi program in this process, with no engine and no cluster: behind `plan`, our tests and yours."""

from linkerd_stack.testing.deployment import Deployment, Resource
from linkerd_stack.testing.run import run_program, run_stack

__all__ = ["Deployment", "Resource", "run_program", "run_stack"]
