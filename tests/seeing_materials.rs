//! How models look, checked by the pixels of screenshots.

use crate::support::User;
use crate::support::participant::Participant;
use crate::support::pictures::{self, find};
use image::{RgbImage, Rgba, RgbaImage};
use serde_json::{Value, json};

const RED: [u8; 3] = [230, 20, 20];
const GREEN: [u8; 3] = [20, 200, 20];
const BLUE: [u8; 3] = [20, 20, 230];
const YELLOW: [u8; 3] = [230, 230, 20];
/// The distance between the models of a [`Row`], in metres.
const SPACING: f32 = 8.0;
const SQUARE: [[f32; 2]; 6] =
    [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0], [1.0, 1.0], [0.0, 1.0]];

/// The initial of a pixel's hue, `w` for a grey or bone colour, or `.` for the black background.
fn hue(pixel: [u8; 3]) -> char {
    let brightest = *pixel.iter().max().unwrap();
    match pixel.map(|channel| channel > brightest / 3 * 2) {
        _ if brightest < 25 => '.',
        [true, false, false] => 'r',
        [false, true, false] => 'g',
        [false, false, true] => 'b',
        [true, true, false] => 'y',
        _ => 'w',
    }
}

/// Models side by side, each of which fills a square of 1 m as seen from the front.
struct Row {
    user: User,
    files: Vec<String>,
}

impl Row {
    /// The first model is a plain square, which shows where the others are in their pictures.
    fn new() -> Self {
        let mut row = Self { user: User::new(), files: Vec::new() };
        for (name, green, blue) in
            [("quad.png", 255, 255), ("holes.png", 0, 0), ("veil.png", 100, 160)]
        {
            let texel = |x, y| {
                let quarters = [(RED, 255), (GREEN, green), (BLUE, blue), (YELLOW, 255)];
                let ([r, g, b], alpha) = quarters[usize::from(x >= 32) + 2 * usize::from(y >= 32)];
                Rgba([r, g, b, alpha])
            };
            RgbaImage::from_fn(64, 64, texel).save(row.user.path(name)).unwrap();
        }
        row.add_obj("Kd 1 1 1");
        row
    }

    fn x(&self) -> f32 {
        SPACING * self.files.len() as f32
    }

    fn add(&mut self, extension: &str, text: impl AsRef<[u8]>) -> usize {
        self.files.push(format!("m{}.{extension}", self.files.len()));
        self.user.write(self.files.last().unwrap(), text);
        self.files.len() - 1
    }

    fn add_obj(&mut self, material: &str) -> usize {
        let library = format!("{}.mtl", self.files.len());
        self.user.write(&library, format!("newmtl m\n{material}\n"));
        let corners =
            SQUARE.map(|[u, v]| format!("v {} {v} 0\nvt {u} {v}\n", self.x() + u)).concat();
        self.add(
            "obj",
            format!("mtllib {library}\nusemtl m\n{corners}f 1/1 2/2 3/3\nf 4/4 5/5 6/6\n"),
        )
    }

    /// Adds a glTF file of `parts`, each with its corners and its material. The textures are
    /// `quad.png`, the same clamped, the same mirrored, and `veil.png`. Set 1 of the texture
    /// coordinates runs to 2.
    fn add_gltf(&mut self, parts: &[(Vec<[f32; 3]>, Value)]) -> usize {
        let buffer = format!("{}.bin", self.files.len());
        let (mut bytes, mut accessors, mut primitives) = (Vec::new(), Vec::new(), Vec::new());
        for (nth, (corners, _)) in parts.iter().enumerate() {
            for (offset, shape) in [(0, "VEC3"), (12, "VEC2"), (20, "VEC2")] {
                accessors.push(json!({
                    "bufferView": 0, "byteOffset": bytes.len() + offset, "componentType": 5126,
                    "count": corners.len(), "type": shape,
                }));
            }
            let vertices =
                corners.iter().flat_map(|&[x, y, z]| [x, y, z, x, 1.0 - y, 2.0 * x, 2.0 - 2.0 * y]);
            bytes.extend(vertices.flat_map(f32::to_le_bytes));
            let attributes = json!({ "POSITION": 3 * nth, "TEXCOORD_0": 3 * nth + 1, "TEXCOORD_1": 3 * nth + 2 });
            let mode = if corners.len() == 2 { 1 } else { 4 };
            primitives.push(json!({ "attributes": attributes, "material": nth, "mode": mode }));
        }
        let document = json!({
            "asset": { "version": "2.0" },
            "nodes": [{ "mesh": 0, "translation": [self.x(), 0, 0] }],
            "meshes": [{ "primitives": primitives }],
            "materials": Vec::from_iter(parts.iter().map(|(_, material)| material)),
            "accessors": accessors,
            "bufferViews": [{ "buffer": 0, "byteLength": bytes.len(), "byteStride": 28 }],
            "buffers": [{ "uri": buffer, "byteLength": bytes.len() }],
            "images": [{ "uri": "quad.png" }, { "uri": "veil.png" }],
            "samplers": [{ "wrapS": 33071, "wrapT": 33071 }, { "wrapS": 33648, "wrapT": 33648 }],
            "textures": [{ "source": 0 }, { "source": 0, "sampler": 0 }, { "source": 0, "sampler": 1 }, { "source": 1 }],
        });
        self.user.write(&buffer, bytes);
        self.add("gltf", document.to_string())
    }

