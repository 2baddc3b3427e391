"""Settings for running a live mesh."""

from linkerd_stack.settings.model import Model
from linkerd_stack.settings.types import Text


class Acknowledgement(Model):
    code: str
    change: Text


class AlertSettings(Model):
    enabled: bool = False
