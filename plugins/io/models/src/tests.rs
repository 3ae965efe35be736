//! Tests of the model readers, on small files that imitate the output of real tools.

mod damage;
mod gltf;
mod obj;
mod ply;
mod splitting;
mod stl;
mod threemf;
mod vtk;

use crate::{formats, resources::Purpose};
use base64::Engine;
use madake_module::Result;
use madake_world::bundles::Files;
use madake_world::models::{MapRole, Model};
use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc;

const TRIANGLE: [[f32; 3]; 3] = [[0.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.0, 4.0, 0.0]];
const FACET: &str =
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 2 0 0\nvertex 0 4 0\nendloop\nendfacet\n";

/// Reads the first of `files` as a model, which may refer to the others.
pub(crate) fn read(files: &[(&str, &[u8])]) -> Result<Model> {
    read_for(Purpose::Import, files)
}

fn read_for(purpose: Purpose, files: &[(&str, &[u8])]) -> Result<Model> {
    let all: HashMap<_, _> =
        files.iter().map(|(path, bytes)| (path.to_string(), bytes.to_vec())).collect();
    let resources = Files::new(move |path| all.get(path).cloned().ok_or("no such file".into()));
    formats::read(&resources, files[0].0, purpose)
}

/// Reads a model of one file.
fn open(path: &str, bytes: impl AsRef<[u8]>) -> Model {
    read(&[(path, bytes.as_ref())]).unwrap()
}

fn error_of(path: &str, bytes: impl AsRef<[u8]>) -> String {
    read(&[(path, bytes.as_ref())]).unwrap_err().to_string()
}

pub(crate) fn area(model: &Model) -> f64 {
    (model.meshes.iter().map(crate::command::area).sum::<f64>() * 1e4).round() / 1e4
}

/// The numbers of triangles, lines and points.
pub(crate) fn counts(model: &Model) -> [usize; 3] {
    [model.triangles(), model.lines(), model.points()]
}

/// The first pixel of a mesh's base colour texture.
pub(crate) fn base_pixel(model: &Model, mesh: usize) -> [u8; 4] {
    let map = model.meshes[mesh].material.map(MapRole::BaseColour).unwrap();
    *map.texture.pixels.first_chunk().unwrap()
}

pub(crate) fn encode_image(pixel: [u8; 4], format: image::ImageFormat) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    image::RgbaImage::from_pixel(2, 1, image::Rgba(pixel)).write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// The corners of a U whose area is 700, and of a square with a hole whose area is 800.
const OUTLINES: [(&[[u8; 2]], f64); 2] = [
    (&[[0, 0], [30, 0], [30, 30], [20, 30], [20, 10], [10, 10], [10, 30], [0, 30]], 700.0),
    (
        &[
            [0, 0],
            [30, 0],
            [30, 30],
            [0, 30],
            [0, 0],
            [10, 10],
            [10, 20],
            [20, 20],
            [20, 10],
            [10, 10],
        ],
        800.0,
    ),
];

#[test]
fn concave_and_holed_faces_keep_their_area_in_every_format() {
    for (outline, expected) in OUTLINES {
        let count = outline.len();
        let points =
            |prefix| String::from_iter(outline.iter().map(|[x, y]| format!("{prefix}{x} 5 {y}\n")));
        let indices = |first: usize| {
            String::from_iter((first..first + count).map(|index| format!(" {index}")))
        };
        let (listed, from_zero) = (points(""), indices(0));
        let ply = format!(
            "ply\nformat ascii 1.0\nelement vertex {count}\nproperty int x\nproperty int y\nproperty int z\n\
            element face 1\nproperty list uchar int vertex_indices\nend_header\n{listed}{count}{from_zero}\n"
        );
        let vtk = format!(
            "# vtk DataFile Version 2.0\n\nASCII\nDATASET POLYDATA\nPOINTS {count} float\n{listed}\
            POLYGONS 1 {}\n{count}{from_zero}\n",
            count + 1
        );
        let vrml = format!(
            "#VRML V2.0 utf8\nShape {{ geometry IndexedFaceSet {{ coord Coordinate {{ point [{listed}] }} \
            coordIndex [{from_zero}] }} }}"
        );
        let obj = format!("{}f{}\n", points("v "), indices(1));
        let stl =
            format!("solid\nfacet\nouter loop\n{}endloop\nendfacet\nendsolid", points("vertex "));
        for (path, text) in
            [("a.ply", ply), ("a.vtk", vtk), ("a.wrl", vrml), ("a.obj", obj), ("a.stl", stl)]
        {
            assert_eq!(area(&open(path, text)), expected, "{path}");
        }
    }
}

#[test]
fn a_concave_face_has_a_limit_on_its_corners_and_a_convex_one_has_none() {
    let star = |corners: u32, notch: f64| {
        let vertex = |nth: u32| {
            let (sin, cos) =
                (f64::from(nth) * std::f64::consts::TAU / f64::from(corners)).sin_cos();
            let radius = if nth == 2 { notch } else { 1.0 };
            format!("v {} {} 0\n", radius * cos, radius * sin)
        };
        let indices = String::from_iter((1..=corners).map(|index| format!(" {index}")));
        format!("{}f{indices}\n", String::from_iter((0..corners).map(vertex)))
    };
    assert_eq!(open("a.obj", star(10_000, 0.5)).triangles(), 9998);
    assert!(error_of("a.obj", star(10_001, 0.5)).contains("over 10000 corners"));
    let stored = read_for(Purpose::Display, &[("a.obj", star(10_001, 0.5).as_bytes())]).unwrap();
    assert!(stored.triangles() == 9999 && stored.warnings[0].contains("over 10000 corners"));
    assert_eq!(open("a.obj", star(20_000, 1.0)).triangles(), 19_998);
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
    encode_image([255, 0, 0, 255], image::ImageFormat::Png)
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_truncation_is_an_error_that_names_the_file() {
    let files = [
        ("cut.stl", binary_stl("solid", 0)),
        ("cut.stl", format!("solid a\n{}", FACET.trim()).into_bytes()),
        ("cut.ply", binary_ply()),
        ("cut.gltf", embedded_gltf(r#"[{"mesh":0}]"#)),
        ("cut.3mf", threemf::sample()),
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
fn a_texture_cannot_hold_a_larger_frame_than_it_announces() {
    let gif =
        b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\xff\xff\xff\xff\0\x02\x02D\x01\0;";
    let error = crate::images::ImageDecoder::default().decode("a.gif", gif).unwrap_err();
    assert!(error.to_string().contains("limit"), "{error}");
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
        formats::read(&files, model, Purpose::Import).unwrap();
        assert_eq!(Vec::from_iter(asked.try_iter()), expected);
    }
}

#[test]
fn the_default_centre_counts_long_lines_and_only_announced_facets() {
    let model =
        open("a.obj", "v 0 0 0\nv 2 0 0\nv 0 4 0\nv 8 0 0\nv 0 0 9\nf 1 2 3\nl 1 2 4\nl 1 5\n");
    assert_eq!([model.centre, model.default_centre], [[1.0, 2.0, 0.0], [4.0, 2.0, 0.0]]);

    let mut stl = [vec![0; 80], 1_u32.to_le_bytes().into()].concat();
    for scale in [1.0, 3.0] {
        let corners = TRIANGLE.as_flattened().iter().flat_map(|x| (x * scale).to_le_bytes());
        stl.extend([0; 12].into_iter().chain(corners).chain([0; 2]));
    }
    let model = open("a.stl", stl);
    assert_eq!([model.centre, model.default_centre], [[3.0, 6.0, 0.0], [1.0, 2.0, 0.0]]);
}
