"""`write_ring.py FILE` writes a closed, uneven ring as an STL file in a patient's coordinates."""

import sys

import numpy
import trimesh

ring = trimesh.creation.torus(40, 15, major_sections=200, minor_sections=100)
x, y, _ = ring.vertices.T
swelling = 1 + 0.05 * numpy.sin(x / 3) * numpy.cos(y / 4)
ring.vertices = ring.vertices * swelling[:, None] + [20, -150, 300]
with open(sys.argv[1], "wb") as file:
    file.write(b"SPACE=LPS".ljust(80) + ring.export(file_type="stl")[80:])
