//! Tests of the VRML reader: its nodes, its limits, its error messages and exporters' quirks.

use crate::tests::{area, base_pixel, counts, gzip, read, red_png};
use madake_world::models::{AlphaMode, Model, Wrap};
use nalgebra::Vector3;

const HEADER: &str = "#VRML V2.0 utf8\n";
const CUBE: &str = "Shape { geometry Box {} }";

fn file(text: &str) -> Vec<u8> {
    format!("{HEADER}{text}").into_bytes()
}

fn world(text: &str) -> Model {
    read(&[("a.wrl", &file(text))]).unwrap()
}

fn error_of(text: &str) -> String {
    read(&[("a.wrl", &file(text))]).unwrap_err().to_string()
}

#[track_caller]
fn assert_bounds(model: &Model, expected: [[f64; 3]; 2]) {
    let found = [model.min, model.max];
    let mut errors = found.as_flattened().iter().zip(expected.as_flattened());
    assert!(errors.all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
}

/// For each triangle, its normal scaled to twice its area, and its first corner.
fn triangles(model: &Model) -> impl Iterator<Item = [Vector3<f32>; 2]> {
    model.meshes.iter().flat_map(|mesh| {
        mesh.triangles().iter().map(|triangle| {
            let [a, b, c] =
                triangle.map(|index| Vector3::from(mesh.vertices[index as usize].position));
            [(b - a).cross(&(c - a)), a]
        })
    })
}

#[test]
fn a_transform_scales_turns_and_shifts_about_its_centre() {
    let fields = "center 1 0 0 scale 3 1 1 scaleOrientation 0 0 2 1.5707963 \
        rotation 1 0 0 1.5707963 translation 10 0 0";
    let model = world(&format!("Transform {{ {fields} children {CUBE} }}"));
    assert_bounds(&model, [[9.0, -1.0, -3.0], [11.0, 1.0, 3.0]]);
    let model = world(&format!(
        "Transform {{ center 1 0 0 scale 3 1 1 rotation 0 0 0 0 children {CUBE} }}"
    ));
    assert_bounds(&model, [[-5.0, -1.0, -1.0], [1.0, 1.0, 1.0]]);
}

#[test]
fn primitives_are_closed_face_outwards_and_have_their_volumes() {
    use std::f32::consts::PI;
    for (geometry, expected, corner) in [
        ("Box { size 1 2 3 }", 6.0, [0.5, 1.0, 1.5]),
        ("Sphere { radius 2 }", 32.0 * PI / 3.0, [2.0; 3]),
        ("Cylinder { radius 2 height 1 }", 4.0 * PI, [2.0, 0.5, 2.0]),
        ("Cone { height 3 }", PI, [1.0, 1.5, 1.0]),
    ] {
        let model = world(&format!("Shape {{ geometry {geometry} }}"));
        assert_bounds(&model, [corner.map(|number: f64| -number), corner]);
        let found = volume(&model);
        assert!((found / expected - 1.0).abs() < 0.02, "{geometry}: {found}");
        assert!(triangles(&model).all(|[area, corner]| area.dot(&corner) > 0.0), "{geometry}");
    }
    assert_eq!(world("Shape { geometry Cylinder { side FALSE top FALSE } }").triangles(), 32);
}

fn volume(model: &Model) -> f32 {
    triangles(model).map(|[area, corner]| area.dot(&corner) / 6.0).sum()
}

#[test]
fn an_extrusion_follows_its_spine_and_faces_outwards() {
    let extrusion = |fields: &str| world(&format!("Shape {{ geometry Extrusion {{ {fields} }} }}"));
    for (fields, bounds, expected) in [
        ("", [[-1.0, 0.0, -1.0], [1.0, 1.0, 1.0]], 4.0),
        ("spine [ 0 0 0, 1 0 0, 3 0 0 ] scale 1 2", [[0.0, -1.0, -2.0], [3.0, 1.0, 2.0]], 24.0),
        ("spine [ 0 0 0, 0 -3 0 ] scale [ 1 1, 0 0 ]", [[-1.0, -3.0, -1.0], [1.0, 0.0, 1.0]], 4.0),
    ] {
        let model = extrusion(fields);
        assert_bounds(&model, bounds);
        assert!((volume(&model) - expected).abs() < 1e-4, "{fields}: {}", volume(&model));
    }
    let ring =
        extrusion("spine [ 5 0 0, 0 0 5, -5 0 0, 0 0 -5, 5 0 0 ] beginCap FALSE endCap FALSE");
    assert_bounds(&ring, [[-6.0, -1.0, -6.0], [6.0, 1.0, 6.0]]);
    assert!((volume(&ring) - 80.0).abs() < 1e-3, "{}", volume(&ring));
}

#[test]
fn an_elevation_grid_faces_up_and_is_smoothed_up_to_its_crease_angle() {
    let grid = |angle: f64| {
        world(&format!(
            "Shape {{ geometry ElevationGrid {{ xDimension 3 zDimension 2 xSpacing 4 zSpacing 2
            height [ 0 3 0 0 3 0 ] creaseAngle {angle} }} }}"
        ))
    };
    assert_bounds(&grid(0.0), [[0.0; 3], [8.0, 3.0, 2.0]]);
    assert!(area(&grid(0.0)) == 20.0 && triangles(&grid(0.0)).all(|[area, _]| area.y > 0.0));
    assert_eq!([1.2, 1.4].map(|angle| grid(angle).meshes[0].vertices.len()), [8, 6]);
}

