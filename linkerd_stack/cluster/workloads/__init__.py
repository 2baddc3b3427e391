"""Brings a cluster's namespaces, policies and workloads to what the settings ask, in an order that cuts no traffic."""
