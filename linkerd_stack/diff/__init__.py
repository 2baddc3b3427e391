"""What a change of settings does to a mesh, worked out with no cluster."""