#[test]
fn lines_and_points_take_the_emissive_colour() {
    let model = world(
        "Shape { appearance DEF red Appearance { material Material { emissiveColor 1 0 0 } } geometry IndexedLineSet {
        coord DEF points Coordinate { point [ 0 0 0, 1 0 0, 1 1 0 ] } coordIndex [ 0 1 2 -1 0 2 ] } }
        Shape { appearance USE red geometry PointSet { coord USE points } }",
    );
    assert_eq!(counts(&model), [0, 3, 3]);
    assert!(model.meshes.iter().all(|mesh| mesh.material.colour.unwrap() == [1.0, 0.0, 0.0, 1.0]));
}

#[test]
fn a_texture_has_its_alpha_its_wrap_its_transform_and_default_coordinates() {
    let model = world(
        "Shape { appearance Appearance { texture PixelTexture { image 1 2 4 0xFF0000FF 0x00FF0080 repeatT FALSE }
        textureTransform TextureTransform { scale 2 1 translation 1 0 } }
        geometry IndexedFaceSet { coord Coordinate { point [ 0 0 0, 0 0 4, 0 2 0 ] } coordIndex [ 0 1 2 ] } }",
    );
    let mesh = &model.meshes[0];
    let map = &mesh.material.maps[0];
    assert_eq!(
        (base_pixel(&model, 0), mesh.material.alpha_mode),
        ([0, 255, 0, 128], AlphaMode::Blend)
    );
    assert_eq!((map.wrap, map.transform[0]), ([Wrap::Repeat, Wrap::Clamp], [2.0, 0.0, 2.0]));
    assert_eq!(
        Vec::from_iter(mesh.vertices.iter().map(|vertex| vertex.uv)),
        [[0.0, 1.0], [1.0, 1.0], [0.0, 0.5]]
    );
}

#[test]
fn prototypes_nest_pass_their_fields_on_and_keep_their_own_names() {
    let model = world(
        "DEF part Shape { geometry Sphere {} }
        PROTO Brick [ field SFVec3f size 2 2 2 eventIn SFBool poke ] {
            DEF part Shape { geometry Box { size IS size } } TimeSensor {}
        }
        PROTO Shelf [ exposedField SFVec3f at 0 5 0 field SFVec3f size 4 4 4 field MFNode load [] ] {
            Transform { translation IS at children [ Brick { size IS size } Group { children IS load } ] }
        }
        Shelf { at 20 0 0 load Shelf { size 2 2 2 load USE part } }",
    );
    assert_bounds(&model, [[-1.0, -2.0, -2.0], [22.0, 6.0, 2.0]]);
    assert_eq!((model.triangles(), model.meshes.len(), model.warnings.len()), (2 * 960 + 24, 1, 0));
}

