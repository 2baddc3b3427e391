"""Rules about a change, one a file. The other checks are about one set of settings.

`diff` applies them to two stack files. `pulumi preview` and `up` apply them to the cluster and one stack file.
"""

from linkerd_stack.checks.guards import (
    access,
    cni,
    cni_platform,
    crd_version,
    default_before_grants,
    dropped_rules,
    egress,
    exports,
    gateway_api,
    identity_names,
    ingress,
    injector_scope,
    kubernetes_version,
    linked_trust,
    linkerd_version,
    links,
    machines,
    networks,
    nodes,
    pod_network,
    probe_networks,
    proxy_resources,
    release_names,
    rules,
    sidecar,
    trust,
)

GUARDS = (
    trust.GUARD,
    linked_trust.GUARD,
    identity_names.GUARD,
    release_names.GUARD,
    crd_version.GUARD,
    linkerd_version.GUARD,
    cni.GUARD,
    kubernetes_version.GUARD,
    nodes.GUARD,
    networks.GUARD,
    probe_networks.GUARD,
    ingress.GUARD,
    machines.GUARD,
    cni_platform.GUARD,
    pod_network.GUARD,
    injector_scope.GUARD,
    gateway_api.GUARD,
    proxy_resources.GUARD,
    sidecar.GUARD,
    dropped_rules.GUARD,
    default_before_grants.GUARD,
    rules.GUARD,
    access.GUARD,
    egress.GUARD,
    links.GUARD,
    exports.GUARD,
)

CODES = tuple(code for guard in GUARDS for code in guard.codes)
