//! Reading model files that real tools have saved. The expected values come from trimesh and VTK.

use crate::support::{User, data};
use serde_json::{Value, json};

/// Each model's file name, triangle count and bounds, from the table in the test data's
/// `SOURCES.md`.
fn expected_values() -> Vec<(String, u64, Vec<f64>)> {
    let sources = std::fs::read_to_string(data("SOURCES.md")).unwrap();
    let answer = |row: &str| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let at = cells.iter().position(|cell| cell.contains(") to ("))?;
        let bounds =
            cells[at].split(['(', ')', ',']).filter_map(|number| number.trim().parse().ok());
        Some((cells[1].to_owned(), cells[at - 1].parse().ok()?, bounds.collect()))
    };
    sources.lines().filter_map(answer).collect()
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn triangles_and_bounds_are_right() {
    let user = User::new();
    let answers = expected_values();
    assert!(answers.len() >= 20);
    for (file, triangles, bounds) in answers {
        let info: Value =
            serde_json::from_str(&user.succeed(&["models", "info", &data(&file), "--json"]))
                .unwrap();
        assert_eq!((info["triangles"].as_u64(), bounds.len()), (Some(triangles), 6), "{file}");
        let found = ["min", "max"].iter().flat_map(|corner| info[corner].as_array().unwrap());
        for (found, expected) in found.zip(bounds) {
            // The expected values have six significant digits, or six decimals.
            assert!(
                (found.as_f64().unwrap() - expected).abs() <= 1e-6 + 5e-6 * expected.abs(),
                "{file}: {info}"
            );
        }
    }
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn a_robots_floor_is_found_inside_its_prototypes_and_a_fragment_needs_a_header() {
    let user = User::new();
    let floor = user.report(&["models", "info", &data("vrml/floor.wrl")]);
    assert_eq!(
        floor,
        json!({ "triangles": 12, "min": [-5.0, -5.0, -0.1], "max": [5.0, 5.0, 0.0], "area": floor["area"], "points": 0, "lines": 0, "space": null })
    );
    assert!((floor["area"].as_f64().unwrap() - 204.0).abs() < 1e-4);
    user.run(&["models", "info", &data("vrml/J1.no-header.wrl")])
        .failed_saying(&["#VRML V2.0 utf8"]);
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn a_real_file_cut_in_half_is_refused() {
    let user = User::new();
    for file in [
        "anatomy/hat_jaw.stl",
        "anatomy/jaw_mm_vtk.ascii.stl",
        "anatomy/jaw_mm_vtk.ply",
        "anatomy/jaw_mm_vtk.wrl",
        "gltf/BoxAnimated.glb",
    ] {
        let bytes = std::fs::read(data(file)).unwrap();
        user.write(file, &bytes[..bytes.len() / 2]);
        user.run(&["models", "info", file]).failed_saying(&["truncated"]);
    }
}
