"""Writes scans with pydicom, SimpleITK and nibabel, in the current folder.

`good` and `bad` print a JSON list of what Madake must make of each scan.
`phantom` writes a ball with a dense mark on the patient's left, and a label map of it.
`body` writes 512 x 512 x 500 voxels, and `time PATH` times SimpleITK and VTK on them.
"""

import itertools
import json
import shutil
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.spatial.transform import Rotation

SPACING = (0.7, 1.1, 2.5)
ORIGIN = (-12.5, 30.0, 101.0)
OBLIQUE = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
NOISE = np.random.default_rng(1).integers(-1000, 2000, (6, 40, 36)).astype(np.int16)


def make_image(voxels, direction=OBLIQUE, spacing=SPACING, origin=ORIGIN):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(np.ravel(direction).tolist())
    return image


def decimals(numbers):
    return [f"{number:.6f}" for number in numbers]


def make_dataset(**attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": uid.CTImageStorage, "SOPInstanceUID": uid.generate_uid()})
    dataset.update(attributes)
    return dataset


def make_slices(image):
    """A dataset for each slice, with unsigned pixels and an intercept, as most scanners write."""
    series = uid.generate_uid()
    direction = np.reshape(image.GetDirection(), (3, 3))
    for index, pixels in enumerate(sitk.GetArrayFromImage(image)):
        dataset = make_dataset(
            Modality="CT",
            SeriesInstanceUID=series,
            SeriesDescription="Axial bone",
            InstanceNumber=index + 1,
            ImagePositionPatient=decimals(image.TransformIndexToPhysicalPoint((0, 0, index))),
            ImageOrientationPatient=decimals([*direction[:, 0], *direction[:, 1]]),
            PixelSpacing=decimals(image.GetSpacing()[1::-1]),
            RescaleSlope=1,
            RescaleIntercept=-1024,
        )
        dataset.set_pixel_data((pixels + 1024).astype(np.uint16), "MONOCHROME2", 12)
        yield dataset


def save(folder, datasets, change=lambda dataset: None, **options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets):
        change(dataset)
        pydicom.dcmwrite(f"{folder}/I{index}", dataset, enforce_file_format=True, **options)
    return folder


def read_series(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


def describe(path, size, to_point, value_of):
    corners = list(itertools.product(*[(0, side - 1) for side in size]))
    points = np.array([to_point(corner) for corner in corners])
    probes = [corners[1], corners[6], (5, 3, 2)]
    return {
        "path": path,
        "voxels": list(size),
        "min": points.min(0).tolist(),
        "max": points.max(0).tolist(),
        "probes": [[list(to_point(index)), float(value_of(index))] for index in probes],
    }


def as_simpleitk(path, image):
    return describe(path, image.GetSize(), image.TransformIndexToPhysicalPoint, image.GetPixel)


def as_nibabel(path):
    image = nibabel.load(path)
    to_lps = np.diag([-1, -1, 1, 1]) @ image.affine
    values = image.get_fdata()
    return describe(path, image.shape, lambda at: (to_lps @ [*at, 1])[:3], lambda at: values[at])


def orientations():
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product([1, -1], repeat=3):
            yield np.eye(3)[:, axes] * signs
    yield OBLIQUE


def in_every_orientation():
    for number, direction in enumerate(orientations()):
        image = make_image(NOISE, direction)
        folder = save(f"dicom-{number}", make_slices(image))
        yield as_simpleitk(folder, read_series(folder))
        path = f"itk-{number}.{['nii', 'nii.gz', 'nrrd'][number % 3]}"
        sitk.WriteImage(image, path, useCompression=number % 2 == 0)
        yield as_simpleitk(path, sitk.ReadImage(path))


def recompress(folder, compressor):
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.UseCompressionOn()
    writer.SetCompressor(compressor)
    for path in Path(folder).iterdir():
        writer.SetFileName("compressed.dcm")
        writer.Execute(sitk.ReadImage(path))
        compressed, dataset = pydicom.dcmread("compressed.dcm"), pydicom.dcmread(path)
        assert compressed.file_meta.TransferSyntaxUID.is_compressed
        dataset.file_meta.TransferSyntaxUID = compressed.file_meta.TransferSyntaxUID
        for element in [*compressed.group_dataset(0x28), compressed["PixelData"]]:
            if element.keyword != "PixelSpacing":
                dataset[element.tag] = element
        dataset.save_as(path)
    return folder


def with_syntax(syntax):
    return lambda dataset: setattr(dataset.file_meta, "TransferSyntaxUID", syntax)


def to_big_endian(dataset):
    dataset.PixelData = dataset.pixel_array.astype(">u2").tobytes()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian


def to_twelve_signed_bits(dataset):
    dataset.PixelData = ((dataset.pixel_array - 1024) & 0xFFF).tobytes()
    dataset.update({"PixelRepresentation": 1, "RescaleIntercept": 0})


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def multi_frame(image):
    slices = list(make_slices(image))[::-1]
    positions = [item(ImagePositionPatient=one.ImagePositionPatient) for one in slices]
    dataset = make_dataset(
        SOPClassUID=uid.EnhancedCTImageStorage,
        Modality="CT",
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=slices[0].PixelSpacing),
            PlaneOrientationSequence=item(
                ImageOrientationPatient=slices[0].ImageOrientationPatient
            ),
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1024),
        ),
        PerFrameFunctionalGroupsSequence=[item(PlanePositionSequence=at)[0] for at in positions],
    )
    dataset.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 12)
    return dataset


