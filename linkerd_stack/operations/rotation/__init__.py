"""A root's rotation: where it stands, the edit that comes next, and carrying it through."""
