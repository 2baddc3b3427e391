# yaml-language-server: $schema=stack.schema.json
# Needs three nodes, and cert-manager already running.
config:
  # Your cluster's context in the kubeconfig.
  kubernetes:context: prod
  # Any fixed name. While it stays, a new context or kubeconfig replaces nothing.
  kubernetes:clusterIdentifier: prod
  linkerd:version: "2.20"
  linkerd:ha: true
  linkerd:protect: true
