"""A verdict, and the reasons for it."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from linkerd_stack.findings import Finding
from linkerd_stack.redaction import redacted_text


class Verdict(IntEnum):
    NO_CHANGE = 0
    SAFE = 1
    DISRUPTIVE = 2
    """Pods restart, someone loses access, or the effect is not known."""
    DANGEROUS = 3
    """It can take the mesh down, delete what cannot be restored, or open a port to all."""

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


SAFE, DISRUPTIVE, DANGEROUS = Verdict.SAFE, Verdict.DISRUPTIVE, Verdict.DANGEROUS

Topic = Literal[
    "refused",
    "deleted or replaced",
    "not classified",
    "restarts now",
    "at the next restart",
    "trust",
    "version",
    "access",
    "machines",
    "links",
    "objects",
    "helm values",
    "settings",
]
"""In the order that a report gives them."""


@dataclass(frozen=True)
class Reason:
    verdict: Verdict
    topic: Topic
    message: str
    subject: str | None = None
    """What restarts, as namespace/name, or what is deleted, as its kind and name."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", redacted_text(self.message))


def unclassified(what: str) -> Reason:
    return Reason(DISRUPTIVE, "not classified", f"{what}; read `pulumi preview` for its effect")


@dataclass
class Comparison:
    stack: str
    file: str
    reasons: list[Reason] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """What `check` or a guard would refuse."""
    chart_folders: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return max((reason.verdict for reason in self.reasons), default=Verdict.NO_CHANGE)

    def subjects(self, topic: Topic) -> list[str]:
        return sorted({reason.subject for reason in self.reasons if reason.topic == topic and reason.subject})
