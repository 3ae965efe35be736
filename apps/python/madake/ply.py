"""Writes arrays as a binary PLY file, for geometry that is too large to change in place."""

from pathlib import Path

import numpy as np

from madake.arrays import Arrays


def write(path: Path, arrays: Arrays) -> None:
    assert arrays.vertices is not None
    count = len(arrays.vertices)
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    header += [f"property float {axis}" for axis in "xyz"]
    columns = [np.ascontiguousarray(arrays.vertices).view(np.uint8)]
    if arrays.colours is not None:
        if len(arrays.colours) != count:
            raise ValueError(f"there are {count} vertices; give a colour for each, or for none")
        header += [f"property uchar {channel}" for channel in ["red", "green", "blue"]]
        columns.append(arrays.colours)
    elements = [np.hstack(columns)]
    if arrays.triangles is not None:
        faces = np.ascontiguousarray(arrays.triangles).view(np.uint8)
        header += [f"element face {len(faces)}", "property list uchar uint vertex_indices"]
        elements.append(np.hstack([np.full((len(faces), 1), 3, np.uint8), faces]))
    if arrays.lines is not None:
        header += [f"element edge {len(arrays.lines)}"]
        header += ["property uint vertex1", "property uint vertex2"]
        elements.append(arrays.lines)
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header", ""]).encode())
        for element in elements:
            file.write(element.tobytes())
