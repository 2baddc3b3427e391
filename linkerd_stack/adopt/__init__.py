"""Takes over a running mesh: reads it, writes its settings, and records its resources in Pulumi's state."""
