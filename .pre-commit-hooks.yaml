- id: linkerd-stack-check
  name: linkerd-stack check
  description: Finds what is wrong with the mesh's stack files.
  entry: linkerd-stack check
  language: python
  files: \.(ya?ml|json|pem|crt)$
  pass_filenames: false
