"""Makes the changes that a survey found. Whatever admits a caller is written first and removed last."""

import time
from collections.abc import Callable
from itertools import groupby

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import ApiError
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import annotations_at
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import OWNER_LABEL, Patch, Survey, Write, is_owned, own_annotations, survey
from linkerd_stack.cluster.writes.routes import route_steps, staged, wait_until_accepted
from linkerd_stack.render.objects import Object, Reference, kubernetes_object
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.render.traits import admission
from linkerd_stack.render.traits.desired import Desired, patch_order
from linkerd_stack.render.traits.exports import modes_in
from linkerd_stack.render.traits.kinds import (
    AUTHORIZATION,
    BUDGET,
    EGRESS,
    IDENTITIES,
    NETWORKS,
    RATE_LIMIT,
    ROUTE_KINDS,
    SERVER,
)
from linkerd_stack.render.traits.patches import PatchTarget, patch_object
from linkerd_stack.render.traits.routing import plain_name
from linkerd_stack.render.values import map_at

_AUTHENTICATIONS = (IDENTITIES, NETWORKS)
_SETTLE_SECONDS = 0.25
"""The policy controller watches each kind apart, and could otherwise see two steps in the other order."""
_BACKEND_SECONDS = 1
"""The proxies of callers and of backends learn of changes apart."""
_WEBHOOK_SECONDS = 120
_ADMISSION_SECONDS = 2
"""The API server loads changed admission policies once a second."""


def reconcile(cluster: ClusterSnapshot, owner: str, desired: Desired, earlier: list[PatchTarget]) -> None:
    """`earlier` are the targets that the last update patched."""
    found = survey(cluster, owner, desired, earlier)
    if found.namespaces:
        for_each(lambda name: _create_namespace(cluster, name), found.namespaces)
        cluster = ClusterSnapshot(cluster.client)
        found = survey(cluster, owner, desired, earlier)
    if found.taken:
        raise ClusterError(f"{Reference.to(found.taken[0])} exists and is not this stack's; nothing was written")
    if stopped := [each.target for each in found.patches if each.target in desired.needs.workloads and _stops(each)]:
        _wait_for_injector(cluster, stopped[0])
    _Writer(cluster, found).run()


def _stops(patch: Patch) -> bool:
    """Whether its workload stops an old pod before it starts a new one."""
    strategy = map_at(patch.live, ("spec", "strategy")).get("type")
    return patch.target.kind in ("StatefulSet", "DaemonSet") or strategy == "Recreate"


def _wait_for_injector(cluster: ClusterSnapshot, target: PatchTarget) -> None:
    def is_down() -> bool:
        path, selector = api_path("apps/v1", "deployments"), f"{COMPONENT_LABEL}=proxy-injector"
        injectors = cluster.client.list(path, labelSelector=selector)
        return any(not each["status"].get("availableReplicas") for each in injectors)

    deadline = time.monotonic() + _WEBHOOK_SECONDS
    while is_down():
        if time.monotonic() > deadline:
            raise ClusterError(
                f"the proxy injector is down. This update would stop a pod of {target}, and its new pod could not "
                "start. No workload or policy was changed. Fix linkerd-proxy-injector, and run `pulumi up` again"
            )
        time.sleep(1)


def _create_namespace(cluster: ClusterSnapshot, name: str) -> None:
    try:
        cluster.client.request("POST", api_path("v1", "namespaces"), kubernetes_object("v1", "Namespace", name))
    except ApiError as problem:
        if problem.code != 409 or "being deleted" in str(problem):
            raise


def apply_patch(cluster: ClusterSnapshot, manager: str, patch: Patch, *, dry_run: bool = False) -> None:
    target, uid = patch.target, patch.live["metadata"]["uid"]
    path, body = cluster.path(target), patch_object(target, patch.annotations)
    # With a UID the API server refuses to create the object, should it have vanished since the survey.
    body["metadata"]["uid"] = uid
    try:
        cluster.client.apply(path, body, manager, dry_run=dry_run)
    except ApiError:
        if (cluster.client.metadata(path) or {}).get("uid") == uid:
            raise