def compress_rle(dataset):
    dataset.compress(uid.RLELossless)


def hospital_export(image):
    save("export/DICOM/1", make_slices(image))
    save("export/DICOM/2", make_slices(image[:, :, :3]))
    localiser = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    save(
        "export/DICOM/3", make_slices(make_image(NOISE.repeat(2, 1))), lambda d: d.update(localiser)
    )
    save("export/DICOM/4", [make_dataset(SOPClassUID=uid.BasicTextSRStorage, Modality="SR")])
    Path("export/viewer.exe").write_bytes(bytes(999))
    return "export"


def two_phases(image):
    """One series, whose shorter acquisition lies between the slices of the other."""
    shorter = image[:, :, :4]
    shorter.SetOrigin(image.TransformContinuousIndexToPhysicalPoint((0, 0, 0.5)))
    first, second = list(make_slices(image)), list(make_slices(shorter))
    for dataset in second:
        dataset.update({"SeriesInstanceUID": first[0].SeriesInstanceUID, "AcquisitionNumber": 2})
    return save("phases", first + second)


def in_every_encoding():
    image = make_image(NOISE)
    changes = {
        "implicit": with_syntax(uid.ImplicitVRLittleEndian),
        "deflated": with_syntax(uid.DeflatedExplicitVRLittleEndian),
        "big-endian": to_big_endian,
        "signed": to_twelve_signed_bits,
        "rle": compress_rle,
    }
    paths = [save(name, make_slices(image), change) for name, change in changes.items()]
    paths += [recompress(save(name, make_slices(image)), name) for name in ["JPEG", "JPEG2000"]]
    paths.append(save("frames", [multi_frame(image)]) + "/I0")
    paths.append(save("rle-frames", [multi_frame(image)], compress_rle) + "/I0")
    paths += [hospital_export(image), two_phases(image)]
    paths.append(Path(shutil.make_archive("export", "zip", "export")).name)
    yield from (as_simpleitk(path, image) for path in paths)

    for name, kind in [("u16", np.uint16), ("i32", np.int32), ("f32", np.float32), ("f64", float)]:
        for path in [f"{name}.nii", f"{name}.nrrd"]:
            sitk.WriteImage(make_image(((NOISE + 1000.0) * 11.3).astype(kind)), path)
            yield as_simpleitk(path, sitk.ReadImage(path))


def by_nibabel():
    rigid = nibabel.affines.from_matvec(OBLIQUE * SPACING * [1, 1, -1], ORIGIN)
    sheared = rigid @ nibabel.affines.from_matvec([[1, 0, 0], [0, 1, 0.4], [0, 0, 1.0]])
    voxels = NOISE.T * 0.37
    only_qform = nibabel.Nifti1Image(voxels, None)
    only_qform.set_qform(rigid, 1)
    images = {
        "sheared.nii.gz": nibabel.Nifti1Image(voxels, sheared),
        "qform.nii": only_qform,
        "scaled.nii": nibabel.Nifti1Image(voxels, rigid, dtype=np.int16),
        "big.nii": nibabel.Nifti1Image(NOISE.T, rigid, nibabel.Nifti1Header(endianness=">")),
        "second.nii": nibabel.Nifti2Image(voxels, sheared),
    }
    for path, image in images.items():
        nibabel.save(image, path)
        yield as_nibabel(path)


