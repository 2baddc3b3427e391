"""What a trait says of itself: where it applies, what it conflicts with and whether it restarts pods."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.selector import LabelSelector
from linkerd_stack.settings.types import LabelKey, Name, Text, matching
from linkerd_stack.settings.workload_types import TYPE_LABEL, WorkloadType

Annotations = dict[LabelKey, Text]
Group = Annotated[str, matching(r"\*|(\*\.)?[a-z0-9][-a-z0-9.]*|", "an API group, a wildcard such as *.k8s.io, or *")]
Kind = Annotated[str, matching(r"\*|[A-Z][A-Za-z0-9]*", "a kind such as Deployment, or *")]
Place = Literal["pod template", "Service", "ExternalWorkload"]


class AppliesTo(Model):
    """Everything in one entry must match."""

    group: Group = Field("*", description="An API group; * is any, *.example.com any below that, and '' the core one.")
    kinds: tuple[Kind, ...] = Field((), description="Default: any kind.")
    label_selector: LabelSelector = Field(default_factory=LabelSelector, description="Over the type's labels.")

    def unmet(self, name: str, type_: WorkloadType) -> list[str]:
        """What a type lacks for this entry. Nothing, if it matches."""
        ref, labels, lacking = type_.definition_ref, {**type_.labels, TYPE_LABEL: name}, []
        if not fnmatchcase(ref.group or "", self.group):
            lacking.append(f"the API group {self.group or 'core'}")
        if self.kinds and not {ref.kind, "*"} & set(self.kinds):
            lacking.append(f"the kind {' or '.join(self.kinds)}")
        for need in self.label_selector.requirements:
            if not need.matches(labels):
                described = f"{need.key}={' or '.join(need.values)}" if need.values else f"a label {need.key}"
                lacking.append(described if need.operator in ("In", "Exists") else f"the absence of {described}")
        return lacking


class TraitDefinition(Model):
    description: str = Field("", description="What it does, in a sentence.")
    applies_to: tuple[AppliesTo, ...] = Field((), description="Any entry may match. Default: every type.")
    conflicts_with: tuple[Name, ...] = Field((), description="Traits that a workload may not have beside this one.")
    restarts_pods: bool | None = Field(None, description="Default: whether it has podAnnotations.")
    pod_annotations: Annotations = Field({}, description="For the pod template.")
    service_annotations: Annotations = Field({}, description="For the Service.")
    machine_annotations: Annotations = Field({}, description="For each ExternalWorkload of a machine group.")

    @model_validator(mode="after")
    def _restarts_if_it_must(self) -> Self:
        if self.restarts_pods is False and self.pod_annotations:
            raise ValueError("expected restartsPods to be true, because a change to a pod template restarts its pods")
        return self

    @property
    def restarts(self) -> bool:
        return bool(self.restarts_pods or self.pod_annotations)

    def unmet(self, name: str, type_: WorkloadType) -> list[str]:
        """What a type lacks for the entry that it comes nearest to. Nothing, if the trait applies."""
        return min((entry.unmet(name, type_) for entry in self.applies_to), key=len, default=[])
