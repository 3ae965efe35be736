//! Tests of the model readers, on small files that imitate the output of real tools.

mod damage;

use crate::formats;
use base64::Engine;
use madake_module::Result;
use madake_world::bundles::Files;
use madake_world::models::{Inhabitant, Model};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc;

const TRIANGLE: [[f32; 3]; 3] = [[0.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.0, 4.0, 0.0]];
const FACET: &str =
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 2 0 0\nvertex 0 4 0\nendloop\nendfacet\n";

/// Reads the first of `files` as a model, which may refer to the others.
pub(crate) fn read(files: &[(&str, &[u8])]) -> Result<Model> {
    let all: HashMap<_, _> =
        files.iter().map(|(path, bytes)| (path.to_string(), bytes.to_vec())).collect();
    let resources = Files::new(move |path| all.get(path).cloned().ok_or("no such file".into()));
    formats::read(&resources, files[0].0)
}

fn triangle_bytes() -> Vec<u8> {
    TRIANGLE.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn binary_stl(header: &str, attribute: u16) -> Vec<u8> {
    let header = format!("{header:80}").into_bytes();
    [&header[..], &1_u32.to_le_bytes(), &[0; 12], &triangle_bytes(), &attribute.to_le_bytes()]
        .concat()
}

fn binary_ply() -> Vec<u8> {
    let header = "ply\r\nformat binary_little_endian 1.0\r\nelement vertex 3\r\nproperty float x\r\n\
        property float y\r\nproperty float z\r\nelement face 1\r\n\
        property list uchar uchar vertex_indices\r\nend_header\r\n";
    [header.as_bytes(), &triangle_bytes(), &[3, 0, 1, 2]].concat()
}

pub(crate) fn gltf(uri: &str, nodes: &str) -> Vec<u8> {
    format!(
        r#"{{"asset":{{"version":"2.0"}},"scenes":[{{"nodes":[0]}}],"nodes":{nodes},
        "meshes":[{{"primitives":[{{"attributes":{{"POSITION":0}}}}]}}],
        "accessors":[{{"bufferView":0,"componentType":5126,"count":3,"type":"VEC3","min":[0,0,0],"max":[2,4,0]}}],
        "bufferViews":[{{"buffer":0,"byteLength":36}}],"buffers":[{{"uri":"{uri}","byteLength":36}}]}}"#
    )
    .into_bytes()
}

fn embedded_gltf(nodes: &str) -> Vec<u8> {
    let encoded = base64::prelude::BASE64_STANDARD.encode(triangle_bytes());
    gltf(&format!("data:application/octet-stream;base64,{encoded}"), nodes)
}

