"""Findings in a Pulumi run."""

from collections.abc import Iterable

import pulumi

from linkerd_stack.findings import Finding, Refused, errors_in


class Refusal(Refused, pulumi.RunError):
    """Pulumi prints a RunError without a traceback."""

    def __str__(self) -> str:
        return f"linkerd-stack refuses to go on:\n{super().__str__()}"


def report(findings: Iterable[Finding]) -> None:
    """Raises Refusal with all the findings if one is an error, and logs them otherwise."""
    findings = list(findings)
    if errors_in(findings):
        raise Refusal(findings)
    for finding in findings:
        pulumi.log.warn(str(finding).removeprefix("warning: "))
