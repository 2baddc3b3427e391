"""The images of each chart: where they come from, and the values that send them to a mirror."""

from dataclasses import dataclass

from linkerd_stack import versions
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import leaves, nested, value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.releases import Values

LINKERD_REGISTRY = "cr.l5d.io/linkerd"


@dataclass(frozen=True)
class ChartImage:
    repository: str
    tag: str
    repository_value: str
    tag_value: str
    switch: str | None = None
    """A value that, if false, leaves the image unused."""

    def under(self, values: Values) -> str:
        repository, tag = value_at(values, self.repository_value), value_at(values, self.tag_value)
        return f"{repository or self.repository}:{tag or self.tag}"


def mirrored(image: str, settings: MeshSettings) -> str:
    """The image with `imageRegistry` in place of its host."""
    registry = (settings.image_registry or "").rstrip("/")
    if not registry or image.startswith(f"{registry}/"):
        return image
    first, slash, rest = image.partition("/")
    if not slash:
        return f"{registry}/library/{image}"
    has_host = "." in first or ":" in first or first == "localhost"
    return f"{registry}/{rest if has_host else image}"


def registry_values(chart: str, settings: MeshSettings) -> Values:
    """What points a chart at the user's registry."""
    secrets = "global.imagePullSecrets" if chart == versions.CERT_MANAGER_CHART else "imagePullSecrets"
    images = _chart_images(chart, settings) if settings.image_registry else []
    return nested(
        {
            secrets: [{"name": name} for name in sorted(set(settings.image_pull_secrets))] or None,
            **{image.repository_value: mirrored(image.repository, settings) for image in images},
        }
    )


def images_of(release: Release) -> list[str]:
    """Every image that the release runs or injects."""
    values = release.values
    found = {
        image.under(values)
        for image in _chart_images(release.upstream_chart, release.mesh)
        if not image.switch or value_at(values, image.switch, True)
    }
    if release.upstream_chart == versions.VIZ_CHART:
        found |= _viz_images(values, release.mesh)
    containers = [item for _, value in leaves(values) if isinstance(value, list) for item in value]
    return sorted(found | {item["image"] for item in containers if isinstance(value_at(item, "image"), str)})


def _chart_images(chart: str, settings: MeshSettings) -> list[ChartImage]:
    version = settings.version

    def linkerd(name: str, tag: str, value: str) -> ChartImage:
        return ChartImage(f"{LINKERD_REGISTRY}/{name}", tag, f"{value}.name", f"{value}.version")

    def cert_manager(name: str, value: str, switch: str | None = None) -> ChartImage:
        tag = "v" + settings.cert_manager.version.removeprefix("v")
        return ChartImage(f"quay.io/jetstack/cert-manager-{name}", tag, f"{value}.repository", f"{value}.tag", switch)

    if chart == versions.CNI_CHART:
        return [linkerd("cni-plugin", version.cni_image, "image")]
    if chart == versions.CERT_MANAGER_CHART:
        return [
            cert_manager("controller", "image"),
            cert_manager("webhook", "webhook.image"),
            cert_manager("acmesolver", "acmesolver.image"),
            cert_manager("cainjector", "cainjector.image", "cainjector.enabled"),
            cert_manager("startupapicheck", "startupapicheck.image", "startupapicheck.enabled"),
        ]
    if chart != versions.CONTROL_PLANE_CHART:
        return []
    images = [
        ChartImage(f"{LINKERD_REGISTRY}/controller", version.tag, "controllerImage", "controllerImageVersion"),
        linkerd("proxy", version.tag, "proxy.image"),
        linkerd("debug", version.tag, "debugContainer.image"),
    ]
    if version.proxy_init_image:
        images.append(linkerd("proxy-init", version.proxy_init_image, "proxyInit.image"))
    if version.policy_controller_image:
        images.append(linkerd("policy-controller", version.tag, "policyController.image"))
    return images


def _viz_images(values: Values, settings: MeshSettings) -> set[str]:
    """This chart gives each image's registry apart from its name."""
    version, shared = settings.version, values.get("defaultRegistry") or LINKERD_REGISTRY
    images = [
        ("metricsAPI", shared, "metrics-api", version.tag),
        ("tap", shared, "tap", version.tag),
        ("tapInjector", shared, "tap", version.tag),
        ("dashboard", shared, "web", version.tag),
    ]
    # The chart of 2.14 has no switch for this Job.
    if values.get("createNamespaceMetadataJob") or version.name == "2.14":
        images.append(("namespaceMetadata", shared, "extension-init", version.extension_init_image))
    if value_at(values, "prometheus.enabled"):
        images.append(("prometheus", "prom", "prometheus", version.prometheus_image))

    def image(part: str, registry: str, name: str, tag: str) -> str:
        own = value_at(values, f"{part}.image") or {}
        return f"{own.get('registry') or registry}/{own.get('name') or name}:{own.get('tag') or tag}"

    return {image(*parts) for parts in images}