pub(crate) fn red_png() -> Vec<u8> {
    let mut png = std::io::Cursor::new(Vec::new());
    let image = image::RgbImage::from_pixel(2, 1, image::Rgb([255, 0, 0]));
    image.write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn stl_reads_however_it_was_saved() {
    let shouted =
        format!("\u{feff}SOLID\r\n{}ENDSOLID", FACET.to_uppercase().replace('\n', "\r\n"));
    let no_normal =
        format!("solid a\n{}endsolid a\n\n", FACET.replace("0 0 1", "-1.#IND00 nan nan"));
    for bytes in [shouted.as_bytes(), no_normal.as_bytes(), &binary_stl("solid part\n", 0)] {
        let model = read(&[("Part.STL", bytes)]).unwrap();
        assert_eq!((model.triangles(), model.max), (1, [2.0, 4.0, 0.0]));
        assert_eq!(model.meshes[0].vertices[0].normal, [0.0, 0.0, 1.0]);
        assert!(model.meshes[0].material.colour.is_none());
    }
    let two_solids = format!("solid a\n{FACET}endsolid a\nsolid b\n{FACET}endsolid b\n");
    assert_eq!(read(&[("two.stl", two_solids.as_bytes())]).unwrap().triangles(), 2);
}

#[test]
fn stl_colours_follow_both_conventions() {
    for (header, attribute) in [("", 0xfc00), ("COLOR=aaaa", 0x001f)] {
        let model = read(&[("red.stl", &binary_stl(header, attribute))]).unwrap();
        assert_eq!(model.meshes[0].vertices[0].colour, [255, 0, 0, 255]);
    }
}

#[test]
fn every_truncation_is_an_error_that_names_the_file() {
    let files = [
        ("cut.stl", binary_stl("solid", 0)),
        ("cut.stl", format!("solid a\n{FACET}endsolid").into_bytes()),
        ("cut.ply", binary_ply()),
        ("cut.gltf", embedded_gltf(r#"[{"mesh":0}]"#)),
        ("cut.obj", b"v 0 0 0\nv 2 0 0\nv 0 4 0\nf 1 2 3".to_vec()),
    ];
    for (path, bytes) in files {
        assert_eq!(read(&[(path, &bytes)]).unwrap().triangles(), 1, "{path}");
        for length in 0..bytes.len() {
            let error = read(&[(path, &bytes[..length])]).unwrap_err().to_string();
            assert!(error.contains(path) && !error.contains("panicked"), "{length}: {error}");
        }
    }
}

#[test]
fn obj_brings_its_materials_and_textures_from_its_own_folder() {
    let obj = b"mtllib jaw.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 1\n\
        usemtl bone\nf 1/1 2/1 3/2 4/2\nusemtl tooth\nf 1 2 3\n";
    let mtl =
        b"newmtl bone\nmap_Kd C:\\Scans\\bone.png\nnewmtl tooth\nKd 0 1 0\nmap_Kd ../gone.png\n";
    let png = red_png();
    let files =
        [("a/jaw.obj", &obj[..]), ("a/jaw.mtl", mtl), ("a/bone.png", &png), ("gone.png", &png)];
    let model = read(&files).unwrap();

    assert_eq!(model.paths.as_slice(), ["a/jaw.obj", "a/jaw.mtl", "a/bone.png"]);
    assert_eq!(model.meshes[0].triangles.len(), 2);
    assert_eq!(model.meshes[0].material.texture.as_ref().unwrap().pixels[..4], [255, 0, 0, 255]);
    assert_eq!(model.meshes[1].material.colour.unwrap(), [0.0, 1.0, 0.0, 1.0]);
    assert!(model.warnings[0].contains("gone.png"));
}

#[test]
fn ply_keeps_its_colours_and_its_precision_far_from_the_origin() {
    let ply = b"ply\nformat ascii 1.0\nelement vertex 4\nproperty double x\nproperty double y\n\
        property double z\nproperty uchar red\nproperty uchar green\nproperty uchar blue\n\
        element face 1\nproperty list uchar int vertex_index\nend_header\n\
        5000000.001 0 0 9 8 7\n5000000.003 0 0 9 8 7\n5000000.003 1 0 9 8 7\n5000000.001 1 0 9 8 7\n\
        4 0 1 2 3\n";
    let model = read(&[("site.ply", ply)]).unwrap();
    assert_eq!(model.triangles(), 2);
    for vertex in &model.meshes[0].vertices {
        assert_eq!(vertex.colour, [9, 8, 7, 255]);
        assert!((vertex.position[0].abs() - 0.001).abs() < 1e-8);
    }
}

#[test]
fn gltf_applies_its_transforms_and_refuses_a_loop_of_nodes() {
    let nodes = r#"[{"translation":[10,0,0],"children":[1]},{"scale":[-1,1,1],"mesh":0}]"#;
    let files = [("a.gltf", &gltf("my%20data.bin", nodes)[..]), ("my data.bin", &triangle_bytes())];
    let model = read(&files).unwrap();
    assert_eq!((model.min, model.max), ([8.0, 0.0, 0.0], [10.0, 4.0, 0.0]));
    assert_eq!(model.meshes[0].vertices[0].normal, [0.0, 0.0, 1.0], "a mirror keeps it outward");

    let error = read(&[("loop.gltf", &embedded_gltf(r#"[{"children":[0]}]"#))]).unwrap_err();
    assert!(error.to_string().contains("contain each other"));
}

#[test]
fn a_gltf_node_names_a_module_in_its_extras() {
    let nodes = |config: &str| {
        let extras = format!(r#"{{"madake_module":"drone.bar","madake_config":{config}}}"#);
        let node =
            format!(r#"{{"name":"scout","mesh":0,"translation":[1,2,3],"extras":{extras}}}"#);
        embedded_gltf(&format!(r#"[{{"mesh":0,"children":[1],"extras":7}},{node}]"#))
    };
    for config in [r#"{"size":2}"#, r#""{\"size\":2}""#] {
        let model = read(&[("a.gltf", &nodes(config))]).unwrap();
        let Inhabitant { name, source, config, pose } = &model.inhabitants[0];
        assert_eq!([name, source, config], ["scout", "drone.bar", r#"{"size":2}"#]);
        assert_eq!((model.triangles(), pose.position), (1, [1.0, 2.0, 3.0]));
    }
    assert!(read(&[("a.gltf", &nodes("[]"))]).unwrap_err().to_string().contains("node 1"));
}

#[test]
fn a_model_cannot_have_a_private_file_published_with_it() {
    for reference in [".ssh/id", ".hidden/a.mtl", "notes.txt", "../a.mtl"] {
        let obj = format!("mtllib {reference}\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n");
        let model = read(&[("a.obj", obj.as_bytes()), (reference, b"secret")]).unwrap();
        assert_eq!(model.paths.as_slice(), ["a.obj"]);
        let gltf = gltf(reference, r#"[{"mesh":0}]"#);
        assert!(read(&[("a.gltf", &gltf), (reference, &triangle_bytes())]).is_err());
    }
}

#[test]
fn a_gentle_bend_is_smoothed_and_a_crease_is_kept() {
    let vertices = |height: f64| {
        let obj = format!("v 0 0 0\nv 0 0 1\nv 1 0 0\nv -1 {height} 0\nf 1 2 3\nf 2 1 4\n");
        read(&[("roof.obj", obj.as_bytes())]).unwrap().meshes[0].vertices.len()
    };
    assert_eq!((vertices(0.3), vertices(1.0)), (4, 6));
}

#[test]
fn a_file_is_read_once_however_often_it_is_named_or_fails() {
    let gltf = String::from_utf8(gltf("b.bin", r#"[{"mesh":0}]"#)).unwrap();
    let gltf = gltf.replace(r#""buffers":["#, r#""buffers":[{"uri":"../%62.bin","byteLength":1},"#);
    let obj = "mtllib b.mtl\nmtllib ./b.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n";
    let world = r#"#VRML V2.0 utf8
        Inline { url [ "broken.wrl" "b.wrl" ] } Inline { url [ "/broken.wrl" "../b.wrl" ] }"#;
    for (model, text, expected) in [
        ("a.gltf", gltf, &["a.gltf", "b.bin"][..]),
        ("a.obj", obj.to_owned(), &["a.obj", "b.mtl"][..]),
        ("a.wrl", world.to_owned(), &["a.wrl", "broken.wrl", "b.wrl"][..]),
    ] {
        let (note, asked) = mpsc::channel();
        let files = Files::new(move |path| {
            note.send(path.to_owned()).unwrap();
            Ok(match path {
                "b.bin" => triangle_bytes(),
                "b.mtl" => b"newmtl bone".to_vec(),
                "b.wrl" => b"Shape { geometry Box {} }".to_vec(),
                "broken.wrl" => b"]".to_vec(),
                _ => text.clone().into_bytes(),
            })
        });
        formats::read(&files, model).unwrap();
        assert_eq!(Vec::from_iter(asked.try_iter()), expected);
    }
}

#[test]
fn a_gltf_keeps_eight_morph_targets_and_cannot_claim_vertices_that_it_does_not_store() {
    let mut file: Value = serde_json::from_slice(&embedded_gltf(r#"[{"mesh":0}]"#)).unwrap();
    let read = |file: &Value| read(&[("a.gltf", file.to_string().as_bytes())]);
    for count in [8_usize, 9] {
        file["meshes"][0]["primitives"][0]["targets"] =
            vec![json!({ "POSITION": 0 }); count].into();
        assert_eq!(read(&file).unwrap().meshes[0].targets.len(), 8);
    }
    let indices = json!({ "bufferView": 0, "componentType": 5121 });
    file["accessors"][0] = json!({
        "componentType": 5126, "count": 10_000_000, "type": "VEC3", "min": [0, 0, 0], "max": [0, 0, 0],
        "sparse": { "count": 1, "indices": indices, "values": { "bufferView": 0 } },
    });
    assert!(read(&file).unwrap_err().to_string().contains("outside its buffer"));
}

#[test]
fn ply_passes_over_elements_that_have_no_properties() {
    let empty = String::from_iter((0..2000).map(|nth| format!("element e{nth} 10000000\r\n")));
    let mut ply = binary_ply();
    let start = "ply\r\nformat binary_little_endian 1.0\r\n".len();
    ply.splice(start..start, empty.bytes());
    ply.append(&mut vec![0; 10_000_000]);
    assert_eq!(read(&[("a.ply", &ply)]).unwrap().triangles(), 1);
}

#[test]
fn the_name_of_an_obj_group_has_a_limit() {
    for (length, fits) in [(4094, true), (4095, false)] {
        let obj = format!("g {}\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "a".repeat(length));
        assert_eq!(read(&[("a.obj", obj.as_bytes())]).is_ok(), fits);
    }
}
