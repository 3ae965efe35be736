//! Tests of the VTK readers. `tests/opening_ordinary_models.rs` has files that VTK itself writes.

use super::{area, counts, error_of, open};
use base64::Engine;
use madake_world::Axes;
use std::io::Write;

pub(super) const LEGACY: &str = "# vtk DataFile Version 5.1\n3D Slicer output. SPACE=RAS\nASCII\nDATASET POLYDATA\n\
    FIELD FieldData 1\nname 1 1 string\nmy%20jaw\n\nPOINTS 4 float\n0 0 0 2 0 0 0 4 0 2 4 0\nMETADATA\nCOMPONENT_NAMES\nx\n\nz\nINFORMATION 0\n\n\
    LINES 2 3\nOFFSETS vtktypeint64\n0 3\nCONNECTIVITY vtktypeint64\n0 1 2\nTRIANGLE_STRIPS 1 5\n4 0 1 2 3\n\
    CELL_DATA 2\nCOLOR_SCALARS rgb 3\n1 0 0 0 0 1\nPOINT_DATA 4\nSCALARS heat float\nLOOKUP_TABLE default\n1 2 3 4\n";

pub(super) const GRID: &str = "# vtk DataFile Version 2.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 12 int\n\
    0 0 0 1 0 0 1 1 0 0 1 0 0 0 1 1 0 1 1 1 1 0 1 1 0 0 2 1 0 2 1 1 2 0 1 2\n\
    CELLS 2 18\n8 0 1 2 3 4 5 6 7\n8 4 5 6 7 8 9 10 11\nCELL_TYPES 2\n12 12\n";

/// A triangle whose points are compressed, and whose corners are appended.
pub(super) fn xml() -> Vec<u8> {
    let compressed = |bytes: &[u8]| {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).unwrap();
        let block = encoder.finish().unwrap();
        let lengths = [1, 32_768, bytes.len() as u32, block.len() as u32];
        [bytemuck::cast_slice(&lengths).to_vec(), block]
    };
    let points = compressed(&super::triangle_bytes())
        .map(|part| base64::prelude::BASE64_STANDARD.encode(part))
        .concat();
    let text = format!(
        r#"<?xml version="1.0"?><VTKFile type="PolyData" compressor="vtkZLibDataCompressor"><PolyData>
        <FieldData><Array type="String" Name="SPACE" format="ascii">76 80 83 0</Array></FieldData><Piece>
        <Points><DataArray type="Float32" format="binary"> {points} <InformationKey><Value>9</Value></InformationKey>
        </DataArray></Points><Polys><DataArray type="UInt8" Name="connectivity" format="appended" offset="0"/>
        <DataArray type="Int32" Name="offsets" format="ascii">3</DataArray></Polys></Piece></PolyData>
        <AppendedData encoding="raw"> _"#
    );
    [text.as_bytes(), &compressed(&[0, 1, 2]).concat(), b"</AppendedData></VTKFile>"].concat()
}

#[test]
fn a_legacy_file_has_its_cells_colours_and_space_and_names_its_arrays() {
    let model = open("a.vtk", LEGACY);
    assert_eq!(
        (counts(&model), area(&model), model.stated_axes.unwrap()),
        ([2, 2, 0], 8.0, Axes::Ras)
    );
    assert_eq!(
        [0, 1].map(|mesh| model.meshes[mesh].vertices[0].colour),
        [[0, 0, 255, 255], [255, 0, 0, 255]]
    );
    assert_eq!(model.warnings.as_slice(), ["a.vtk: left out: the array \"heat\""]);
}

#[test]
fn a_legacy_file_reads_however_its_text_was_saved() {
    let utf16 = Vec::from_iter(format!("\u{feff}{GRID}").encode_utf16().flat_map(u16::to_be_bytes));
    for bytes in [
        GRID.replace('\n', "\r\r\n").into_bytes(),
        format!("{GRID}\0\x1a").into(),
        GRID.replace("int\n", "int\n# corners\n").into(),
        utf16,
    ] {
        assert_eq!(area(&open("a.vtk", bytes)), 10.0);
    }
}

#[test]
fn a_grid_of_solids_shows_its_outer_surface_and_an_image_is_refused_by_name() {
    assert_eq!(area(&open("a.vtk", GRID)), 10.0);
    let error = error_of("a.vtk", GRID.replace("UNSTRUCTURED_GRID", "STRUCTURED_POINTS"));
    assert!(error.contains("STRUCTURED_POINTS") && !error.contains("damaged"), "{error}");
}

#[test]
fn an_xml_file_has_its_arrays_in_any_form_and_its_space_as_field_data() {
    let model = open("a.vtp", xml());
    assert_eq!(
        (area(&model), model.stated_axes.unwrap(), model.usual_scale),
        (4.0, Axes::Lps, 0.001)
    );
}