    fn add_card(&mut self, material: Value) -> usize {
        self.add_gltf(&[(card(0.0), material)])
    }

    /// Hosts the models, and has a guest join, who has only what the host has published.
    fn show(&self, options: &[&str]) -> ShownScene {
        let files = Vec::from_iter(self.files.iter().map(String::as_str));
        let (host, link) = self.user.host(&[&files[..], &["--units", "m", "--up", "y"]].concat());
        let user = User::new();
        let settings =
            ["--untrusted", "once", "--size", "400x200", "--set", "viewer.background=black"];
        let mut guest = user.start(&[&["open", &link], &settings[..], options].concat());
        guest.await_live(&Vec::from_iter(files.iter().map(|file| file.split('.').next().unwrap())));
        let mut viewing = ShownScene { host, guest, user, square: [0.0; 4] };
        viewing.square = find(&viewing.picture(0), |pixel| hue(pixel) != '.').1;
        viewing
    }
}

struct ShownScene {
    host: Participant,
    guest: Participant,
    user: User,
    /// Where the square of 1 m is, as fractions of the picture.
    square: [f64; 4],
}

impl ShownScene {
    fn picture(&mut self, model: usize) -> RgbImage {
        let x = SPACING * model as f32 + 0.5;
        self.guest.tell(json!({ "do": "view", "eye": [x, 0.5, 3], "target": [x, 0.5, 0] }));
        pictures::take(&self.user, &mut self.guest)
    }

    /// The pixels at the centres of `side` by `side` cells of the square, in rows from the top.
    fn pixels(&mut self, model: usize, side: u32) -> Vec<[u8; 3]> {
        let picture = self.picture(model);
        let [left, top, right, bottom] = self.square;
        let at = |from: f64, to: f64, cell: u32, length: u32| {
            ((from + (to - from) * (f64::from(cell) + 0.5) / f64::from(side)) * f64::from(length))
                as u32
        };
        let pixel = |cell| {
            picture[(
                at(left, right, cell % side, picture.width()),
                at(top, bottom, cell / side, picture.height()),
            )]
                .0
        };
        (0..side * side).map(pixel).collect()
    }

    fn hues(&mut self, model: usize, side: u32) -> String {
        let hues = Vec::from_iter(self.pixels(model, side).into_iter().map(hue));
        Vec::from_iter(hues.chunks(side as usize).map(String::from_iter)).join(" ")
    }
}

fn card(z: f32) -> Vec<[f32; 3]> {
    SQUARE.map(|[x, y]| [x, y, z]).to_vec()
}

/// A cube about the middle of the square, with its faces outwards.
fn cube(edge: f32) -> Vec<[f32; 3]> {
    let mut corners = Vec::new();
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 1.0), (axis, -1.0)]) {
        for [u, v] in SQUARE {
            let mut offset = [side * (u - 0.5), v - 0.5, side / 2.0];
            offset.rotate_right(axis);
            corners.push([0.5 + offset[0] * edge, 0.5 + offset[1] * edge, offset[2] * edge]);
        }
    }
    corners
}

fn matt(pbr: Value, others: Value) -> Value {
    let mut material = others;
    material["pbrMetallicRoughness"] = pbr;
    material["pbrMetallicRoughness"]["metallicFactor"] = 0.into();
    material
}

fn veil(colour: [u8; 3]) -> Value {
    let pbr = json!({ "baseColorFactor": [colour[0], colour[1], colour[2], 0.5] });
    matt(
        pbr,
        json!({ "alphaMode": "BLEND", "doubleSided": true, "extensions": { "KHR_materials_unlit": {} } }),
    )
}

