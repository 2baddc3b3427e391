"""Everything in linkerd-stack that is not a Pulumi component."""
