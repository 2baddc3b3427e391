"""The mesh as the cluster has it. Each part is read when first asked for, so a run pays only for what it needs."""
