"""`link`: has two stacks trust each other and then links them, or undoes that in the opposite order."""
