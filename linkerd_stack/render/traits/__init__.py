"""Traits as plain data: annotations, patches, who may call whom, and the policy objects that say so."""

from linkerd_stack.render.traits.annotations import machine_annotations, service_annotations

__all__ = ["machine_annotations", "service_annotations"]
