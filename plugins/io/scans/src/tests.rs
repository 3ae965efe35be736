use crate::{Image, volume_file::read_volume_file};
use madake_module::Result;
use madake_world::scans::{Modality, ScanImport};
use nalgebra::Point3;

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

fn read(name: &str, file: &[u8]) -> Result<Image> {
    read_volume_file(name, file)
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
