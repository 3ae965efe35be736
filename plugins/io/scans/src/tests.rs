use crate::{Image, volume_file::read_volume_file};
use madake_module::Result;
use madake_world::scans::{Modality, ScanImport};
use nalgebra::Point3;
use std::io::Write;

/// An NRRD file of 4 × 3 × 2 voxels, whose columns lead to the patient's right.
fn nrrd(fields: &str, voxels: &[u8]) -> Vec<u8> {
    let header = format!(
        "NRRD0004\nsizes: 4 3 2\nspace: RAS\nspace directions: (2,0,0) (0,1,0) (0,0,3)\n\
         space origin: (10,0,0)\nencoding: raw\n{fields}\n\n"
    );
    [header.as_bytes(), voxels].concat()
}

/// A NIfTI-1 file with the same voxels in the same places as [`nrrd`] has, of one byte each.
fn nifti(voxels: &[u8]) -> Vec<u8> {
    let mut file = vec![0; 352];
    let mut put =
        |offset: usize, bytes: &[u8]| file[offset..][..bytes.len()].copy_from_slice(bytes);
    put(0, &348_u32.to_le_bytes());
    put(40, [3_i16, 4, 3, 2].map(i16::to_le_bytes).as_flattened());
    put(70, &2_i16.to_le_bytes());
    put(108, [352.0_f32, 10.0, -1000.0].map(f32::to_le_bytes).as_flattened());
    put(254, &1_i16.to_le_bytes());
    let rows = [2.0_f32, 0.0, 0.0, 10.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 3.0, 0.0];
    put(280, rows.map(f32::to_le_bytes).as_flattened());
    [&file, voxels].concat()
}

/// A big-endian NIfTI-2 file of 4 × 3 × 2 floats, which a quaternion places.
fn second_nifti() -> Vec<u8> {
    let mut file = vec![0; 544];
    let mut put =
        |offset: usize, bytes: &[u8]| file[offset..][..bytes.len()].copy_from_slice(bytes);
    put(0, &540_u32.to_be_bytes());
    put(12, &16_i16.to_be_bytes());
    put(16, [3_i64, 4, 3, 2].map(i64::to_be_bytes).as_flattened());
    put(104, [-1.0_f64, 2.0, 1.0, 3.0].map(f64::to_be_bytes).as_flattened());
    put(168, &544_i64.to_be_bytes());
    put(344, &1_i32.to_be_bytes());
    put(352, [0.0_f64, 0.6, 0.0, 10.0].map(f64::to_be_bytes).as_flattened());
    file.extend((0..24_u8).flat_map(|nth| (f32::from(nth) / 7.0).to_be_bytes()));
    file
}