#[test]
fn switch_and_lod_show_one_child_and_unsupported_nodes_are_named() {
    let model = world(&format!(
        r#"EXTERNPROTO Nurbs [ field SFInt32 order ] "nurbs.wrl"
        Switch {{ choice {CUBE} }} Switch {{ whichChoice 1 choice [ Fog {{}} {CUBE} ] }}
        LOD {{ level [ {CUBE} {CUBE} ] }} Nurbs {{}} Shape {{ geometry Text {{ string "a \"}} # b" }} }}
        DEF 1st Script {{ eventIn SFTime go field SFNode me USE 1st url "javascript: {{" }}
        Inline {{ url "http://example.org/b.wrl" }} ROUTE 1st.a TO 1st . go"#
    ));
    assert_eq!(model.triangles(), 24);
    let warning = "a.wrl: left out: Inline from the web, Nurbs, Script, Text";
    assert_eq!(model.warnings.as_slice(), [warning]);
    assert!(error_of("Shape { geometry Text {} }").contains("Text"));
}

#[test]
fn a_concave_face_keeps_its_area_and_its_side() {
    for (ccw, sign) in [("TRUE", 1.0), ("FALSE", -1.0)] {
        for (order, side) in [("0 1 2 3 4 5", 1.0), ("0 5 4 3 2 1", -1.0)] {
            let model = world(&format!(
                "Shape {{ geometry IndexedFaceSet {{ convex FALSE ccw {ccw} coordIndex [ {order} ]
                coord Coordinate {{ point [ 2 1 0, 1 1 0, 1 2 0, 0 2 0, 0 0 0, 2 0 0 ] }} }} }}"
            ));
            let areas =
                Vec::from_iter(triangles(&model).map(|[area, _]| area.z * sign * side / 2.0));
            assert!(
                areas.iter().all(|area| *area >= 0.0) && areas.iter().sum::<f32>() == 3.0,
                "{areas:?}"
            );
        }
    }
}

#[test]
fn colours_go_by_corner_or_by_face_with_indices_or_without() {
    let colours = |binding: &str| {
        let model = world(&format!(
            "Shape {{ appearance Appearance {{ material Material {{ diffuseColor 0 0 1 transparency .25 }} }}
            geometry IndexedFaceSet {{ coord Coordinate {{ point [ 0 0 0 1 0 0 0 1 0 ] }} {binding}
            color Color {{ color [ 0 0 0, .2 0 0, 1 0 0 ] }} coordIndex [ 0 1 2 -1 2 1 0 -1 ] }} }}"
        ));
        let mesh = &model.meshes[0];
        let reds = mesh
            .triangles()
            .as_flattened()
            .iter()
            .map(|index| mesh.vertices[*index as usize].colour[0]);
        (Vec::from_iter(reds), mesh.material.colour.unwrap(), model.warnings.len())
    };
    let white = [1.0, 1.0, 1.0, 0.75];
    assert_eq!(colours(""), (vec![0, 51, 255, 255, 51, 0], white, 0));
    assert_eq!(colours("colorIndex [ 2 2 1 -1 0 0 1 ]").0, [255, 255, 51, 0, 0, 51]);
    assert_eq!(colours("colorPerVertex FALSE").0, [0, 0, 0, 51, 51, 51]);
    assert_eq!(colours("colorPerVertex FALSE colorIndex [ 2 0 ]").0, [255, 255, 255, 0, 0, 0]);
    assert_eq!(colours("colorIndex [ 7 ]"), (vec![255; 6], [0.0, 0.0, 1.0, 0.75], 1));
}

