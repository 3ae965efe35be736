//! Reading the files that exporters really write.

use crate::support::{FinishedCommand, User, data};
use serde_json::Value;

/// A report's minimum corner, and then its maximum.
fn bounds(info: &Value) -> Vec<f64> {
    let numbers = ["min", "max"].into_iter().flat_map(|corner| info[corner].as_array().unwrap());
    numbers.map(|number| number.as_f64().unwrap()).collect()
}

fn is_near(found: &[f64], expected: &[f64], tolerance: f64) -> bool {
    found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * (1.0 + b.abs()))
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn each_ordinary_case_has_its_triangles_and_bounds_and_only_a_wrong_count_is_warned_of() {
    let user = User::new();
    let cases = std::fs::read_to_string(data("ordinary/cases.tsv")).unwrap();
    assert!(cases.lines().count() > 30);
    for case in cases.lines().skip(1) {
        let [file, _, right_result, _] = Vec::from_iter(case.split('\t'))[..] else {
            panic!("{case}")
        };
        let finished = user.run(&["models", "info", &data(&format!("ordinary/{file}")), "--json"]);
        assert_eq!(finished.stderr.is_empty(), file != "count_low.stl", "{}", finished.stderr);
        let info: Value = serde_json::from_str(&finished.success()).unwrap();
        let figures = right_result.rsplit_once('(').map_or("", |(_, figures)| figures);
        if let Some((triangles, corners)) = figures.trim_end_matches(')').split_once(" triangles, ")
        {
            let expected = corners.replace(" to ", ",");
            let expected =
                Vec::from_iter(expected.split(',').map(|number| number.parse().unwrap()));
            assert!(
                info["triangles"] == triangles.parse::<u64>().unwrap()
                    && is_near(&bounds(&info), &expected, 1e-6),
                "{file}: {info}"
            );
        }
    }
}

#[test]
#[ignore = "needs MADAKE_TEST_PYTHON"]
fn every_encoding_that_vtk_writes_has_the_area_and_bounds_that_vtk_finds() {
    let user = User::new();
    let written =
        FinishedCommand::of(&mut user.python_command("vtk_files.py", &["write"])).success();
    let files: serde_json::Map<String, Value> = serde_json::from_str(&written).unwrap();
    assert!(files.len() > 80);
    for (file, expected) in files {
        let info = user.report(&["models", "info", &file]);
        let corners = [0, 2, 4, 1, 3, 5].map(|nth| expected["bounds"][nth].as_f64().unwrap());
        let areas = [&info, &expected].map(|report| report["area"].as_f64().unwrap());
        assert!(
            is_near(&bounds(&info), &corners, 1e-5) && is_near(&areas[..1], &areas[1..], 1e-5),
            "{file}: {info} {expected}"
        );
        assert_eq!(info["space"] == "RAS", expected["space"] == "RAS", "{file}");
    }
}

#[test]
#[ignore = "needs draco_encoder"]
fn a_mesh_that_dracos_own_encoder_compressed_keeps_its_shape() {
    let user = User::new();
    user.write_large_model("sheet.stl", 20);
    let original = user.report(&["models", "info", "sheet.stl"]);
    for level in [0, 7, 10] {
        user.shell(&format!("draco_encoder -i sheet.stl -o sheet.bin -qp 16 -cl {level}"));
        let length = user.read("sheet.bin").len();
        let draco = serde_json::json!({ "bufferView": 0, "attributes": { "POSITION": 0 } });
        let primitive = serde_json::json!({ "attributes": { "POSITION": 0 }, "indices": 1, "extensions": { "KHR_draco_mesh_compression": draco } });
        let document = serde_json::json!({
            "extensionsRequired": ["KHR_draco_mesh_compression"],
            "nodes": [{ "mesh": 0 }],
            "meshes": [{ "primitives": [primitive] }],
            "accessors": [{ "componentType": 5126, "type": "VEC3", "count": 441 }, { "componentType": 5123, "type": "SCALAR", "count": 2400 }],
            "bufferViews": [{ "buffer": 0, "byteLength": length }],
            "buffers": [{ "uri": "sheet.bin", "byteLength": length }],
        });
        user.write("sheet.gltf", document.to_string());
        let info = user.report(&["models", "info", "sheet.gltf"]);
        assert!(
            info["triangles"] == 800 && is_near(&bounds(&info), &bounds(&original), 2e-3),
            "{info} {original}"
        );
    }
}