/// A `.seg.nrrd` file in which every voxel of each layer is labelled.
fn layered_nrrd(layers: usize) -> Vec<u8> {
    let fields = format!("type: uchar\nsizes: {layers} 4 3 2\nSegment0_Name:=a\nSegment1_ID:=b");
    nrrd(&fields, &vec![1; 24 * layers])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read(name: &str, file: &[u8]) -> Result<Image> {
    read_volume_file(name, std::io::Cursor::new(file))
}

fn last_voxel(image: &Image) -> f64 {
    image.scan().value_at(Point3::new(-16.0, -2.0, 3.0)).unwrap()
}

#[test]
fn values_are_exact_where_sixteen_bits_can_hold_them_and_close_elsewhere() {
    let ramp = || (0..24_u16).map(|nth| nth * 2800);
    let unsigned = Vec::from_iter(ramp().flat_map(u16::to_be_bytes));
    assert_eq!(
        last_voxel(&read("a.nrrd", &nrrd("type: ushort\nendian: big", &unsigned)).unwrap()),
        64400.0
    );

    let fractions = ramp().map(|value| if value == 0 { f32::NAN } else { f32::from(value) / 1e5 });
    let fractions = Vec::from_iter(fractions.flat_map(f32::to_le_bytes));
    let image = read("a.nrrd", &nrrd("type: float", &fractions)).unwrap();
    assert!((last_voxel(&image) - 0.644).abs() < 1e-5);
    assert_eq!(image.scan().intensity.modality, Modality::Mr);

    let image = read("a.nii", &nifti(&Vec::from_iter(0..24))).unwrap();
    assert_eq!((last_voxel(&image), image.scan().intensity.modality), (-770.0, Modality::Ct));
}

#[test]
fn small_consecutive_numbers_are_labels_and_others_only_if_the_name_says_so() {
    let segments = |name, label| {
        let voxels = [[0; 12], [label; 12]].concat();
        match read(name, &nrrd("type: uchar", &voxels)).unwrap().import().unwrap() {
            ScanImport::Segments(segments) => Some(segments[0].name.to_string()),
            ScanImport::Scan(_) => None,
        }
    };
    assert_eq!(segments("a.nrrd", 1).unwrap(), "label-1");
    assert_eq!(segments("a.nrrd", 255), None);
    let dim_image = read("a.nrrd", &nrrd("type: uchar", &Vec::from_iter(0..24))).unwrap();
    assert!(matches!(dim_image.import(), Ok(ScanImport::Scan(_))));
    assert_eq!(segments("a-Mask.nrrd", 255).unwrap(), "label-255");
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (fields, voxels, cause) in [
        ("", 23, "truncated"),
        ("sizes: 100000 100000 100000", 24, "it claims"),
        ("sizes: 4 6", 24, "2D image"),
        ("sizes: 3 2 2 2", 24, "colour"),
        ("space: scanner-xyz", 24, "patient's left"),
        ("encoding: bzip2", 24, "raw or with gzip"),
        ("space directions: (1,0,0) (0,1,0) (1,1,0)", 24, "impossible"),
    ] {
        let file = nrrd(format!("type: uchar\n{fields}").trim(), &vec![0; voxels]);
        let error = read("a.nrrd", &file).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_can_be_shared() {
    let voxels = Vec::from_iter((0..24).map(|nth| nth % 3));
    let labels = nrrd("type: uchar\nSegment0_Name:=a\nSegment0_Color:=1 0 0", &voxels);
    for (name, sample) in [("a.nii", nifti(&voxels)), ("a.nrrd", labels)] {
        madake_fuzz::bytes(&[sample], 3000, |bytes| {
            read(name, bytes).and_then(|image| image.import()).is_ok()
        });
    }
}

#[test]
fn damaged_floats_layers_and_gzip_are_refused_or_can_be_shared() {
    let doubles = Vec::from_iter((0..24).flat_map(|nth| (f64::from(nth) / 7.0).to_le_bytes()));
    let fields = "type: double\nencoding: gzip\nspace units: \"cm\" \"cm\" \"cm\"";
    for (name, sample) in [
        ("a.nii", second_nifti()),
        ("a.nii.gz", gzip(&second_nifti())),
        ("a.nrrd", nrrd(fields, &gzip(&doubles))),
        ("a.seg.nrrd", layered_nrrd(2)),
    ] {
        madake_fuzz::bytes(&[sample], 500, |bytes| {
            read(name, bytes).and_then(|image| image.import()).is_ok()
        });
    }
}

#[test]
fn a_label_map_has_up_to_64_layers_and_500_labels() {
    assert_eq!(read("a.seg.nrrd", &layered_nrrd(64)).unwrap().layers.len(), 64);
    let error = read("a.seg.nrrd", &layered_nrrd(65)).err().unwrap().to_string();
    assert!(error.contains("over 64 layers"), "{error}");

    let import = |labels: i16| {
        let voxels = Vec::from_iter((0..512).flat_map(|nth| labels.min(nth).to_le_bytes()));
        let file = nrrd("type: short\nsizes: 8 8 8\nSegment0_Name:=a", &voxels);
        read("a.seg.nrrd", &file).unwrap().import()
    };
    assert!(matches!(import(500), Ok(ScanImport::Segments(segments)) if segments.len() == 500));
    assert!(import(501).err().unwrap().to_string().contains("over 500 labels"));
}