#[test]
fn inlined_files_and_textures_are_found_from_the_file_that_names_them() {
    let textured = r#"Shape { geometry Box {} appearance Appearance { texture ImageTexture { url "..\red.png" } } }"#;
    let model = read(&[
        ("m/a.wrl.gz", &gzip(&file(r#"Inline { url [ "gone.wrl" "parts/my%20b.wrz" ] }"#))),
        ("m/parts/my b.wrz", &gzip(&file(r#"DEF c Inline { url "./c.wrl" } USE c"#))),
        ("m/parts/c.wrl", textured.as_bytes()),
        ("m/red.png", &red_png()),
    ]);
    let model = model.unwrap();
    assert_eq!(
        model.paths.as_slice(),
        ["m/a.wrl.gz", "m/parts/my b.wrz", "m/parts/c.wrl", "m/red.png"]
    );
    assert!(model.triangles() == 24 && base_pixel(&model, 0) == [255, 0, 0, 255]);
    assert!(error_of(r#"Inline { url "gone.wrl" }"#).contains("gone.wrl"));
    for private in ["../b.wrl", ".hidden/b.wrl", "b.txt"] {
        let inline = file(&format!("Inline {{ url {private:?} }}"));
        assert!(read(&[("a.wrl", &inline), (private, &file(CUBE))]).is_err());
    }
}

#[test]
fn a_node_names_a_module_and_its_children_are_for_other_viewers() {
    let model = world(&format!(
        r#"Transform {{ translation 1 2 3 rotation 0 1 0 1 scale 5 5 5 children [
        DEF scout Anchor {{ url "https://example.org/drone.bar#digest=00" parameter [ "size=0.5" "hue=red" ] children {CUBE} }}
        Inline {{ url "modules/ball.bar" }} ] }}"#
    ));
    let [scout, ball] = model.inhabitants.as_slice() else { panic!("{model:?}") };
    assert_eq!([&scout.name, &scout.config], ["scout", r#"{"size":0.5,"hue":"red"}"#]);
    assert_eq!(
        [&scout.source, &ball.source],
        ["https://example.org/drone.bar#digest=00", "modules/ball.bar"]
    );
    let expected = madake_world::Pose::at([1.0, 2.0, 3.0]).turned([0.0, 1.0, 0.0]);
    assert!(ball.pose.distance_to(expected).max(ball.pose.angle_to(expected)) < 1e-7);
    assert_eq!(model.triangles(), 0);
}

#[test]
fn errors_give_the_line_however_lines_end() {
    for (text, message) in [
        ("Group {\n children [\n Shape { ] }", "line 4 of a.wrl has \"]\""),
        ("WorldInfo { info \"a\nb\" }\n# c\nUSE nobody", "line 5 of a.wrl has \"nobody\""),
        ("Coordinate { point [ 1 2\n3,0.0.1 ] }", "line 3 of a.wrl has \"0.0.1\""),
        ("\nTransform { scale 1 2 }", "line 3 of a.wrl has a Transform whose scale has 2"),
        (
            "Shape {\ngeometry IndexedFaceSet { coordIndex [ 0 1 2 ] } }",
            "line 3 of a.wrl has a shape that names point 0",
        ),
        ("WorldInfo {\ntitle \"a }", "line 3 of a.wrl has a string with no end"),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let saved = format!("\u{feff}{HEADER}{text}").replace('\n', end);
            let error = read(&[("a.wrl", saved.as_bytes())]).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
    for (bytes, remedy) in [(CUBE, "#VRML V2.0 utf8"), ("#VRML V1.0 ascii", "VRML V1.0; export")] {
        assert!(read(&[("a.wrl", bytes.as_bytes())]).unwrap_err().to_string().contains(remedy));
    }
}

#[test]
fn cycles_runaway_nesting_and_bombs_are_refused() {
    let inline = |name: &str| file(&format!("Inline {{ url {name:?} }}"));
    let error = read(&[("a.wrl", &inline("b.wrl")), ("b.wrl", &inline("a.wrl"))]).unwrap_err();
    assert!(error.to_string().contains("a.wrl > b.wrl > a.wrl"), "{error}");

    let chain = |count, link: &dyn Fn(usize) -> String| String::from_iter((0..count).map(link));
    let nest = |depth| format!("{}{CUBE}{}", "Group { children ".repeat(depth), "}".repeat(depth));
    assert_eq!(world(&nest(198)).triangles(), 12);
    let doubling = |leaf: &str, count| {
        let link = |n| format!("DEF n{} Group {{ children [ USE n{n} USE n{n} ] }}", n + 1);
        format!("DEF n0 {leaf} {}", chain(count, &link))
    };
    let uses = chain(50_000, &|n| format!("DEF n{} Group {{ children USE n{n} }}", n + 1));
    let prototypes = chain(1000, &|n| format!("PROTO P{} [] {{ P{n} {{}} }}", n + 1));
    for (text, message) in [
        (nest(199), "200 deep"),
        (nest(100_000), "200 deep"),
        ("PROTO P [] { ".repeat(100_000), "200 deep"),
        (format!("DEF n0 {CUBE} {uses}"), "200 deep"),
        (format!("{prototypes} P1000 {{}}"), "200 deep"),
        (doubling(&format!("Anchor {{ url [{}] }}", "\"\" ".repeat(9999)), 10), "1000000 groups"),
        (format!("ROUTE a.b TO {}", ". ".repeat(100_000)), "in place of a node"),
        (doubling("Shape { geometry Sphere {} }", 16), "5000000 triangles"),
    ] {
        assert!(error_of(&text).contains(message), "{message}");
    }
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(400);
    assert!(read(&[("a.wrz", &bomb)]).unwrap_err().to_string().contains("100 times its size"));
}

#[test]
fn a_world_holds_a_million_nodes_and_names_ten_thousand_modules() {
    let uses = |name: &str, count| format!("USE {name} ").repeat(count);
    let nodes = |last: usize| {
        let row = format!("DEF row Group {{ children [ {} ] }}", uses("one", 999));
        format!("{CUBE} DEF one Group {{}} {row} {} {}", uses("row", 998), uses("one", last))
    };
    assert_eq!(world(&nodes(998)).triangles(), 12);
    assert!(error_of(&nodes(999)).contains("1000000 groups and shapes"));

    let modules = |more: usize| format!(r#"DEF a Inline {{ url "a.bar" }} {}"#, uses("a", more));
    assert_eq!(world(&modules(9999)).inhabitants.len(), 10_000);
    assert!(error_of(&modules(10_000)).contains("10000 modules"));
}

#[test]
fn quirks_of_exporters_are_accepted() {
    let triangle = |points: &str, end: &str| {
        let coord = format!("coord Coordinate {{ point [ {points} ] }}");
        format!("Shape {{ geometry IndexedFaceSet {{ {coord} coordIndex [ 0 2 3 {end} ] }} }}")
    };
    for text in [
        triangle("0 0 0,\n-1.#IND 1.#QNAN0 -nan(ind),\n1 0 0,\n0 1 0,\n5 6 7", "-1"),
        format!("DEF 部品\u{3000}1 {}", triangle("0 0 0 9 9 9 1 0 0 0 1 0", "0xFFFFFFFF")),
        format!("LOD {{ children {} }}", triangle("0 0 0 9 9 9 1 0 0 0 1 0", "")),
        format!(
            "PROTO A [] {{ {} }} PROTO B [] {{ PROTO A [] {{ {CUBE} }} A {{}} }} A {{}}",
            triangle("0 0 0 9 9 9 1 0 0 0 1 0", "")
        ),
    ] {
        assert_bounds(&world(&text), [[0.0; 3], [1.0, 1.0, 0.0]]);
    }
    assert!(error_of(&triangle("0 0 0 9 9 9 1 0 0 0 1 0 1", "")).contains("three numbers"));
}

#[test]
fn commas_are_decimal_only_where_no_separator_would_be() {
    let cases = [
        ("0,0 0,0 0,0, 1,50 0,0 0,0, 0,0 2,05 -0,5", [1.5, 2.05, 0.0]),
        ("0 0 0, 1,5 0 0, 0 2 0", [1.5, 2.0, 0.0]),
        ("0 0 0,1 0 0,0 2 0", [1.0, 2.0, 0.0]),
        ("0,0,0, 1,0,0, 0,2,0", [1.0, 2.0, 0.0]),
        ("0,0 0 1.5,0 0 0,2 0", [1.5, 2.0, 0.0]),
    ];
    for (points, max) in cases {
        let faces = format!("coord Coordinate {{ point [{points}] }} coordIndex [0,1,2,-1]");
        let model = world(&format!("Shape {{ geometry IndexedFaceSet {{ {faces} }} }}"));
        assert_eq!((model.triangles(), model.max), (1, max), "{points}");
    }
}

#[test]
fn generated_surfaces_do_not_move_the_default_centre() {
    let model = world(&format!(
        "{CUBE} Transform {{ translation 10 0 0 children Shape {{ geometry Extrusion {{}} }} }}"
    ));
    assert_eq!([model.centre, model.default_centre], [[5.0, 0.0, 0.0], [0.0; 3]]);
}
