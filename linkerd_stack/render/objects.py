"""The Kubernetes objects that several parts of the mesh need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Object = dict[str, Any]

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
WEBHOOKS_OFF = {"config.linkerd.io/admission-webhooks": "disabled"}
INJECTION_OFF = {"linkerd.io/inject": "disabled"}


@dataclass(frozen=True, order=True)
class Reference:
    """Names one object. A kind can be served under several versions, so the version does not tell objects apart."""

    api_version: str = field(compare=False)
    kind: str
    namespace: str
    """Empty for an object that has none."""
    name: str
    group: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", self.api_version.rpartition("/")[0])

    @classmethod
    def to(cls, manifest: Mapping[str, Any]) -> Self:
        metadata = manifest["metadata"]
        return cls(manifest["apiVersion"], manifest["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.place}"


def kubernetes_object(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **fields: Any,
) -> Object:
    # An empty map in the metadata would show as a change on every run.
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **fields}


def namespace_object(name: str, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Object:
    # The Terraform design labels its namespaces so, and its users' NetworkPolicies select on that.
    return kubernetes_object("v1", "Namespace", name, labels={"name": name, **labels}, annotations=annotations)


def pod_security(level: Literal["privileged", "restricted"]) -> dict[str, str]:
    return {"pod-security.kubernetes.io/enforce": level}


def tcp_ports(*numbers: int) -> list[Object]:
    """For a rule of a NetworkPolicy."""
    return [{"protocol": "TCP", "port": number} for number in numbers]


def ingress_policy(name: str, namespace: str, pods: Object, *rules: Object) -> Object:
    """A NetworkPolicy. With no rules it admits nothing."""
    spec = {"podSelector": pods, "policyTypes": ["Ingress"], **({"ingress": list(rules)} if rules else {})}
    return kubernetes_object("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)
