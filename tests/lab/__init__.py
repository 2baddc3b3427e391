"""Real clusters, charts and Pulumi runs for tests and benchmarks. See docs/testing.md."""
