# yaml-language-server: $schema=stack.schema.json
# A small mesh for a cluster that you can throw away. It goes to kubectl's current context.
config:
  linkerd:version: "2.20"
  linkerd:ha: false
  linkerd:protect: false
  linkerd:certManager:
    install: true
