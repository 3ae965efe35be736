"""Writes model files with VTK, or times VTK's STL reader.

`write` saves one dataset in every encoding, and prints each file's area and bounds as JSON.
`time FILE` prints the seconds that reading an STL file and computing its normals take.
"""

import itertools
import json
import sys
import time

from vtkmodules import vtkFiltersCore as core
from vtkmodules import vtkIOLegacy as legacy
from vtkmodules import vtkIOXML as xml
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter
from vtkmodules.vtkFiltersSources import vtkCellTypeSource, vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkSTLReader


def through(stage, data):
    stage.SetInputData(data)
    stage.Update()
    return stage.GetOutput()


def sphere():
    source = vtkSphereSource(radius=40, center=(1, 2, 3), theta_resolution=90, phi_resolution=70)
    source.Update()
    data = through(core.vtkStripper(), through(core.vtkElevationFilter(), source.GetOutput()))
    space = vtkStringArray(name="SPACE")
    space.InsertNextValue("RAS")
    data.GetFieldData().AddArray(space)
    # Known ranges are written as metadata.
    data.GetPoints().GetData().GetRange(-1)
    return data


def solids(cell_type):
    source = vtkCellTypeSource(cell_type=cell_type)
    source.SetBlocksDimensions(2, 3, 4)
    source.Update()
    return source.GetOutput()


def writers(is_grid):
    for version, file_type in itertools.product([42, 51], [1, 2]):
        yield "vtk", legacy.vtkDataSetWriter(file_version=version, file_type=file_type)
    kind = xml.vtkXMLUnstructuredGridWriter if is_grid else xml.vtkXMLPolyDataWriter
    for mode, compressor, is_other in itertools.product(range(3), range(4), [False, True]):
        if not is_grid or compressor == 1:
            writer = kind(data_mode=mode, encode_appended_data=is_other)
            writer.SetCompressorType(compressor)
            writer.SetHeaderType(64 if is_other else 32)
            writer.SetByteOrder(0 if is_other else 1)
            yield ("vtu" if is_grid else "vtp"), writer


def write():
    files = {}
    for data in [sphere(), *map(solids, [9, 10, 12, 13, 14, 24, 72])]:
        surface = through(core.vtkTriangleFilter(), through(vtkDataSetSurfaceFilter(), data))
        mass = core.vtkMassProperties()
        mass.SetInputData(surface)
        for extension, writer in writers(data.IsA("vtkUnstructuredGrid")):
            name = f"{len(files)}.{extension}"
            writer.SetFileName(name)
            writer.SetInputData(data)
            writer.Write()
            files[name] = {
                "area": mass.GetSurfaceArea(),
                "bounds": data.GetBounds(),
                "space": "RAS" if data.GetFieldData().HasArray("SPACE") else None,
            }
    print(json.dumps(files))


def time_reading(path):
    began = time.perf_counter()
    reader = vtkSTLReader(file_name=path)
    reader.Update()
    through(core.vtkPolyDataNormals(), reader.GetOutput())
    print(time.perf_counter() - began)


if sys.argv[1] == "write":
    write()
else:
    time_reading(sys.argv[2])
