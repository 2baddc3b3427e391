"""The `linkerd-stack` program: one file a command."""
