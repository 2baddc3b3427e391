name: platform
description: A team's own program, with the mesh as one of its components
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
