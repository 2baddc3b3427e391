"""The parts of a manifest that are read, and their types. Nothing has checked a file as an API server would."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter
from pydantic_core import CoreSchema, SchemaValidator, core_schema

from linkerd_stack.render.objects import Object
from linkerd_stack.settings.types import Port, Text, matching


def _linkerds(annotations: Any) -> Any:
    if not isinstance(annotations, dict):
        return annotations
    return {key: value for key, value in annotations.items() if "linkerd.io/" in key}


def _number_or_name(port: Any) -> Any:
    return int(port) if isinstance(port, str) and port.isdecimal() and len(port) < 6 else port


# A map gives its keys, of which those with "!" are required. A list gives the shape of its items.
_LABELS = dict[str, Text]
_NAME = Annotated[Text, matching(r"[-a-z0-9.]{0,253}", "a name of lower-case letters, digits, hyphens and dots")]
_PORT = Annotated[Port | str, BeforeValidator(_number_or_name)]
_TARGET_PORT = Annotated[Port | Literal[0] | str, BeforeValidator(_number_or_name)]
"""Go programs write 0 for one that is not set."""
_SELECTOR = {"matchLabels": _LABELS, "matchExpressions": [{"key!": Text, "operator!": str, "values": [Text]}]}
_METADATA = {"labels": _LABELS, "annotations": Annotated[_LABELS, BeforeValidator(_linkerds)]}
_REFERENCE = {"group": str, "kind!": str, "name!": Text, "namespace": Text}
_NETWORKS = [{"cidr!": str, "except": [str]}]
_USER = {"runAsUser": int, "runAsGroup": int}
_PROBE = {
    "httpGet": {"port!": _PORT, "path": str, "scheme": str, "host": str},
    "tcpSocket": {"port!": _PORT, "host": str},
    "grpc": {"port!": Port},
}
_CONTAINER = {
    "name!": Text,
    "restartPolicy": str,
    "securityContext": _USER,
    "ports": [{"containerPort!": Port, "name": Text, "protocol": str}],
    **dict.fromkeys(("startupProbe", "livenessProbe", "readinessProbe"), _PROBE),
}
_POD = {
    "containers!": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "serviceAccountName": _NAME,
    "serviceAccount": _NAME,
    "hostNetwork": bool,
    "securityContext": _USER,
}
_ROUTE = {
    "parentRefs": [{"group": str, "kind": str, "name!": Text, "namespace": Text}],
    "hostnames": [str],
    "rules": [
        {
            "filters": [dict[str, Any]],
            "matches": [
                {
                    "path": {"type": str, "value": str},
                    "method": str | dict[str, str],
                    "headers": [{"type": str, "name!": Text, "value!": Text}],
                    "queryParams": [dict[str, Any]],
                }
            ],
        }
    ],
}
_POLICY = "policy.linkerd.io"
SPECS: dict[tuple[str, str], Any] = {
    ("", "Namespace"): {},
    ("", "Pod"): _POD,
    ("", "Service"): {
        "type": str,
        "clusterIP": str,
        "selector": _LABELS,
        "ports": [{"port!": Port, "targetPort": _TARGET_PORT, "name": Text, "protocol": str, "appProtocol": str}],
    },
    (_POLICY, "Server"): {
        "port!": _PORT,
        "podSelector": _SELECTOR,
        "externalWorkloadSelector": _SELECTOR,
        "proxyProtocol": str,
        "accessPolicy": str,
    },
    (_POLICY, "ServerAuthorization"): {
        "server!": {"name": Text, "selector": _SELECTOR},
        "client!": {
            "networks": _NETWORKS,
            "unauthenticated": bool,
            "meshTLS": {
                "unauthenticatedTLS": bool,
                "identities": [str],
                "serviceAccounts": [{"name!": Text, "namespace": Text}],
            },
        },
    },
    (_POLICY, "AuthorizationPolicy"): {"targetRef!": _REFERENCE, "requiredAuthenticationRefs!": [_REFERENCE]},
    (_POLICY, "MeshTLSAuthentication"): {"identities": [str], "identityRefs": [_REFERENCE]},
    (_POLICY, "NetworkAuthentication"): {"networks!": _NETWORKS},
    (_POLICY, "HTTPLocalRateLimitPolicy"): {"targetRef!": _REFERENCE},
    (_POLICY, "HTTPRoute"): _ROUTE,
    ("gateway.networking.k8s.io", "HTTPRoute"): _ROUTE,
    ("gateway.networking.k8s.io", "GRPCRoute"): _ROUTE,
}
"""By group and kind, for all but workloads."""


def checked(manifest: Object, group: str, template_path: tuple[str, ...] | None) -> Object:
    """Only the parts that are read. `template_path` is for a workload. Raises pydantic's ValidationError."""
    found: Object = _validator(group, manifest["kind"], template_path).validate_python(_without_nulls(manifest))
    for parent in found.get("spec", {}).get("parentRefs", ()):
        parent.setdefault("group", group)  # As the CRDs do.
    return found


@cache
def _validator(group: str, kind: str, template_path: tuple[str, ...] | None) -> SchemaValidator:
    owner = {"kind!": str, "name!": Text, "controller": bool}
    metadata = _METADATA | {"name!": _NAME, "namespace": _NAME, "creationTimestamp": str, "ownerReferences": [owner]}
    if template_path:
        body: Object = {"metadata": _METADATA, "spec!": _POD}
        for key in reversed(template_path):
            body = {f"{key}!": body}
        body["spec!"] |= {"selector": _SELECTOR}
    else:
        body = {"spec!": spec} if (spec := SPECS[group, kind]) else {}
    return SchemaValidator(_schema({"apiVersion!": str, "kind!": str, "metadata!": metadata, **body}))


def _schema(shape: Any) -> CoreSchema:
    if isinstance(shape, list):
        return core_schema.list_schema(_schema(shape[0]))
    if isinstance(shape, dict):
        fields = {
            key.rstrip("!"): core_schema.typed_dict_field(_schema(inner), required=key.endswith("!"))
            for key, inner in shape.items()
        }
        return core_schema.typed_dict_schema(fields)
    return _schema_of_type(shape)


@cache
def _schema_of_type(type_: Any) -> CoreSchema:
    return TypeAdapter(type_).core_schema


def _without_nulls(value: Any) -> Any:
    """Templates leave many, and Kubernetes takes each as not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
