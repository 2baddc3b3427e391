"""A webhook that is down must not block the pods that would repair it."""

from collections.abc import Iterator

from pydantic import ValidationError

from linkerd_stack.findings import Finding, error
from linkerd_stack.render.objects import NAMESPACE_NAME_LABEL
from linkerd_stack.render.parts import enabled_parts
from linkerd_stack.render.parts.cert_manager import CertManagerPart
from linkerd_stack.render.parts.cni import CNI_POD_LABELS, CniPart
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL, ControlPlanePart, vital_namespaces
from linkerd_stack.render.platforms import PRIMARY_CNIS
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import merge_values, value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.model import is_deferred
from linkerd_stack.settings.selector import LabelSelector


def check(settings: MeshSettings) -> Iterator[Finding]:
    for part in enabled_parts(settings):
        if part.injector:
            yield from _check_webhook(part.release, *part.injector)


def _check_webhook(release: Release, webhook: str, policy: str, skipped: tuple[str, ...]) -> Iterator[Finding]:
    if not value_at(release.own.values, webhook):
        return
    default = {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in skipped]}
    values = merge_values({webhook: {"objectSelector": default}}, release.values)
    path = f"{release.path}.values.{webhook}"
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
            f"Your list replaces the default, so add {{key: {NAMESPACE_NAME_LABEL}, operator: NotIn, "
            f"values: [{', '.join(vital_namespaces(release.mesh))}]}} to its matchExpressions.",
        )


def _vital_pods(settings: MeshSettings) -> Iterator[tuple[str, dict[str, str], dict[str, str]]]:
    """Each vital namespace, the labels that it is sure to have, and those of the pods that matter there."""
    primary = PRIMARY_CNIS[settings.cni.primary].namespaces if settings.cni.primary else ()
    for name in ("kube-system", *primary, *settings.control_plane.exempt_namespaces):
        yield name, {NAMESPACE_NAME_LABEL: name}, {}
    vital = [(CertManagerPart(settings), {}), (ControlPlanePart(settings), {COMPONENT_LABEL: "identity"})]
    for part, pod_labels in [*vital, (CniPart(settings), CNI_POD_LABELS)] if settings.cni.enabled else vital:
        labels = part.namespace_object()["metadata"]["labels"] if part.creates_namespace else {}
        yield part.namespace, {NAMESPACE_NAME_LABEL: part.namespace, **labels}, pod_labels
