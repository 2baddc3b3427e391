"""What a workload's manifests say about it, as an entry of the workloads file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from linkerd_stack.access.endpoints import DEFAULT_POLICIES
from linkerd_stack.discover.applications import Application, Applications
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits import names
from linkerd_stack.render.traits.ports import default_opaque_ports, is_listed
from linkerd_stack.render.traits.probes import application_containers
from linkerd_stack.render.values import map_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.routes import UrlPath
from linkerd_stack.settings.workload_types import EXPOSED
from linkerd_stack.settings.workloads import PortName

# A Server stops selecting pods whose label changes, and their port falls back to the default policy.
_CHANGING_LABEL = re.compile(
    r"version|chart|revision|hash|checksum|commit|\bsha\b|build|date|time|controller-uid", re.I
)
_GRPC_NAME = re.compile(r"grpc(?!-?web)(-.*)?|.*-grpc")
_APP_PROTOCOLS = {
    **dict.fromkeys(("http", "kubernetes.io/ws"), "HTTP/1"),
    **dict.fromkeys(("http2", "h2c", "kubernetes.io/h2c"), "HTTP/2"),
    **dict.fromkeys(("https", "tls", "kubernetes.io/wss"), "TLS"),
    **dict.fromkeys(("tcp", "linkerd.io/tcp", "linkerd.io/opaque"), "opaque"),
    "grpc": "gRPC",
}


def describe(app: Application, everyone: Applications, settings: MeshSettings) -> Object:
    """Without the keys whose defaults are right."""
    name, account = app.reference.name, app.endpoint.service_account
    services = [each["metadata"]["name"] for each in app.services]
    type_name = next((key for key, each in app.types.items() if each.has(EXPOSED) == bool(services)), None)
    type_name = type_name if type_name in ("server", "worker") else next(iter(app.types))
    services = services if app.types[type_name].has(EXPOSED) else []
    ports = _ports(app, settings)
    entry = {
        "name": name,
        "namespace": app.namespace.name,
        "type": type_name != "server" and type_name,
        "selector": _selector(app, everyone),
        "serviceAccount": account != name and account,
        "service": len(services) == 1 and services != [name] and services[0],
        "services": len(services) > 1 and services,
        "meshed": _asks_for_a_proxy(app, settings),
        "ports": ports,
        "probes": _probes(app, [each for each in ports if not _is_opaque(each, settings)]),
        "traits": {} if app.types[type_name].has_fixed_template else _traits(app),
    }
    return {key: value for key, value in entry.items() if value}


def port_reference(port: Object) -> str | int:
    return port.get("name") or int(port["port"])


def _asks_for_a_proxy(app: Application, settings: MeshSettings) -> bool:
    namespace = settings.namespaces.get(app.namespace.name)
    return bool(app.endpoint.proxy) and not (namespace and namespace.inject in ("enabled", "ingress"))


def _traits(app: Application) -> Object:
    """The template has these values already, so nothing restarts. With them, `check` and `plan` know the truth."""
    own, traits = map_at(app.template, ("metadata", "annotations")), dict[str, Any]()
    if own.get(names.INJECT) == "disabled":
        traits["inject"] = False
    if own.get(names.INBOUND_POLICY) in DEFAULT_POLICIES and app.endpoint.proxy:
        traits["inbound-policy"] = own[names.INBOUND_POLICY]
    return traits


def _selector(app: Application, everyone: Applications) -> dict[str, str]:
    """Its own selector, and what more it takes to leave out the pods of others."""
    labels = app.endpoint.labels
    lasting = {key: value for key, value in labels.items() if not _CHANGING_LABEL.search(key)}
    written = {} if app.reference.kind == "Job" else map_at(app.manifest, "spec.selector.matchLabels")
    selector = dict(written if written and written.items() <= labels.items() else lasting)
    others = [each for each in everyone.having(app.namespace.name, selector) if each is not app] if selector else []
    for key, value in sorted(lasting.items()):
        if len(alike := [each for each in others if each.endpoint.labels.get(key) == value]) < len(others):
            selector[key], others = value, alike
    return dict(sorted(selector.items()))


def _probe_actions(app: Application) -> Iterator[tuple[str, int, Object]]:
    """The kind of each probe that goes through the network, its port, and its fields."""
    kinds = product(("startupProbe", "readinessProbe", "livenessProbe"), ("httpGet", "grpc", "tcpSocket"))
    for container, (when, kind) in product(application_containers(app.template["spec"]), kinds):
        if (action := container.get(when, {}).get(kind)) and not action.get("host"):
            numbers = {each.get("name"): each["containerPort"] for each in container.get("ports", ())}
            if isinstance(port := numbers.get(action["port"], action["port"]), int):
                yield "https" if action.get("scheme") == "HTTPS" else kind, port, action


def _ports(app: Application, settings: MeshSettings) -> list[Object]:
    """A container may listen on a port that only a Service or a probe names."""
    endpoint, probed = app.endpoint, {(kind, port) for kind, port, _ in _probe_actions(app)}
    numbers = {*endpoint.ports, *endpoint.service_ports, *(port for _, port in probed)}
    ports, taken = list[Object](), {name for name in endpoint.ports.values() if name}
    for number in sorted(numbers - set(vars(settings.proxy.ports).values())):
        exposed = list(_exposed(app, number))
        offered = [each["name"] for _, each in exposed if each.get("name")]
        choices = (endpoint.ports.get(number), *(each for each in offered if each not in taken))
        name = next((each for each in choices if _is_a(PortName, each)), None)
        name = None if any(each.get("name") == name for each in ports) else name
        dialled = [each["port"] for service, each in exposed if service["spec"].get("clusterIP") != "None"]
        port = {
            "name": name,
            "port": number,
            "servicePort": dialled[0] if dialled and dialled[0] != number else None,
            "protocol": _protocol(app, number, exposed, {kind for kind, port in probed if port == number}),
        }
        ports.append({key: value for key, value in port.items() if value})
    return ports


def _exposed(app: Application, number: int) -> Iterator[tuple[Object, Object]]:
    """Each Service that leads to this port, with its own port for it."""
    for service in app.services:
        for port in service["spec"].get("ports", ()):
            target = port.get("targetPort") or port["port"]
            if target in (number, app.endpoint.ports.get(number)) and port.get("protocol", "TCP") == "TCP":
                yield service, port


def _protocol(app: Application, number: int, exposed: list[tuple[Object, Object]], probes: set[str]) -> str | None:
    """None where the hints disagree. A wrong protocol breaks callers, and with none the proxy detects it."""
    opaque = [(number, app.annotations), *((p["port"], map_at(s, "metadata.annotations")) for s, p in exposed)]
    name = app.endpoint.ports.get(number)
    for port, annotations in opaque:
        listed = annotations.get(names.OPAQUE_PORTS, "")
        if is_listed(port, listed) or name in listed.replace(" ", "").split(","):
            return "opaque"
    hints = {_APP_PROTOCOLS.get(port["appProtocol"].lower()) for _, port in exposed if port.get("appProtocol")}
    is_named_grpc = any(_GRPC_NAME.fullmatch(each or "") for each in (name, *(port.get("name") for _, port in exposed)))
    if "grpc" in probes or is_named_grpc:
        hints = hints - {"HTTP/2"} | {"gRPC"}
    hints |= {"TLS"} if "https" in probes else set()
    if "httpGet" in probes and hints != {"HTTP/1"}:
        return None
    return hints.pop() if len(hints) == 1 else None


def _is_opaque(port: Object, settings: MeshSettings) -> bool:
    """The proxy reads no requests there, so it cannot tell a probe from any other caller."""
    is_by_default = "protocol" not in port and is_listed(port["port"], default_opaque_ports(settings))
    return is_by_default or port.get("protocol") in ("opaque", "TLS")


def _probes(app: Application, ports: list[Object]) -> list[Object]:
    references, found = {each["port"]: port_reference(each) for each in ports}, []
    for kind, port, action in _probe_actions(app):
        path = "/" + action.get("path", "").partition("?")[0].removeprefix("/")
        if port in references and (kind == "grpc" or (kind == "httpGet" and _is_a(UrlPath, path))):
            probe = {"port": references[port], **({"grpc": True} if kind == "grpc" else {"path": path})}
            found += [probe] * (probe not in found)
    return found


def _is_a(type_: Any, value: object) -> bool:
    with suppress(ValidationError):
        return bool(_adapter(type_).validate_python(value))
    return False


@cache
def _adapter(type_: Any) -> TypeAdapter[Any]:
    return TypeAdapter(type_)
