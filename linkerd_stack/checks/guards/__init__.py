"""Rules about a change, where the other checks are about one set of settings.

They take plain descriptions, so `diff` applies them to two stack files and `pulumi up` to the cluster and one.
"""