class _Writer:
    def __init__(self, cluster: ClusterSnapshot, found: Survey) -> None:
        self._cluster, self._found = cluster, found

    def run(self) -> None:
        self._write_admission_policy()
        authentications = self._writes(*_AUTHENTICATIONS)
        widened = [Write(_widened(write), write.live) for write in authentications]
        for_each(
            self._write, (write for write in widened if not write.live or write.live["spec"] != write.manifest["spec"])
        )
        for_each(self._write, self._writes(AUTHORIZATION))
        if authentications or self._writes(AUTHORIZATION):
            time.sleep(_SETTLE_SECONDS)
        created = self._write_routes()
        for_each(self._write, (created.get(Reference.to(each.manifest), each) for each in self._writes(SERVER, EGRESS)))
        for_each(self._write, self._writes(RATE_LIMIT, BUDGET))

        # A Service that is exported as federated gets requests at once.
        if self._writes(SERVER) and any("federated" in modes_in(each.annotations) for each in self._found.patches):
            time.sleep(_SETTLE_SECONDS)
        patches = sorted(self._found.patches, key=lambda patch: patch_order(patch.target))
        for _, step in groupby(patches, key=lambda patch: patch_order(patch.target)):
            for_each(lambda patch: apply_patch(self._cluster, self._found.manager, patch), step)

        self._delete(RATE_LIMIT, BUDGET)
        kept = {plain_name(Reference.to(each).place) for each in self._found.objects if each["kind"] == SERVER}
        parents = [each for each in self._found.removals if each["kind"] in (SERVER, EGRESS)]
        replaced = [each for each in parents if plain_name(Reference.to(each).place) in kept]
        if for_each(self._remove, replaced) or self._writes(SERVER):
            time.sleep(_SETTLE_SECONDS)
        self._steer()
        if for_each(self._remove, [each for each in parents if each not in replaced]):
            time.sleep(_SETTLE_SECONDS)
        self._remove_routes(of_services=False)
        self._delete(AUTHORIZATION)
        for_each(self._write, (write for write, wide in zip(authentications, widened, strict=True) if write != wide))
        self._delete(*_AUTHENTICATIONS)

    def _write_routes(self) -> dict[Reference, Write]:
        """A route counts only once its parent exists, so a new parent starts out harmless. Returns those parents."""
        found, writes = self._found, {Reference.to(write.manifest): write for write in self._writes(*ROUTE_KINDS)}
        parents = [write.manifest for write in self._writes(SERVER, EGRESS) if not write.live]
        harmless = [(each, stand_in) for each in parents if (stand_in := staged(each))]
        made = for_each(lambda pair: Write(pair[0], self._write(Write(pair[1], None))), harmless)
        for step in route_steps((write.manifest for write in writes.values()), of_services=False):
            for_each(self._write, (writes[Reference.to(each)] for each in step))
        if writes or self._writes(SERVER, EGRESS):
            absent = {each.name for each in found.absent if each.kind == "Namespace"}
            routes = (each for step in route_steps(found.objects, of_services=False) for each in step)
            if wait_until_accepted(
                self._cluster, [each for each in routes if each["metadata"]["namespace"] not in absent]
            ):
                time.sleep(_SETTLE_SECONDS)
        return {Reference.to(write.manifest): write for write in made}

    def _steer(self) -> None:
        """The routes of Services: once a new backend has its rules, and while an old one still has them."""
        writes = {Reference.to(write.manifest): write for write in self._writes(*ROUTE_KINDS)}
        steps = route_steps((write.manifest for write in writes.values()), of_services=True)
        if steps and self._writes(SERVER, AUTHORIZATION, *_AUTHENTICATIONS):
            time.sleep(_BACKEND_SECONDS)
        for step in steps:
            for_each(self._write, (writes[Reference.to(each)] for each in step))
            wait_until_accepted(self._cluster, step)
        self._remove_routes(of_services=True)

    def _remove_routes(self, *, of_services: bool) -> None:
        for step in reversed(route_steps(self._found.removals, of_services=of_services)):
            for_each(self._remove, step)
            time.sleep(_SETTLE_SECONDS)

    def _write_admission_policy(self) -> None:
        """First, so that it holds for the pods that a patch starts, and lets go of those that leave the mesh."""
        writes = self._writes(*admission.KINDS)
        # New ones first: they may take over workloads from the others.
        for write in sorted(writes, key=lambda write: bool(write.live)):
            self._write(write)
        deleted = [self._delete(kind) for kind in reversed(admission.KINDS)]
        if (writes or any(deleted)) and any(patch.target.template for patch in self._found.patches):
            time.sleep(_ADMISSION_SECONDS)

    def _writes(self, *kinds: str) -> list[Write]:
        return [write for write in self._found.writes if write.manifest["kind"] in kinds]

    def _delete(self, *kinds: str) -> bool:
        doomed = [live for live in self._found.removals if live["kind"] in kinds]
        for_each(self._remove, doomed)
        return bool(doomed)

    def _remove(self, live: Object) -> None:
        self._cluster.client.delete(self._path(live), live["metadata"]["uid"])

    def _path(self, manifest: Object) -> str:
        return self._cluster.path(Reference.to(manifest))

    def _write(self, write: Write) -> Object:
        manifest, live = write
        if not self._cluster.collection(manifest["apiVersion"], manifest["kind"]):
            raise ClusterError(
                f"this cluster does not serve {manifest['apiVersion']} {manifest['kind']}; install Linkerd's CRDs"
            )
        return _when_webhooks_answer(lambda: self._replace_spec(manifest, live) if live else self._create(manifest))

    def _create(self, manifest: Object) -> Object:
        """Unlike an apply, this can never take over an object that someone has made meanwhile."""
        labelled = {**manifest, "metadata": {**manifest["metadata"], "labels": {OWNER_LABEL: self._found.owner}}}
        try:
            return self._cluster.client.request(
                "POST", self._path(manifest).rpartition("/")[0], labelled, fieldManager=self._found.manager
            )
        except ApiError as problem:
            # The client sends a request again when its connection drops, and the first may have arrived.
            live = self._cluster.client.get(self._path(manifest)) if problem.code == 409 else None
            if not live or not is_owned(live, self._found.owner):
                raise
            return live

    def _replace_spec(self, manifest: Object, live: Object) -> Object:
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": live["metadata"]["uid"]},
            {"op": "replace", "path": "/spec", "value": manifest["spec"]},
        ]
        if own_annotations(manifest) != own_annotations(live):
            theirs = {key: value for key, value in annotations_at(live).items() if key not in own_annotations(live)}
            steps.append({"op": "add", "path": "/metadata/annotations", "value": theirs | own_annotations(manifest)})
        headers = {"Content-Type": "application/json-patch+json"}
        return self._cluster.client.request(
            "PATCH", self._path(manifest), steps, headers, fieldManager=self._found.manager
        )


def _widened(write: Write) -> Object:
    """An authentication with its old callers beside its new ones, until all that replaces them is written."""
    manifest, live = write
    ((key, entries),) = manifest["spec"].items()
    old = [entry for entry in (live["spec"].get(key, ()) if live else ()) if entry not in entries]
    return {**manifest, "spec": {key: [*entries, *old]}}


def _when_webhooks_answer(request: Callable[[], Object]) -> Object:
    """Under HA the policy validator must answer, and with Helm's wait off it may still be starting."""
    deadline = time.monotonic() + _WEBHOOK_SECONDS
    while True:
        try:
            return request()
        except ApiError as problem:
            if "failed calling webhook" not in str(problem) or time.monotonic() > deadline:
                raise
            time.sleep(1)
