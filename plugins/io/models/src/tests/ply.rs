//! Tests of the PLY reader.

use super::{base_pixel, binary_ply, counts, encode_image, open, read, red_png};

const VERTICES: &str = "element vertex 4\nproperty float x\nproperty float y\nproperty float z\n";
const SQUARE: &str = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n";
const FACES: &str = "element face 1\nproperty list uchar int vertex_indices\n";

fn ply(header: &str, data: &str) -> String {
    format!("ply\nformat ascii 1.0\n{VERTICES}{header}end_header\n{SQUARE}{data}")
}

#[test]
fn a_square_reads_however_it_was_written() {
    let plain = ply(FACES, "4 0 1 2 3\n");
    for text in [
        plain.replace('\n', "\n\n  "),
        plain.replace('\n', "\r"),
        plain.replace("1.0\n", "1.0\nCreated by Blender3D 247\n"),
        plain.replace("1 1 0\n", "1,0 1,0 0,0 7 7\n"),
        format!("\u{feff}{}", plain.trim().to_uppercase().replace("END_HEADER", "end_header")),
        ply("element tristrips 1\nproperty list int int vertex_indices\n", "5 0 1 3 2 -1\n"),
    ] {
        let model = open("a.ply", &text);
        assert_eq!((counts(&model), model.max), ([2, 0, 0], [1.0, 1.0, 0.0]), "{text}");
    }
}

#[test]
fn binary_data_may_start_with_a_line_feed_after_a_header_of_carriage_returns() {
    let header = "ply\rformat binary_big_endian 1.0\relement vertex 1\rproperty uchar x\rproperty short y\r\
        property char z\rend_header\r";
    assert_eq!(
        open("a.ply", [header.as_bytes(), &[10, 1, 2, 255]].concat()).max,
        [10.0, 258.0, -1.0]
    );
}

#[test]
fn vertices_alone_are_points_and_edges_are_lines() {
    assert_eq!(counts(&open("a.ply", ply(&FACES.replace('1', "0"), ""))), [0, 0, 4]);
    let edges = "element edge 2\nproperty int vertex1\nproperty int vertex2\nelement extra 1\nproperty int a\n";
    let model = open("a.ply", ply(edges, "0 1\n1 2\n5\n"));
    assert_eq!(counts(&model), [0, 2, 0]);
    assert_eq!(model.warnings.as_slice(), ["a.ply: left out: the element \"extra\""]);
}

#[test]
fn a_property_that_is_not_shown_is_named_and_so_is_an_alpha_that_is_not_opaque() {
    let names = ["red", "green", "blue", "alpha", "quality"];
    let header = FACES.to_owned() + &names.map(|name| format!("property uchar {name}\n")).concat();
    for (alpha, named) in [(255, ""), (100, "the property \"alpha\", ")] {
        let model = open("a.ply", ply(&header, &format!("3 0 1 2 9 8 7 {alpha} 1\n")));
        assert_eq!(model.meshes[0].vertices[0].colour, [9, 8, 7, 255]);
        assert_eq!(model.warnings[0], format!("a.ply: left out: {named}the property \"quality\""));
    }
}

#[test]
fn each_face_has_its_own_texture() {
    let header = format!(
        "comment TextureFile red.png\ncomment TextureFile my blue.png\n{}property list uchar float texcoord\n\
        property int texnumber\n",
        FACES.replace('1', "2")
    );
    let text = ply(&header, "3 0 1 2 6 0 0 1 0 1 1 1\n3 0 2 3 6 0 0 1 1 0 1 0\n");
    let blue = encode_image([0, 0, 255, 255], image::ImageFormat::Png);
    let model =
        read(&[("a.ply", text.as_bytes()), ("red.png", &red_png()), ("my blue.png", &blue)])
            .unwrap();
    assert_eq!(
        [base_pixel(&model, 0), base_pixel(&model, 1)],
        [[255, 0, 0, 255], [0, 0, 255, 255]]
    );
    assert_eq!(model.meshes[1].vertices[1].position, [0.5, -0.5, 0.0]);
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
fn ply_passes_over_elements_that_have_no_properties() {
    let empty = String::from_iter((0..2000).map(|nth| format!("element e{nth} 10000000\r\n")));
    let mut ply = binary_ply();
    let start = "ply\r\nformat binary_little_endian 1.0\r\n".len();
    ply.splice(start..start, empty.bytes());
    ply.append(&mut vec![0; 10_000_000]);
    assert_eq!(read(&[("a.ply", &ply)]).unwrap().triangles(), 1);
}
