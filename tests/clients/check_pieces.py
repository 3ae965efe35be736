"""Checks exported pieces with trimesh, and prints what it finds as JSON.

`check_pieces.py WHOLE FIXED MOVED SCENE PLAN` takes three models, a GLB file and a plan in JSON.
The plan is in the files' coordinates: the plane's `point` and `normal`, and the turn (`degrees`,
`axis`, `pivot`) and then the shift (`by`) of the piece that the normal points to.
"""

import json
import sys

import numpy
import trimesh
from scipy.spatial import KDTree
from trimesh.intersections import slice_faces_plane

whole, fixed, moved = (trimesh.load_mesh(path) for path in sys.argv[1:4])
scene = trimesh.load_scene(sys.argv[4])
plan = json.loads(sys.argv[5])

normal = numpy.array(plan["normal"]) / numpy.linalg.norm(plan["normal"])
vertices, _, _ = slice_faces_plane(whole.vertices, whole.faces, normal, numpy.array(plan["point"]))
turn = trimesh.transformations.rotation_matrix(
    numpy.radians(plan["degrees"]), plan["axis"], plan["pivot"]
)
expected = trimesh.transform_points(vertices, turn) + plan["by"]
distances, _ = KDTree(expected).query(moved.vertices)
report = {
    "error": distances.max(),
    "closed": [mesh.is_watertight for mesh in (whole, fixed, moved)],
    "volumes": [mesh.volume for mesh in (whole, fixed, moved)],
    "scene_volume": sum(mesh.volume for mesh in scene.dump()),
}
print(json.dumps(report))
