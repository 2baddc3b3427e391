"""Settings in, findings out."""
