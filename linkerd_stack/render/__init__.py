"""Settings in, Helm values and Kubernetes objects out, as plain data."""
