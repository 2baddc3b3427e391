"""What the chosen Linkerd version can do. An older one would ignore most of these settings silently."""

from collections.abc import Iterator
from typing import NamedTuple

from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.render.parts import enabled_parts
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import all_workloads
from linkerd_stack.settings.traits import Traits
from linkerd_stack.versions import DEFAULT_VERSION, LinkerdVersion

_TRAITS_SINCE = {"retries": "2.16", "timeouts": "2.16", "rate-limit": "2.17"}
_ANNOTATIONS_SINCE = {
    "config.alpha.linkerd.io/proxy-enable-native-sidecar": "2.15",
    "config.linkerd.io/proxy-admin-shutdown": "2.16",
    "config.linkerd.io/proxy-gid": "2.16",
    "config.linkerd.io/proxy-log-http-headers": "2.16",
    "retry.linkerd.io/": "2.16",
    "timeout.linkerd.io/": "2.16",
    "config.linkerd.io/proxy-cpu-ratio-limit": "2.18",
    "config.linkerd.io/proxy-metrics-hostname-labels": "2.18",
    "config.beta.linkerd.io/proxy-enable-native-sidecar": "2.19",
    "config.linkerd.io/proxy-additional-env": "2.20",
    "config.linkerd.io/proxy-enable-native-sidecar": "2.20",
    "balancer.alpha.linkerd.io/": "2.20",
}
"""By the annotation's prefix."""


class _Use(NamedTuple):
    path: str
    feature: str
    since: str


def check(settings: MeshSettings) -> Iterator[Finding]:
    version = settings.version
    if not version.tested:
        message = f"{version.tag} is untested. It is treated as Linkerd {version.name}, and its images may differ."
        yield warning("untested-version", "version", message)
    if version.at_least(DEFAULT_VERSION.name):
        return
    for path, feature, since in _uses(settings):
        if version.at_least(since):
            continue
        message = f"{feature} needs Linkerd {since} or later, and this mesh is {version}."
        # An edge release may have it before the next version does.
        if version.tag.startswith("edge-") and not version.tested and since == f"2.{version.minor + 1}":
            yield warning("version-lacks-feature", path, f"{message} Check that this release has it already.")
        else:
            yield error("version-lacks-feature", path, f"{message} Remove it, or upgrade first, one version at a time.")


def reads_annotation(version: LinkerdVersion, key: str) -> bool:
    return all(version.at_least(_ANNOTATIONS_SINCE[start]) for start in filter(key.startswith, _ANNOTATIONS_SINCE))


def _uses(settings: MeshSettings) -> Iterator[_Use]:
    """Each setting in use that not every version has."""
    for part in enabled_parts(settings):
        yield _Use(f"{part.setting}.{part.switch}", part.title, part.since)
    if settings.ipv6:
        yield _Use("ipv6", "IPv6", "2.16")
    if settings.proxy.gid:
        yield _Use("proxy.gid", "a group ID for the proxy", "2.16")
    if settings.proxy.iptables_mode == "nft" and settings.cni.enabled:
        yield _Use("proxy.iptablesMode", "nft with the CNI", "2.16")
    if settings.proxy.iptables_mode == "plain":
        yield _Use("proxy.iptablesMode", "the mode plain", "2.18")
    if settings.external_workloads:
        yield _Use("externalWorkloads", "an ExternalWorkload", "2.15")
    if settings.crds.define_external_workload:
        yield _Use("crds.defineExternalWorkload", "an ExternalWorkload", "2.15")
    yield from _audit("defaultInboundPolicy", settings.default_inbound_policy)
    for name, namespace in settings.namespaces.items():
        yield from _audit(f"namespaces.{name}.defaultInboundPolicy", namespace.default_inbound_policy)
        if namespace.egress:
            yield _Use(f"namespaces.{name}.egress", "an egress policy", "2.17")
    for path, workload in all_workloads(settings).items():
        yield from _trait_uses(f"{path}.traits", workload.traits)
    for index, group in enumerate(settings.external_workloads):
        yield from _trait_uses(f"externalWorkloads[{index}].traits", group.traits)
    for name, own in settings.traits.items():
        for key, value in (own.pod_annotations | own.service_annotations | own.machine_annotations).items():
            for start in filter(key.startswith, _ANNOTATIONS_SINCE):
                yield _Use(f"traits.{name}", f"the annotation {key}", _ANNOTATIONS_SINCE[start])
            if key == "config.linkerd.io/default-inbound-policy":
                yield from _audit(f"traits.{name}", value)


def _trait_uses(path: str, traits: Traits) -> Iterator[_Use]:
    for name in filter(_TRAITS_SINCE.get, traits.used):
        yield _Use(f"{path}.{name}", f"the trait `{name}`", _TRAITS_SINCE[name])
    yield from _audit(f"{path}.inbound-policy", traits.inbound_policy)
    for index, rule in enumerate(traits.allow or ()):
        yield from _audit(f"{path}.allow[{index}].audit", "audit" if rule.audit else None)
        if any(str(getattr(caller, "identity", "")).startswith("spiffe://") for caller in rule.from_):
            yield _Use(f"{path}.allow[{index}].from", "a SPIFFE identity", "2.15")


def _audit(path: str, policy: str | None) -> Iterator[_Use]:
    if policy == "audit":
        yield _Use(path, "audit mode", "2.16")
