name: linkerd
description: The Linkerd service mesh
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
