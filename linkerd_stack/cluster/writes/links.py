"""Makes a link, or gives it new credentials. Linkerd's controllers read credentials only when they start."""

import time
from collections.abc import Callable
from contextlib import suppress

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.link_changes import NOT_LOADED, is_current, live_form
from linkerd_stack.cluster.live.link_health import controller_state, destination_has_connected
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.writes import MANAGER
from linkerd_stack.cluster.writes.rollouts import is_rolled_out, restart_deployment
from linkerd_stack.cluster.writes.unlinking import remove_link, remove_probe_grant, stop_mirroring
from linkerd_stack.findings import Refused, error
from linkerd_stack.render.links import LinkObjects, controller_name
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.values import merge_values

POLL_SECONDS = 1.0
CONNECT_SECONDS = 60.0
"""How long a controller that is running may take to read the other cluster."""


class LinkWriter:
    def __init__(self, cluster: ClusterSnapshot, objects: LinkObjects, wait: float) -> None:
        """With a `wait` of 0, nothing is awaited or tested."""
        self._cluster, self._client, self._objects, self._wait = cluster, cluster.client, objects, wait
        self._place, self._name = objects.place, objects.place.name

    def write(self) -> None:
        objects, place = self._objects, self._place
        for manifest in objects.probe_grant:
            self._apply(manifest)
        if not place.admits_probes:
            remove_probe_grant(self._cluster, place)
        if not place.mirror:
            stop_mirroring(self._cluster, place)
            self._apply(objects.secret)
            return
        was_mirroring = bool(live_form(self._cluster, objects.link()))
        try:
            self._connect_controller(was_mirroring)
            self._connect_destination()
        except (Refused, ClusterError):
            if not was_mirroring:
                remove_link(self._cluster, place)
            raise
        # Only now: a federated Service never looks again for a cluster that destination did not know yet.
        self._apply(objects.link())
        self._apply(objects.probe_service)

    def _connect_controller(self, was_mirroring: bool) -> None:
        """It goes first. While it is away, mirrors stay as they are, so it can try the credentials at no risk."""
        secret, namespace = self._objects.secret, self._place.namespace
        before = live_form(self._cluster, secret)
        if not was_mirroring:
            self._apply(secret)
            self._apply(self._objects.link(selects=False))
        elif is_current(before, secret):
            return
        else:
            self._load(secret, controller_name(self._name))
        if self._comes_true(lambda now: controller_state(now, namespace, self._name).has_connected, CONNECT_SECONDS):
            self._apply(secret)
            return
        if was_mirroring and before:
            self._load(secret | {"data": before["data"]}, controller_name(self._name))
        outcome = "The link keeps its old credentials" if was_mirroring else "No link was made"
        message = (
            f"the link's controller cannot read {self._name} at {self._objects.offer.server}. {outcome}. Check "
            f"multicluster.apiServer of {self._name}, and that pods here can reach it. For the cause, run "
            f"`kubectl logs -n {namespace} deploy/{controller_name(self._name)} -c controller`."
        )
        raise Refused([error("link-unreachable", "multicluster.links", message)])

    def _connect_destination(self) -> None:
        secret, namespace = self._objects.discovery_secret, self._place.control_plane_namespace
        before = live_form(self._cluster, secret)
        if is_current(before, secret):
            return
        # It notices a new Secret. If that replaces one that was deleted, its open lookups still follow the old one.
        if before or live_form(self._cluster, self._objects.link()):
            self._load(secret, "linkerd-destination")
        else:
            self._apply(secret)
        if not self._comes_true(lambda now: destination_has_connected(now, namespace, self._name), CONNECT_SECONDS):
            message = (
                f"linkerd-destination cannot read {self._name} at {self._objects.offer.server}, though the link's "
                f"controller can. Check what limits the egress of the namespace {namespace}."
            )
            raise Refused([error("link-unreachable", "multicluster.links", message)])
        self._apply(secret)

    def _load(self, secret: Object, reader: str) -> None:
        """Writes the Secret and restarts the Deployment that reads it."""
        self._apply(merge_values(secret, {"metadata": {"annotations": {NOT_LOADED: "true"}}}))
        namespace = secret["metadata"]["namespace"]
        path = api_path("apps/v1", "deployments", namespace, reader)
        restart_deployment(self._client, path)
        if not self._comes_true(lambda now: is_rolled_out(now.client.request("GET", path)), self._wait):
            message = f"{namespace}/{reader} did not finish its restart. Run `linkerd-stack status`, then `pulumi up`."
            raise Refused([error("link-not-loaded", "multicluster.links", message)])

    def _comes_true(self, condition: Callable[[ClusterSnapshot], bool], seconds: float) -> bool:
        deadline = time.monotonic() + min(seconds, self._wait)
        while self._wait:
            is_last = time.monotonic() >= deadline
            # A pod may be starting or leaving. What still fails at the end is the cause.
            with suppress(*[ClusterError] * (not is_last)):
                if condition(ClusterSnapshot(self._client)):
                    break
            if is_last:
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _apply(self, manifest: Object) -> None:
        self._client.apply(self._cluster.path(Reference.to(manifest)), manifest, MANAGER, force=True)
