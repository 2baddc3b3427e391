"""Times the product beside its peers, on the lab. See docs/performance.md."""
