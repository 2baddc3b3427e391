"""linkerd-cni must be told where the cluster keeps its CNI files. Some clusters cannot run it at all."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, listed
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.cni import WAIT_CONTAINER, CniPart
from linkerd_stack.render.platforms import BIN_DIR, DEFAULT_FOLDERS, NET_DIR, PLATFORM_FOLDERS
from linkerd_stack.render.values import value_at

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.platform import Platform

_VOLUMES = {"cni-net-dir": NET_DIR, "cni-bin-dir": BIN_DIR}


def _objections(change: Change) -> Iterator[Objection]:
    """Only for what this run changes: a mesh that runs has proved any guess about the cluster wrong."""
    if not change.platform or not change.after.cni:
        return
    part, platform = CniPart(change.settings), change.platform
    running: Object = {}
    if change.before and change.before.cni:
        if not (running := platform.linkerd_cni(part.namespace)):
            return
    elif platform.is_autopilot:
        message = (
            "this cluster looks like GKE Autopilot, where linkerd-cni may not write to the nodes. Set cni.enabled to "
            "false, and allow the init container: "
            "`gcloud container clusters update --workload-policies=allow-net-admin`."
        )
        yield Objection("cni-unsupported", "cni.enabled", "linkerd-cni on GKE Autopilot", message)
        return
    else:
        yield from _exclusive_cilium(platform)
    values = DEFAULT_FOLDERS | part.release.values
    mounted = {_VOLUMES.get(each["name"]): value_at(each, "hostPath.path") for each in running.get("volumes", ())}
    if any(mounted.get(key, mounted.get(NET_DIR)) != values[key] for key in DEFAULT_FOLDERS):
        yield from list(_wrong_folders(part, values, platform)) or _missing_quota(part, values, platform)
    if _awaited(running.get("initContainers")) != _awaited(values.get("extraInitContainers")):
        yield from _wrong_primary(part, platform)


def _exclusive_cilium(platform: "Platform") -> Iterator[Objection]:
    if platform.cilium.get("cni-exclusive") == "true" and platform.cilium.get("custom-cni-conf") != "true":
        message = (
            "Cilium runs with cni.exclusive=true, so it would remove Linkerd's plugin from every node. "
            "Set cni.exclusive to false in Cilium's values, or set cni.enabled to false here."
        )
        yield Objection("cilium-exclusive", "cni.enabled", "linkerd-cni beside an exclusive Cilium", message)


def _wrong_folders(part: CniPart, values: dict[str, Any], platform: "Platform") -> Iterator[Objection]:
    # k3s has its own folders only for the CNI that is built into it, which has no DaemonSet.
    preset = None if platform.name == "k3s" and platform.agents else platform.name
    expected = DEFAULT_FOLDERS | PLATFORM_FOLDERS.get(preset, {}) if platform.name else {}
    for agent in platform.agents:
        expected |= agent.folders
    # Whoever names a folder knows the nodes better than this guess does.
    wrong = {key: path for key, path in expected.items() if path != values[key] and key not in part.release.own.values}
    if not wrong:
        return
    cni, folders = part.mesh.cni, {key: values[key] for key in DEFAULT_FOLDERS} | wrong
    if folders == DEFAULT_FOLDERS:
        fix = "Remove cni.platform"
    elif folders == DEFAULT_FOLDERS | PLATFORM_FOLDERS.get(preset, {}) and cni.platform != preset:
        fix = f"Set cni.platform to {preset}"
    else:
        fix = f"Under cni.values, set {' and '.join(f'{key} to {path}' for key, path in wrong.items())}"
    used = " and ".join(values[key] for key in wrong)
    message = (
        f"this cluster seems to keep its CNI files in {' and '.join(wrong.values())}, but linkerd-cni would use "
        f"{used}. Then no meshed pod could start. {fix}."
    )
    yield Objection("cni-platform-mismatch", "cni.platform", f"linkerd-cni in {used}", message)


def _missing_quota(part: CniPart, values: dict[str, Any], platform: "Platform") -> Iterator[Objection]:
    is_critical = str(values.get("priorityClassName")).startswith("system-") and part.namespace != "kube-system"
    if platform.name == "gke" and part.mesh.cni.platform != "gke" and is_critical:
        message = (
            "GKE refuses pods with a system priority class unless a ResourceQuota allows them, so linkerd-cni could "
            "not start. Set cni.platform to gke, which adds that quota."
        )
        yield Objection("cni-platform-mismatch", "cni.platform", "linkerd-cni on GKE with no quota", message)


def _awaited(containers: Any) -> list[str]:
    """The wait container's arguments after the folder and the timeout."""
    return [
        name
        for each in containers or ()
        if value_at(each, "name") == WAIT_CONTAINER
        for name in each.get("args", ())[2:]
    ]


def _wrong_primary(part: CniPart, platform: "Platform") -> Iterator[Objection]:
    cni = part.mesh.cni
    if not cni.primary or not cni.wait.enabled or cni.wait.file:
        return
    found = {agent.primary or agent.name for agent in platform.agents} or {"flannel" if platform.name == "k3s" else ""}
    if found.isdisjoint((cni.primary, "")):
        message = (
            f"this cluster seems to run {listed(found)}, so linkerd-cni would wait forever for the file of "
            f"{cni.primary}. Remove cni.primary: linkerd-cni then waits for any network configuration."
        )
        yield Objection("cni-primary-mismatch", "cni.primary", f"waiting for {cni.primary}", message)


GUARD = Guard(_objections, ("cni-unsupported", "cilium-exclusive", "cni-platform-mismatch", "cni-primary-mismatch"))
