"""What the components need from Pulumi's runtime: checked settings, Outputs, and resources made from plain data."""

from linkerd_stack.program.checked import CheckedSettings, SettingsInput, stack_settings
from linkerd_stack.program.report import Refusal

__all__ = ["CheckedSettings", "Refusal", "SettingsInput", "stack_settings"]