def bad():
    image = make_image(NOISE.repeat(2, 0))
    slices = list(make_slices(image))

    def spoil(name, change):
        return save(name, make_slices(image), change)

    def to_colour(dataset):
        dataset.set_pixel_data(np.zeros((8, 8, 3), np.uint8), "RGB", 8)

    def to_jpeg_ls(dataset):
        compress_rle(dataset)
        dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless

    yield save("missing", slices[:4] + slices[5:]), 'missing between "I3" and "I4"'
    unnumbered = save("unnumbered", slices[:4] + slices[5:], lambda d: d.pop("InstanceNumber"))
    yield unnumbered, "a slice is missing"
    two_missing = [one for one in make_slices(image) if one.InstanceNumber not in (5, 7)]
    yield save("two", two_missing, lambda d: d.pop("InstanceNumber")), "a slice is missing"
    yield save("doubled", slices + slices[2:3]), "a slice is doubled"
    smaller = list(make_slices(image[:20]))[4]
    smaller.SeriesInstanceUID = slices[0].SeriesInstanceUID
    yield save("mixed", [*slices[:4], smaller, *slices[5:]]), "a slice is missing"
    for length in [150, 500, 1500]:
        last = Path(save(f"cut-{length}", slices), "I11")
        last.write_bytes(last.read_bytes()[:length])
        yield f"cut-{length}", '"I11" is truncated'
    last = Path(save("long", slices), "I11")
    last.write_bytes(last.read_bytes().replace(b"OW\0\0\x40\x0b\0\0", b"OW\0\0\xf0\xff\xff\xff"))
    yield "long", '"I11" is truncated'
    last = Path(save("nested", slices), "I11")
    nesting = b"\x08\0\x40\x11SQ\0\0\xff\xff\xff\xff\xfe\xff\0\xe0\xff\xff\xff\xff" * 100_000
    last.write_bytes(last.read_bytes().replace(b"\x08\0\x60\0CS", nesting))
    yield "nested", '"I11" is truncated'
    yield spoil("jpeg-ls", to_jpeg_ls), "a compression that Madake lacks (JPEG-LS"
    yield spoil("colour", to_colour), "colour image"
    yield spoil("huge", lambda d: d.update({"Rows": 65535, "Columns": 65535})), "it claims 65535"
    yield spoil("unplaced", lambda d: d.pop("ImagePositionPatient")), "where they are"
    yield "missing/I0", "2D images"
    Path("empty").mkdir()
    yield "empty", "no DICOM images"
    sitk.WriteImage(image, "whole.nii.gz")
    Path("cut.nii.gz").write_bytes(Path("whole.nii.gz").read_bytes()[:-5])
    yield "cut.nii.gz", "truncated"
    for path in ["rgb.nii", "rgb.nrrd"]:
        sitk.WriteImage(sitk.Compose([sitk.Cast(image, sitk.sitkUInt8)] * 3), path)
        yield path, "colour image"
    nibabel.save(nibabel.Nifti1Image(NOISE, None), "unoriented.nii")
    yield "unoriented.nii", "patient's left"


def phantom():
    """Its columns lead to the patient's right, and its slices down."""
    superior, posterior, left = np.mgrid[47:-48:-2, -47:48:2, 47:-48:-2]
    ball = left**2 + posterior**2 + superior**2 < 44**2
    mark = (left - 25) ** 2 + posterior**2 + superior**2 < 10**2

    def placed(voxels):
        return make_image(voxels, np.diag([-1, 1, -1]), (2, 2, 2), (47, -47, 47))

    image = placed((ball * 1000 + mark * 2000 - 1000).astype(np.int16))
    save("phantom/1", make_slices(image))
    save("phantom/2", make_slices(image[:, :, :9]))
    sitk.WriteImage(image, "phantom.nrrd")
    labels = placed(np.stack([ball * 1, mark * 3], -1).astype(np.uint8))
    for number, (name, label, colour) in enumerate([("Ball", 1, "0 0 1"), ("Mark", 3, "1 0 0")]):
        fields = {"Name": name, "LabelValue": label, "Layer": number, "Color": colour}
        for field, value in fields.items():
            labels.SetMetaData(f"Segment{number}_{field}", str(value))
    sitk.WriteImage(labels, "phantom.seg.nrrd", useCompression=True)


def body():
    """A trunk with ribs and a spine, and a scanner's noise."""
    random = np.random.default_rng(2)
    rows, columns = np.mgrid[-1:1:512j, -1:1:512j]
    radius = np.hypot(columns / 0.9, rows / 0.7)
    spine = np.hypot(columns, rows - 0.4) < 0.12
    voxels = np.empty((500, 512, 512), np.int16)
    for index in range(500):
        ribs = (abs(radius - 0.85) < 0.03) & (np.sin(index / 5 + 4 * rows) > 0)
        values = (radius < 1) * 1020 + (ribs | spine) * 700 - 980 + random.normal(0, 10, rows.shape)
        voxels[index] = values.clip(-1024)
    image = make_image(voxels, np.eye(3), (0.7, 0.7, 1))
    save("body", make_slices(image))
    for path in ["body.nii.gz", "body.nrrd"]:
        sitk.WriteImage(image, path)


def time_them(path):
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
    from vtkmodules.vtkIOGeometry import vtkSTLWriter

    times = [time.perf_counter()]
    image = read_series(path) if Path(path).is_dir() else sitk.ReadImage(path)
    times.append(time.perf_counter())
    data = vtkImageData(dimensions=image.GetSize(), spacing=image.GetSpacing())
    data.GetPointData().SetScalars(numpy_to_vtk(sitk.GetArrayViewFromImage(image).ravel()))
    edges = vtkFlyingEdges3D(input_data=data, compute_normals=False, compute_scalars=False)
    edges.SetValue(0, 300)
    edges.Update()
    times.append(time.perf_counter())
    writer = vtkSTLWriter(input_data=edges.GetOutput(), file_name="vtk.stl")
    writer.SetFileTypeToBinary()
    writer.Write()
    times.append(time.perf_counter())
    return np.diff(times).tolist()


if __name__ == "__main__":
    commands = {
        "good": lambda: [*in_every_orientation(), *in_every_encoding(), *by_nibabel()],
        "bad": lambda: list(bad()),
        "phantom": phantom,
        "body": body,
        "time": time_them,
    }
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
