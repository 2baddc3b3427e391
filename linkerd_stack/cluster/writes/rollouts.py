"""Restarting one workload, and seeing whether it came back."""

from datetime import UTC, datetime, timedelta

from linkerd_stack.cluster.client.http import ApiError, Client
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import annotations_at, condition_of, is_ready, pod_counts
from linkerd_stack.cluster.live.owners import Owners, Workload
from linkerd_stack.cluster.live.pods import container_named, unfinished_pods, workload_name
from linkerd_stack.cluster.writes import MANAGER
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.render.traits.admission import NAME_PREFIX
from linkerd_stack.render.traits.names import PROXY, PROXY_VERSION
from linkerd_stack.render.values import nested
from linkerd_stack.settings.workload_types import REPLICABLE

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Rollout:
    def __init__(self, owners: Owners, workload: Workload) -> None:
        assert workload.type
        self._owners, self._client, self._workload, self._type = owners, owners.client, workload, workload.type
        self._old: set[str] = set()
        """The UIDs of the pods that have to go."""
        self._stuck: list[Object] = []

    def would_be_meshed(self) -> bool | None:
        """None if the API server will not say, as when a quota is used up."""
        pod = self.next_pod()
        return None if pod is None else container_named(pod, PROXY) is not None

    def next_pod(self) -> Object | None:
        """From a dry run. Empty if it is refused because the injector gives it no proxy."""
        if not (live := self._owners.read(self._workload)):
            return None
        template = self._owners.template(self._workload, live)
        claims = [
            {"name": each["metadata"]["name"], "emptyDir": {}} for each in live["spec"].get("volumeClaimTemplates", [])
        ]
        pod = {
            "metadata": {**template.get("metadata", {}), "name": None, "generateName": "linkerd-stack-"},
            "spec": {**template["spec"], "volumes": [*template["spec"].get("volumes", []), *claims]},
        }
        try:
            return self._client.request("POST", api_path("v1", "pods", self._workload.namespace), pod, dryRun="All")
        except ApiError as refusal:
            return {} if "failed calling webhook" in str(refusal) or NAME_PREFIX in str(refusal) else None

    def start(self) -> None:
        """As `kubectl rollout restart` does it, or `kubectl argo rollouts restart`."""
        if not (live := self._owners.read(self._workload)):
            return
        pods, now = self._owners.pods(self._workload, live), datetime.now(UTC)
        self._old = {pod["metadata"]["uid"] for pod in pods}
        if self._workload.owner.kind == "StatefulSet":
            self._stuck = [pod["metadata"] for pod in pods if _has_a_broken_proxy(pod)]
        if self._type.is_argo_rollout:
            # A changed template would start a canary. Argo replaces the pods that are older than this whole second.
            created = (datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in pods)
            after = max([now, *(each + timedelta(seconds=1) for each in created)])
            patch = {"spec": {"restartAt": f"{after:%Y-%m-%dT%H:%M:%SZ}"}}
        else:
            patch = _restart_patch(str(self._type.pod_template_path))
        self._client.merge_patch(self._owners.path(self._workload), patch, MANAGER)

    def unhealthy(self, *, meshed: bool) -> str | None:
        """What it is still waiting for. Until its controller reports success, this costs one small request."""
        if not (live := self._owners.read(self._workload)):
            return None
        status = live.get("status", {})
        scale = live["spec"].get("replicas") if self._type.has(REPLICABLE) else status.get("desiredNumberScheduled")
        wanted = len(self._old) if scale is None else scale
        if self._workload.owner.api_version == "apps/v1":
            if status.get("observedGeneration", 0) < live["metadata"]["generation"]:
                return "its controller has not seen the restart yet"
            self._delete_stuck_pods()
            every, updated, available = pod_counts(live)
            if (ready := max(0, available - (every - updated))) < wanted:
                refusal = condition_of(live, "ReplicaFailure").get("message", "").rstrip(".")
                return f"{ready} of {wanted} new pods are ready" + (refusal and f"; {refusal}")
        pods = self._owners.pods(self._workload, live)
        staying = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
        new = [pod for pod in staying if pod["metadata"]["uid"] not in self._old]
        if meshed and any(PROXY_VERSION not in annotations_at(pod) for pod in new):
            return "a new pod has no proxy"
        # The controller's own count allows for minReadySeconds.
        if (ready := min(sum(map(is_ready, new)), status.get("availableReplicas", wanted))) < wanted:
            return f"{ready} of {wanted} new pods are ready"
        return f"{len(pods) - len(new)} old pods have not gone" if len(pods) > len(new) else None

    def _delete_stuck_pods(self) -> None:
        """A StatefulSet replaces no pod while one is not ready. These serve nothing, and never will."""
        while self._stuck:
            pod = self._stuck.pop()
            try:
                self._client.delete(api_path("v1", "pods", pod["namespace"], pod["name"]), pod["uid"])
            except ApiError as problem:
                if problem.code != 409:  # Its name now belongs to its replacement.
                    raise


def _has_a_broken_proxy(pod: Object) -> bool:
    status = pod.get("status", {})
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    proxy: Object = next((each for each in containers if each["name"] == PROXY and not each["ready"]), {})
    return bool(proxy.get("restartCount") or proxy.get("state", {}).keys() - {"running"})


def rolling_control_plane(client: Client, namespace: str) -> list[str]:
    """Its Deployments that have pods missing, or still have old ones, which may give out an old bundle or issuer."""
    deployments = client.list(api_path("apps/v1", "deployments", namespace), labelSelector=COMPONENT_LABEL)
    rolling = [each for each in deployments if not is_rolled_out(each)]
    pods = (pod["metadata"] for pod in unfinished_pods(client, COMPONENT_LABEL, namespace))
    return [
        *(workload_name(namespace, "Deployment", each["metadata"]["name"]) for each in rolling),
        *(workload_name(namespace, "Pod", each["name"]) for each in pods if "deletionTimestamp" in each),
    ]


def restart_deployment(client: Client, path: str) -> None:
    client.merge_patch(path, _restart_patch("spec.template"), MANAGER)


def _restart_patch(template: str) -> Object:
    return nested({f"{template}.metadata.annotations": {RESTARTED_AT: datetime.now(UTC).isoformat()}})


def is_rolled_out(deployment: Object) -> bool:
    status = deployment.get("status", {})
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
    is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_current and counts == {deployment["spec"]["replicas"]}
