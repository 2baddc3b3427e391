"""Work on a running mesh, behind `status`, `restart` and `rotate`."""
