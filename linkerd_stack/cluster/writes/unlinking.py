"""Takes a link back. Linkerd would leave its mirrors behind, so they are removed here, without the other cluster."""

from http import HTTPStatus

from linkerd_stack.cluster.client.http import ApiError, Client
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.links import Mirror, mirrors_of
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.writes import MANAGER
from linkerd_stack.render.links import LINK_API, POLICY_API, REMOTE_MEMBERS, LinkPlace, credentials_name


def remove_link(cluster: ClusterSnapshot, place: LinkPlace) -> None:
    stop_mirroring(cluster, place)
    remove_probe_grant(cluster, place)
    cluster.client.delete(api_path("v1", "secrets", place.namespace, credentials_name(place.name)))


def stop_mirroring(cluster: ClusterSnapshot, place: LinkPlace) -> None:
    client, name = cluster.client, place.name
    # First, so that the controller makes no mirror again.
    client.delete(api_path(LINK_API, "links", place.namespace, name))
    while mirrors := list(mirrors_of(ClusterSnapshot(client), name)):
        for mirror in mirrors:
            _remove(client, mirror)
    client.delete(api_path("v1", "secrets", place.control_plane_namespace, credentials_name(name)))
    client.delete(api_path("v1", "services", place.namespace, place.probe_service))


def remove_probe_grant(cluster: ClusterSnapshot, place: LinkPlace) -> None:
    for plural in ("authorizationpolicies", "meshtlsauthentications"):
        cluster.client.delete(api_path(POLICY_API, plural, place.namespace, place.probe_grant))


def _remove(client: Client, mirror: Mirror) -> None:
    """Only as it was read: another link may be joining or leaving the same federated Service."""
    metadata = mirror.service["metadata"]
    path, version = api_path("v1", "services", metadata["namespace"], metadata["name"]), metadata["resourceVersion"]
    try:
        if mirror.other_members or mirror.local_member:
            members = {REMOTE_MEMBERS: ",".join(mirror.other_members or ())}
            client.merge_patch(path, {"metadata": {"resourceVersion": version, "annotations": members}}, MANAGER)
        else:
            client.delete(path, version=version)
    except ApiError as problem:
        if problem.code not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            raise