#[track_caller]
fn assert_near(found: [u8; 3], expected: [u8; 3]) {
    assert!(
        found.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= 3),
        "{found:?} for {expected:?}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn gltf_materials_look_as_specified() {
    let mut row = Row::new();
    let textured = |index, set, others| {
        matt(json!({ "baseColorTexture": { "index": index, "texCoord": set } }), others)
    };
    let unlit =
        row.add_card(textured(0, 0, json!({ "extensions": { "KHR_materials_unlit": {} } })));
    let glowing =
        json!({ "emissiveFactor": [1, 1, 1], "emissiveTexture": { "index": 0, "texCoord": 1 } });
    let black = json!({ "baseColorFactor": [0, 0, 0, 1], "baseColorTexture": { "index": 0 } });
    let red = matt(json!({ "baseColorFactor": [1, 0, 0, 1] }), json!({}));
    let glass = matt(
        json!({ "roughnessFactor": 0 }),
        json!({ "extensions": { "KHR_materials_transmission": { "transmissionFactor": 1 } } }),
    );
    let inwards = Vec::from_iter(cube(1.0).into_iter().rev());
    let white = matt(json!({}), json!({}));
    let expected = [
        (row.add_card(matt(black, glowing)), 4, "rgrg byby rgrg byby"),
        (row.add_card(textured(1, 1, json!({}))), 4, "rggg byyy byyy byyy"),
        (row.add_card(textured(2, 1, json!({}))), 4, "rggr byyb byyb rggr"),
        (row.add_card(textured(3, 0, json!({}))), 2, "rg by"),
        (row.add_card(textured(3, 0, json!({ "alphaMode": "MASK" }))), 2, "r. by"),
        (
            row.add_card(textured(3, 0, json!({ "alphaMode": "MASK", "alphaCutoff": 0.75 }))),
            2,
            "r. .y",
        ),
        (row.add_gltf(&[(cube(1.0), glass), (cube(0.4), red.clone())]), 1, "r"),
        (row.add_gltf(&[(inwards, white), (cube(0.3), red.clone())]), 3, "www wrw www"),
    ];
    let line = row.add_gltf(&[(vec![[0.0, 0.0, 0.0], [1.0, 1.0, 0.0]], red)]);

    let mut viewing = row.show(&[]);
    for (found, expected) in viewing.pixels(unlit, 2).into_iter().zip([RED, GREEN, BLUE, YELLOW]) {
        assert_near(found, expected);
    }
    for (model, side, hues) in expected {
        assert_eq!(viewing.hues(model, side), hues, "model {model}");
    }
    let (share, bounds) = find(&viewing.picture(line), |pixel| hue(pixel) == 'r');
    assert!(
        share < 0.02 && bounds.iter().zip(viewing.square).all(|(a, b)| (a - b).abs() < 0.02),
        "{share} {bounds:?}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn textures_colours_and_points_of_the_other_formats_look_as_their_exporters_mean() {
    let mut row = Row::new();
    row.user.write("My Maps/My Tex.png", row.user.read("quad.png"));
    let vrml = |x: f32| {
        format!(
            "#VRML V2.0 utf8\nTransform {{ translation {x} 0 0 children Shape {{ appearance Appearance {{ material Material {{}}
            texture ImageTexture {{ url \"holes.png\" }} }} geometry IndexedFaceSet {{ coordIndex [ 0 1 2 3 ]
            coord Coordinate {{ point [ 0 0 0, 1 0 0, 1 1 0, 0 1 0 ] }} }} }} }}"
        )
    };
    let ply = |x: f32, header: &str, vertex_end: &str, faces: &str| {
        let corners = SQUARE.map(|[u, v]| format!("{} {v} 0 {vertex_end}\n", x + u)).concat();
        format!(
            "ply\nformat ascii 1.0\nelement vertex 6\nproperty float x\nproperty float y\nproperty float z\n{header}end_header\n{corners}{faces}"
        )
    };
    let two_textures = "comment TextureFile quad.png\ncomment TextureFile holes.png\nelement face 2\n\
        property list uchar int vertex_indices\nproperty list uchar float texcoord\nproperty int texnumber\n";
    let faces = "3 0 1 2 6 .2 .8 .2 .8 .2 .8 0\n3 3 4 5 6 .8 .2 .8 .2 .8 .2 1\n";
    let expected = [
        (row.add_obj("map_Kd \"my maps\\MY TEX.PNG\""), 2, "rg by"),
        (row.add_obj("map_Kd -o 0 0 0 -s 2 2 1 quad.png"), 4, "rgrg byby rgrg byby"),
        (row.add_obj("map_Kd holes.png\nmap_d holes.png"), 2, "r. .y"),
        (row.add("wrl", vrml(row.x())), 2, "r. .y"),
    ];
    let halves = row.add("ply", ply(row.x(), two_textures, "", faces));
    let from_slicer = row.add_obj("Ka .3 .28 .2\nKd .3 .28 .2\nKs .3 .28 .2\nillum 3");
    let bone = row.add_obj("Kd .9 .84 .6");
    let colours = "property uchar red\nproperty uchar green\nproperty uchar blue\n";
    let cloud = row.add("ply", ply(row.x(), colours, "20 200 20", ""));

    let mut viewing = row.show(&[]);
    for (model, side, hues) in expected {
        assert_eq!(viewing.hues(model, side), hues, "model {model}");
    }
    let quarters = viewing.pixels(halves, 2);
    assert_eq!([hue(quarters[0]), hue(quarters[3])], ['y', 'r']);
    assert_near(viewing.pixels(from_slicer, 1)[0], viewing.pixels(bone, 1)[0]);
    let dots = viewing.picture(cloud).pixels().filter(|pixel| pixel.0 == GREEN).count();
    assert!((4 * 12..4 * 30).contains(&dots), "four discs of five pixels across cover {dots}");
    assert!(
        !viewing.host.said().contains("left out") && !viewing.guest.said().contains("left out")
    );
}

