repos:
  - repo: local
    hooks:
      - id: linkerd-stack-check
        name: linkerd-stack check
        entry: make check
        language: system
        files: \.(ya?ml|json|pem|crt)$
        pass_filenames: false
