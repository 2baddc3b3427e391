"""An update of the workloads, as the model of access takes it."""

from linkerd_stack.access.change import AccessChange, ExportChange, Update
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.cluster.live.endpoints import LiveEndpoints
from linkerd_stack.cluster.live.fields import others_annotations, patchable_at
from linkerd_stack.cluster.live.gateway import lost_with_the_gateway
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import DeclaredWorkloads
from linkerd_stack.render.traits.exports import modes_in
from linkerd_stack.render.values import map_at


def access_change(
    cluster: ClusterSnapshot, live: LiveMesh | None, workloads: DeclaredWorkloads, *, sets_the_mesh: bool = True
) -> AccessChange:
    """`sets_the_mesh` is false where the update leaves the control plane as it is."""
    declared, survey = DeclaredAccess(workloads.settings, workloads.everyone), workloads.survey(cluster)
    running = MeshConfig.of(live.values, live.namespace) if live else declared.config
    namespaces, templates, exports = {}, {}, []
    for target, own, found in survey.patches:
        annotations = others_annotations(found, target.template, survey.manager) | own
        if target.template:
            templates[target.reference] = map_at(found, (*target.template, "metadata")) | {"annotations": annotations}
        elif target.kind == "Namespace":
            namespaces[target.name] = annotations
        elif (before := modes_in(patchable_at(found))) != (after := modes_in(annotations)):
            selector = map_at(cluster.find(target.reference), ("spec", "selector"))
            exports.append(ExportChange(target.namespace, target.name, selector, before, after))
    exports += lost_with_the_gateway(cluster, workloads.settings) if sets_the_mesh else []
    writes = [write.manifest for write in survey.writes]
    config = declared.config if sets_the_mesh else running
    update = Update(config, writes, survey.removals, namespaces, templates, exports)
    return AccessChange(LiveEndpoints(cluster, declared, running), update, declared)
