from mesh import build

build()