/// What a black background looks like through veils of these colours, nearest first.
fn through(veils: &[[u8; 3]]) -> [u8; 3] {
    std::array::from_fn(|channel| {
        let light =
            veils.iter().rev().fold(0.0, |behind, veil| f64::from(veil[channel]).midpoint(behind));
        (255.0 * (1.055 * light.powf(1.0 / 2.4) - 0.055)).round() as u8
    })
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn see_through_surfaces_blend_in_order_when_nested_or_crossing() {
    let [red, green, blue] = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
    let mut row = Row::new();
    let nested =
        row.add_gltf(&[(cube(0.6), veil(green)), (cube(0.9), veil(red)), (cube(0.3), veil(blue))]);
    let slanted = |slope: f32| {
        Vec::from_iter(card(0.0).into_iter().map(|[x, y, _]| [x, y, slope * (x - 0.5)]))
    };
    let crossing = row.add_gltf(&[(slanted(0.2), veil(red)), (slanted(-0.2), veil(blue))]);
    let outer = row.add_gltf(&[(cube(0.9), veil(red))]);
    let inner = row.add_gltf(&[(cube(0.5), veil(blue))]);

    let mut viewing = row.show(&[]);
    assert_near(viewing.pixels(nested, 1)[0], through(&[red, green, blue, blue, green, red]));
    let halves = viewing.pixels(crossing, 2);
    assert_near(halves[0], through(&[blue, red]));
    assert_near(halves[1], through(&[red, blue]));
    let position = viewing.guest.object(&format!("m{outer}"))["position"].clone();
    viewing
        .guest
        .tell(json!({ "do": "place", "object": format!("m{inner}"), "position": position }));
    viewing.guest.await_object(&format!("m{inner}"), "position", position);
    assert_near(viewing.pixels(outer, 1)[0], through(&[red, blue, blue, red]));

    for multiview in ["viewer.multiview=false", "viewer.multiview=true"] {
        let picture = row.show(&["--stereo", "side-by-side", "--set", multiview]).picture(crossing);
        for eye in [0, 200] {
            let half = image::imageops::crop_imm(&picture, eye, 0, 200, 200).to_image();
            for expected in [through(&[blue, red]), through(&[red, blue])] {
                let is_near =
                    |pixel: [u8; 3]| pixel.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= 3);
                assert!(find(&half, is_near).0 > 0.01, "{multiview}, the eye at {eye}");
            }
        }
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn what_is_left_out_is_named_once_to_each_participant() {
    let mut row = Row::new();
    row.add_obj("map_Kd gone.png");
    let mut viewing = row.show(&[]);
    pictures::take(&row.user, &mut viewing.host);
    for participant in [&mut viewing.host, &mut viewing.guest] {
        participant.quit();
        assert_eq!(participant.said().lines().filter(|line| line.contains("gone.png")).count(), 1);
    }
}
