"""Settings of the machines outside the cluster."""

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import Name


class MachineGroup(Model):
    name: Name
    namespace: Name
