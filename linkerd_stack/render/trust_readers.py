"""What a linked cluster may read beyond the chart's role, so that its guards see what is trusted and admitted here."""

from collections.abc import Sequence

from linkerd_stack.render.objects import Object, kubernetes_object

_RBAC = "rbac.authorization.k8s.io"
_NAME = "linkerd-link-trust-reader"

_IN_THE_CONTROL_PLANE = [
    {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["linkerd-identity"], "verbs": ["get"]},
    {"apiGroups": ["cert-manager.io"], "resources": ["certificaterequests"], "verbs": ["list"]},
]
_POLICIES = ["authorizationpolicies", "meshtlsauthentications", "networkauthentications", "serverauthorizations"]
_EVERYWHERE = [
    {"apiGroups": ["workload.linkerd.io"], "resources": ["externalworkloads"], "verbs": ["list"]},
    # Whom the members of a federated Service admit.
    {"apiGroups": ["policy.linkerd.io"], "resources": [*_POLICIES, "httproutes"], "verbs": ["list"]},
    {"apiGroups": ["gateway.networking.k8s.io"], "resources": ["httproutes", "grpcroutes"], "verbs": ["list"]},
]


def trust_readers(accounts: Sequence[str], namespace: str, control_plane_namespace: str) -> dict[str, Object]:
    """For service accounts in `namespace`."""
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": namespace} for name in accounts]
    objects = {}
    for key, kind, place, rules in (
        ("issuer-reader", "Role", control_plane_namespace, _IN_THE_CONTROL_PLANE),
        ("cluster-reader", "ClusterRole", None, _EVERYWHERE),
    ):
        role = {"apiGroup": _RBAC, "kind": kind, "name": _NAME}
        objects[key] = kubernetes_object(f"{_RBAC}/v1", kind, _NAME, place, rules=rules)
        objects[f"{key}-binding"] = kubernetes_object(
            f"{_RBAC}/v1", f"{kind}Binding", _NAME, place, roleRef=role, subjects=subjects
        )
    return objects if accounts else {}
