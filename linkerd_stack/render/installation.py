"""Every plain object that the mesh's own components make, for code that looks at them all."""

from collections.abc import Iterator

from linkerd_stack.render import cni, control_plane
from linkerd_stack.render.alerts import prometheus_rule
from linkerd_stack.render.authority import certificate, root_issuer, root_secret
from linkerd_stack.render.cert_manager import cert_manager_namespace
from linkerd_stack.render.crds import crds_marker, crds_release
from linkerd_stack.render.external_workload_crd import admission_policy, custom_resource_definition
from linkerd_stack.render.objects import Object
from linkerd_stack.render.viz import viz_namespace
from linkerd_stack.render.viz_scrapes import own_scrape_policies
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority, authorities
from linkerd_stack.settings.trust import ENCRYPTED


def installed_objects(settings: MeshSettings) -> Iterator[Object]:
    """Not those of workloads and machines. Secrets come without their data."""
    if settings.control_plane.create_namespace:
        yield control_plane.control_plane_namespace(settings)
    yield from control_plane.control_plane_network_policies(settings).values()
    if settings.alerts.enabled:
        yield prometheus_rule(settings)
    if settings.cert_manager.install and settings.cert_manager.create_namespace:
        yield cert_manager_namespace(settings)
    if settings.crds.install:
        yield crds_marker(crds_release(settings))
    if settings.crds.define_external_workload:
        yield custom_resource_definition()
    elif settings.version.at_least("2.15"):
        yield from admission_policy().values()
    if settings.cni.enabled:
        yield from filter(
            None,
            [cni.cni_namespace(settings) if settings.cni.create_namespace else None, cni.cni_priority_quota(settings)],
        )
        yield from cni.cni_network_policies(settings).values()
    if settings.viz.enabled and settings.viz.create_namespace:
        yield viz_namespace(settings)
    yield from own_scrape_policies(settings).values()
    for authority in authorities(settings).values():
        yield from _authority_objects(authority)


def _authority_objects(authority: Authority) -> Iterator[Object]:
    for root in filter(authority.can_sign, authority.trust.roots):
        if not root.issuer_ref:
            yield root_issuer(authority, root)
        if not root.issuer_ref and not root.secret_name:
            yield root_secret(authority, root, ENCRYPTED)
    yield from (certificate(authority, issued) for issued in authority.issues)
