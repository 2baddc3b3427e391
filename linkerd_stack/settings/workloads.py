"""Settings of the namespaces and workloads that join the mesh."""

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import Name


class NamespaceSettings(Model):
    create: bool = False


class Workload(Model):
    name: Name
    namespace: Name


class WorkloadType(Model):
    pass


class TraitDefinition(Model):
    pass
