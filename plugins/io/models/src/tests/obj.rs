//! Tests of the OBJ and MTL readers.

use super::{base_pixel, counts, encode_image, error_of, open, read, red_png};
use madake_kit::to_linear;
use madake_world::models::{AlphaMode, MapRole, Material, Wrap};

const SQUARE: &str = "v 0 0 0\nv 10.5 0 0\nv 10.5 10 0\nv 0 10 0\nf 1 2 3 4\n";

#[test]
fn a_square_reads_however_it_was_written() {
    for text in [
        SQUARE.replace('.', ","),
        SQUARE.replace('\n', "\r"),
        SQUARE.replace('\n', " # a comment \r\n\r\n\t "),
        SQUARE.replace("f 1 2 ", "f 1 2 \\\r\n"),
        SQUARE.replace("f 1 2 3 4", "usemtl\ng\ns off\nf -4/ -3//9 -2/0/0 -1#x"),
        format!("\u{feff}# from C:\\models\\\n{SQUARE}vn -1.#IND00 nan 1.#QNAN\n"),
        format!("f 1 2 3 4\n{}", SQUARE.replace("f 1 2 3 4", "")),
    ] {
        let model = open("a.obj", &text);
        assert_eq!(
            (model.triangles(), model.max, model.warnings.len()),
            (2, [10.5, 10.0, 0.0], 0),
            "{text}"
        );
    }
    assert!(error_of("a.obj", SQUARE.replace(" 3 4\n", "")).contains("in the middle of a face"));
    assert!(error_of("a.obj", SQUARE.replace("10 0\nv 0", "ten 0\nv 0")).contains("on line 3"));
}

#[test]
fn a_bent_face_keeps_all_its_corners() {
    let model = open("a.obj", "v 0 0 2\nv 2 0 2\nv 2 0 0\nv 0 0 0\nv 1 1 0\nf 1 2 3 4 5\n");
    assert_eq!(model.triangles(), 3);
}

#[test]
fn lines_and_points_are_no_surfaces() {
    let model = open("a.obj", format!("{SQUARE}v 20 0 0\nv 30 0 0\nl 1 5 6 3\np 5 6\n"));
    assert_eq!((counts(&model), model.max[0]), ([2, 3, 2], 10.5));
    let cloud = open("a.obj", "v 0 0 0 255 0 0\nv 1 2 3 0 255 0\n");
    assert_eq!((counts(&cloud), cloud.meshes[0].vertices[1].colour), ([0, 0, 2], [0, 255, 0, 255]));
    assert!(error_of("a.obj", "v 0 0 0\nv 1 0 0\ncurv 0 1 1 2\n").contains("free-form"));
}

fn material(definition: &str) -> (Material, String) {
    let obj = format!(
        "mtllib first.mtl \"my b.mtl\"\nusemtl Material #2\nvt 0 0\n{}",
        SQUARE.replace("f 1", "f 1/1")
    );
    let mtl = format!("newmtl Material #1\nKd 1 0 1\nnewmtl Material #2\n{definition}");
    let blue = encode_image([128, 128, 255, 255], image::ImageFormat::Png);
    let files = [
        ("a.obj", obj.as_bytes()),
        ("first.mtl", b""),
        ("my b.mtl", mtl.as_bytes()),
        ("my tex.png", &red_png()),
        ("n.png", &blue),
    ];
    let model = read(&files).unwrap();
    (model.meshes[0].material.clone(), model.warnings.iter().map(|text| text.as_str()).collect())
}

#[test]
fn colours_read_as_their_exporters_mean_them() {
    let grey = |srgb, opacity| [to_linear(srgb), to_linear(srgb), to_linear(srgb), opacity];
    for (definition, expected) in [
        ("Kd 0,5", grey(0.5, 1.0)),
        ("\tKd .25 .25 .25 # grey\nTr 0.25", grey(0.25, 0.75)),
        ("Kd .25\nd 0.5\nTr 0.1", grey(0.25, 0.5)),
        ("Ka .25 .25 .25\nKd .25 .25 .25\nKs .25 .25 .25\nillum 3", grey(0.75, 1.0)),
    ] {
        assert_eq!(material(definition).0.colour.unwrap(), expected, "{definition}");
    }
}

#[test]
fn an_opaque_colour_texture_is_no_opacity_map_and_a_name_may_have_a_hash() {
    let (found, _) = material("map_Kd my tex.png #red\nmap_d my tex.png #red\n\\\né 1");
    assert_eq!((found.maps.len(), found.alpha_mode), (1, AlphaMode::Opaque));
    assert!(material("map_Kd Material #25.png").1.contains("\"Material #25.png\""));
    assert!(material("map_Kd gone/n.png").1.contains("beside the model is used"));
}

#[test]
fn a_loose_edge_does_not_cost_the_faces_their_normals() {
    let model = open("a.obj", SQUARE.replace("f 1 2 3 4", "vn 0 1 0\nf 1//1 2//1 3//1\nl 3 4"));
    assert_eq!(model.meshes[0].vertices[0].normal, [0.0, 1.0, 0.0]);
}

#[test]
fn a_map_has_options_and_a_name_with_spaces() {
    let (found, warnings) = material(
        "map_Kd -bm 1 -s 2 4 1 -o 0.5 0 -clamp on \"C:\\\\gone\\\\my tex.png\"\nmap_d n.png # alpha",
    );
    let map = found.map(MapRole::BaseColour).unwrap();
    assert_eq!((map.transform, map.wrap), ([[2.0, 0.0, 0.5], [0.0, 4.0, -3.0]], [Wrap::Clamp; 2]));
    assert_eq!((found.alpha_mode, warnings.as_str()), (AlphaMode::Blend, ""));

    assert!(material("map_Bump n.png").0.map(MapRole::Normal).is_some());
    let (found, warnings) = material("bump my tex.png\nmap_Ks n.png");
    assert_eq!(
        (found.maps.len(), warnings.as_str()),
        (0, "a.obj: left out: height maps, the textures of map_ks")
    );
}

#[test]
fn obj_brings_its_materials_and_textures_from_its_own_folder() {
    let obj = b"mtllib jaw.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 1\n\
        usemtl bone\nf 1/1 2/1 3/2 4/2\nusemtl tooth\nf 1/1 2/1 3/2\n";
    let mtl =
        b"newmtl bone\nmap_Kd C:\\Scans\\bone.png\nnewmtl tooth\nKd 0 1 0\nmap_Kd ../gone.png\n";
    let png = red_png();
    let files =
        [("a/jaw.obj", &obj[..]), ("a/jaw.mtl", mtl), ("a/bone.png", &png), ("gone.png", &png)];
    let model = read(&files).unwrap();

    assert_eq!(model.paths.as_slice(), ["a/jaw.obj", "a/jaw.mtl", "a/bone.png"]);
    assert_eq!(model.meshes[0].triangles().len(), 2);
    assert_eq!(base_pixel(&model, 0), [255, 0, 0, 255]);
    assert_eq!(model.meshes[1].material.colour.unwrap(), [0.0, 1.0, 0.0, 1.0]);
    assert!(model.warnings[0].contains("gone.png"));
}
