//! Tests of the 3MF reader.

use super::{base_pixel, error_of, open, red_png};
use madake_kit::{ModelConfig, UnitAndAxes};
use madake_world::Axes;
use std::io::{Cursor, Write};

const MESH: &str = r#"<mesh><vertices><vertex x="0" y="0" z="0"/><vertex x="2" y="0" z="0"/><vertex x="0" y="4" z="0"/>
    </vertices><triangles><triangle v1="0" v2="1" v3="2"/></triangles></mesh>"#;

pub(super) fn model(attributes: &str, resources: &str) -> String {
    let build = r#"<build><item objectid="1" transform="1 0 0 0 1 0 0 0 1 0 0 5"/></build>"#;
    format!("<model {attributes}><resources>{resources}</resources>{build}</model>")
}

pub(super) fn package(root: &[u8]) -> Vec<u8> {
    let relationships = r#"<Relationships><Relationship Target="/3D/A%20b.model" Type="x/3dmodel"/></Relationships>"#;
    let other = model("", &format!(r#"<object id="7">{MESH}</object>"#));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("_rels/.rels", relationships.as_bytes()),
        ("3D/a b.model", root),
        ("other.model", other.as_bytes()),
        ("t.png", &red_png()),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(super) fn sample() -> Vec<u8> {
    package(model("", &format!(r#"<object id="1">{MESH}</object>"#)).as_bytes())
}

/// A coloured, a textured and a plain triangle, the last from another part.
pub(super) fn assembly() -> String {
    let resources = format!(
        r##"<basematerials id="4"><base displaycolor="#FF0000"/><base displaycolor="#00FF0080"/></basematerials>
        <m:texture2d id="5" path="/t.png"/><m:texture2dgroup id="6" texid="5"><m:tex2coord u="0" v="0"/></m:texture2dgroup>
        <object id="2" pid="4" pindex="1">{MESH}</object><object id="3" pid="6" pindex="0">{MESH}</object>
        <object id="1"><components><component objectid="2"/><component objectid="3"/>
        <component objectid="7" p:path="/other.model" transform="0 1 0 -1 0 0 0 0 1 0 0 1"/></components></object>"##
    );
    model(r#"unit="inch" xmlns:p="x/production/2015/06" requiredextensions="p""#, &resources)
}

#[test]
fn a_build_has_its_components_colours_and_textures() {
    let model = open("a.3mf", package(assembly().as_bytes()));
    assert_eq!((model.triangles(), model.min, model.max), (3, [-4.0, 0.0, 5.0], [2.0, 4.0, 6.0]));
    assert_eq!(
        [model.meshes[0].vertices[0].colour, base_pixel(&model, 1)],
        [[0, 255, 0, 128], [255, 0, 0, 255]]
    );
}

#[test]
fn each_mesh_of_an_object_has_its_own_vertices() {
    let resources = format!(r#"<object id="1">{MESH}{}</object>"#, MESH.replace('4', "9"));
    assert_eq!(open("a.3mf", package(model("", &resources).as_bytes())).max[1], 9.0);
}

#[test]
fn its_unit_is_certain_and_is_neither_taken_from_other_models_nor_passed_on() {
    let model = open("a.3mf", package(assembly().as_bytes()));
    let session = UnitAndAxes { scale: Some(0.01), axes: None };
    let config = ModelConfig::choose(&model, UnitAndAxes::default(), session);
    assert_eq!((config.scale, config.unit_stated, config.axes), (0.0254, true, Some(Axes::ZUp)));
    assert_eq!(UnitAndAxes::among(&[config]).scale, None);
}

#[test]
fn an_unknown_required_extension_and_runaway_components_are_refused() {
    let lattice = assembly().replace("production/2015/06", "beamlattice/2017/02");
    assert!(error_of("a.3mf", package(lattice.as_bytes())).contains("beamlattice"));
    let cycle = assembly().replace(r#"objectid="3""#, r#"objectid="1""#);
    assert!(error_of("a.3mf", package(cycle.as_bytes())).contains("200 deep"));
}

#[test]
fn components_nest_up_to_200_deep() {
    let nested = |depth: usize| {
        let link = |id: usize| {
            format!(
                r#"<object id="{id}"><components><component objectid="{}"/></components></object>"#,
                id + 1
            )
        };
        let links = String::from_iter((1..=depth).map(link));
        let resources = format!(r#"{links}<object id="{}">{MESH}</object>"#, depth + 1);
        package(model("", &resources).as_bytes())
    };
    assert_eq!(open("a.3mf", nested(200)).triangles(), 1);
    assert!(error_of("a.3mf", nested(201)).contains("200 deep; simplify it"));
}
