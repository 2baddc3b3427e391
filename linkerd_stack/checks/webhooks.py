"""A failing webhook must not keep out the pods that would repair it."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from linkerd_stack.findings import Finding, error
from linkerd_stack.render.cert_manager import cert_manager_namespace
from linkerd_stack.render.cni import CNI_POD_LABELS, cni_namespace
from linkerd_stack.render.control_plane import (
    COMPONENT_LABEL,
    control_plane_namespace,
    control_plane_release,
    vital_namespaces,
)
from linkerd_stack.render.objects import NAMESPACE_NAME_LABEL
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import merge_values, value_at
from linkerd_stack.render.viz import viz_release
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.model import is_deferred
from linkerd_stack.settings.selector import LabelSelector

_INJECTOR_SKIPS_ITS_OWN = {
    "matchExpressions": [
        {"key": key, "operator": "DoesNotExist"} for key in (COMPONENT_LABEL, "linkerd.io/cni-resource")
    ]
}


def check(settings: MeshSettings) -> Iterator[Finding]:
    chart_defaults = {"proxyInjector": {"objectSelector": _INJECTOR_SKIPS_ITS_OWN}}
    yield from _check_webhook(control_plane_release(settings), "proxyInjector", "webhookFailurePolicy", chart_defaults)
    if settings.viz.enabled:
        yield from _check_webhook(viz_release(settings), "tapInjector", "tapInjector.failurePolicy", {})


def _check_webhook(release: Release, webhook: str, policy: str, chart_defaults: dict[str, Any]) -> Iterator[Finding]:
    if not value_at(release.user_values, webhook):
        return
    values, path = merge_values(chart_defaults, release.values), f"{release.path}.values.{webhook}"
    selectors = []
    for name in ("namespaceSelector", "objectSelector"):
        try:
            selectors.append(LabelSelector.model_validate(value_at(values, f"{webhook}.{name}") or {}))
        except ValidationError as invalid:
            if not any(is_deferred(problem["input"]) for problem in invalid.errors()):
                expected = (
                    "expected a label selector: `matchLabels`, or `matchExpressions` with key, operator and values."
                )
                yield error("invalid-value", f"{path}.{name}", expected)
            return
    namespaces, objects = selectors
    locked = [
        name
        for name, namespace_labels, pod_labels in _vital_pods(release.mesh)
        if namespaces.matches(namespace_labels) and objects.matches(pod_labels)
    ]
    if locked and value_at(values, policy) == "Fail":
        yield error(
            "webhook-lockout",
            f"{path}.namespaceSelector",
            f"while this webhook is down, no pod could start in {', '.join(locked)}, and it needs those to recover. "
            f"A list replaces the default one, so add {{key: {NAMESPACE_NAME_LABEL}, operator: NotIn, "
            f"values: [{', '.join(vital_namespaces(release.mesh))}]}} to its matchExpressions.",
        )


def _vital_pods(settings: MeshSettings) -> Iterator[tuple[str, dict[str, str], dict[str, str]]]:
    """Each vital namespace, the labels that it is sure to have, and those of the pods that matter there."""
    manager, cni, control_plane = settings.cert_manager, settings.cni, settings.control_plane
    everyone: list[tuple[str, Any, dict[str, str]]] = [
        ("kube-system", None, {}),
        (manager.namespace, manager.install and manager.create_namespace and cert_manager_namespace(settings), {}),
        (
            control_plane.namespace,
            control_plane.create_namespace and control_plane_namespace(settings),
            {COMPONENT_LABEL: "identity"},
        ),
    ]
    if cni.enabled:
        everyone.append((cni.namespace, cni.create_namespace and cni_namespace(settings), CNI_POD_LABELS))
    for name, created, pod_labels in everyone:
        yield name, {NAMESPACE_NAME_LABEL: name, **value_at(created, "metadata.labels", {})}, pod_labels
