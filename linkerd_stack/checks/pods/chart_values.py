"""Chart values that Helm passes on unread, to a program that does not start if it cannot parse them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from pydantic.alias_generators import to_snake

from linkerd_stack.checks.pods import environment, grammars
from linkerd_stack.checks.pods.grammars import Grammar, one_of, proxy_duration
from linkerd_stack.findings import Finding, error, shown
from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.values import leaves, map_at, value_at
from linkerd_stack.settings.trust import ENCRYPTED
from linkerd_stack.versions import CONTROL_PLANE_CHART


def _log_level(text: str) -> None:
    one_of("panic", "fatal", "error", "warn", "warning", "info", "debug", "trace")(text.lower())


def _absolute_path(text: str) -> None:
    if not text.startswith("/"):
        raise ValueError("expected a path on the node that starts with /")


_GRAMMARS: dict[str, Grammar] = {
    "proxy.*Timeout": proxy_duration,
    "proxy.shutdownGracePeriod": proxy_duration,
    "proxy.control.streams.*": proxy_duration,
    "proxy.opaquePorts": grammars.port_set,
    "proxy.logHTTPHeaders": one_of("insecure", "off"),
    "proxy.tracing.collector.endpoint": grammars.address,
    "proxyInit.skipSubnets": grammars.networks,
    "proxyInit.kubeAPIServerPorts": grammars.port_set,
    "networkValidator.timeout": proxy_duration,
    "networkValidator.*Addr": grammars.socket_address,
    "networkValidator.logFormat": one_of("plain", "json"),
    "repairController.logFormat": one_of("plain", "json"),
    "policyController.probeNetworks": grammars.networks,
    "destCNI*Dir": _absolute_path,
    "controllerLogFormat": one_of("plain", "json"),
    "controllerLogLevel": _log_level,
    "*.memory.limit": grammars.memory_limit,
}
_NUMBERS_OF_THE_INJECTOR = """controllerReplicas controller?ID revisionHistoryLimit proxy.waitBeforeExitSeconds
    proxy.*Probe.* proxy.cores proxy.runtime.workers.m*mum proxyInit.closeWaitTimeoutSecs proxyInit.runAs[UG]*
    identity.kubeAPI.clientBurst"""
_FRACTIONS_OF_THE_INJECTOR = ("proxy.runtime.workers.maximumCPURatio", "identity.kubeAPI.clientQPS")
_STREAM_VALUES = dict(zip(environment.STREAM_LIMITS, ("initialTimeout", "idleTimeout", "lifetime"), strict=True))
_WORKERS = "proxy.runtime.workers"
_VARIABLE_LISTS = ("proxy.additionalEnv", "proxy.experimentalEnv")


def grammar_of(key: str, kind: str) -> Grammar | None:
    found = (grammar for pattern, grammar in _GRAMMARS.items() if kind != "bool" and fnmatchcase(key, pattern))
    return next(found, None)


def parse_for_the_injector(key: str, value: Any) -> None:
    """It loads the control plane's values for each pod, and refuses the pod if a number has another type."""
    if key in _FRACTIONS_OF_THE_INJECTOR:
        if type(value) not in (int, float):
            raise ValueError("expected a number, without quotes")
    elif any(fnmatchcase(key, pattern) for pattern in _NUMBERS_OF_THE_INJECTOR.split()):
        lowest = -1 if key == "controllerGID" else 0
        if type(value) not in (int, float) or value % 1 or value < lowest:
            raise ValueError("expected a number without quotes or a unit, whole and not below 0")


def as_helm_prints(value: Any) -> str:
    """To Helm every number is a float, and Go prints those with an exponent from a million on."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return str(value)
    return re.sub(r"\.?0*e", "e", f"{value:.15e}") if abs(value) >= 1e6 else str(value).removesuffix(".0")


def check(part: Part) -> Iterator[Finding]:
    """The values that hold a list or a map of options."""
    values, path = part.release.own.values, f"{part.setting}.values"
    if part.chart == CONTROL_PLANE_CHART:
        yield from _variable_lists(values, path)
        yield from _server_options(values, path)
        yield from _stream_limits(values, path)
        yield from _workers(values, path)
    if part.is_extension:
        yield from _pod_annotations(values, path)


def _is_known(value: Any) -> bool:
    return value is not None and value != ENCRYPTED


def _variable_lists(values: Mapping[str, Any], path: str) -> Iterator[Finding]:
    for key in _VARIABLE_LISTS:
        if _is_known(entries := value_at(values, key)) and entries:
            try:
                environment.parse_variables(entries)
            except ValueError as problem:
                yield error("invalid-value", f"{path}.{key}", f"{problem}.")


def _server_options(values: Mapping[str, Any], path: str) -> Iterator[Finding]:
    """The chart makes a variable of each: inbound.server.http2.keepAliveTimeout is INBOUND_SERVER_HTTP2_KEEP_..."""
    options = {key: value for key, value in map_at(values, "proxy").items() if key in ("inbound", "outbound")}
    for location, value in leaves(options):
        if not _is_known(value) or value == {}:
            continue
        at = f"{path}.proxy.{'.'.join(location)}"
        if len(location) != 4:
            yield error("invalid-value", at, "expected options three levels deep, as in server.http2.keepAliveTimeout.")
            continue
        name = environment.PREFIX + "_".join([*location[:-1], to_snake(location[-1])]).upper()
        text = as_helm_prints(value)
        try:
            environment.GRAMMARS.get(name, str)(text)
        except ValueError as problem:
            is_rewritten = not isinstance(value, str) and "e+" in text
            expected = f"expected it in quotes, or Helm writes it as {text}" if is_rewritten else problem
            yield error("invalid-value", at, f"got {shown(value)}; {expected}.")


def _stream_limits(values: Mapping[str, Any], path: str) -> Iterator[Finding]:
    given = map_at(values, "proxy.control.streams")
    limits = {name: given.get(key, environment.STREAM_LIMITS[name]) or "" for name, key in _STREAM_VALUES.items()}
    limits = {name: text for name, text in limits.items() if isinstance(text, str)}
    # A value that cannot be parsed has a finding of its own.
    with suppress(ValueError):
        if pair := environment.streams_out_of_order(limits):
            longer, shorter = (f"{_STREAM_VALUES[name]} ({limits[name]})" for name in pair)
            message = f"{longer} is longer than {shorter}, and then no proxy starts. Change one of them."
            yield error("invalid-value", f"{path}.proxy.control.streams", message)


def _workers(values: Mapping[str, Any], path: str) -> Iterator[Finding]:
    for name, value in map_at(values, _WORKERS).items():
        try:
            if _is_known(value):
                parse_for_the_injector(f"{_WORKERS}.{name}", value)
        except ValueError as problem:
            yield error("invalid-value", f"{path}.{_WORKERS}.{name}", f"got {shown(value)}; {problem}.")


def _pod_annotations(values: Mapping[str, Any], path: str) -> Iterator[Finding]:
    from linkerd_stack.checks.pods.annotations import parse_annotation
    from linkerd_stack.render.traits import names

    for (*above, key), value in leaves(values):
        if above[-1:] == ["podAnnotations"] and key in names.READ_AT[names.POD] and _is_known(value):
            try:
                parse_annotation(key, str(value))
            except ValueError as problem:
                yield error("invalid-value", ".".join([path, *above]), f"got {shown(value)} for {key}; {problem}.")
