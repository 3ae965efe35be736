//! Scans as scanners and other programs write them, whole and damaged.

use crate::support::{User, data};
use serde_json::{Value, json};

#[track_caller]
fn assert_bounds(info: &Value, [min, max]: [&Value; 2], tolerance: f64) {
    for (corner, wanted) in [("min", min), ("max", max)] {
        for axis in 0..3 {
            let error = info[corner][axis].as_f64().unwrap() - wanted[axis].as_f64().unwrap();
            assert!(error.abs() < tolerance, "{info} has no {corner} of {wanted}");
        }
    }
}

#[test]
#[ignore = "needs the real CT series"]
fn real_series_have_their_known_bounds_voxel_and_surface() {
    let answers = json!([
        {
            "path": "ct/head-ge", "voxels": [512, 512, 28], "area": 244459,
            "centres": [[-125.0, -123.54, -73.34], [124.51, 113.08, 157.78]],
            "surface": [[-99.8, -102.6, -58.0], [97.4, 87.6, 124.9]],
            "probe": [[40.5273, -66.1224, 42.6243], 1067],
        },
        {
            "path": "ct/phantom-philips", "voxels": [512, 512, 54], "area": 229574,
            "centres": [[-123.5, -15.64, 664.12], [123.02, 218.14, 874.85]],
            "surface": [[-110.3, 14.4, 664.1], [101.2, 218.1, 843.2]],
            "probe": [[11.5781, 175.1332, 718.513], 731],
        },
    ]);
    let user = User::new();
    for answer in answers.as_array().unwrap() {
        let path = data(answer["path"].as_str().unwrap());
        let info = user.report(&["models", "info", &path]);
        assert_eq!(info["voxels"], answer["voxels"]);
        assert_bounds(&info, [&answer["centres"][0], &answer["centres"][1]], 0.01);

        user.succeed(&["models", "surface", &path, "--level", "300", "-o", "bone.stl"]);
        let surface = user.report(&["models", "info", "bone.stl"]);
        assert_bounds(&surface, [&answer["surface"][0], &answer["surface"][1]], 0.1);
        let ratio = surface["area"].as_f64().unwrap() / answer["area"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.01 && surface["space"] == "LPS", "{surface}");

        let (point, value) = serde_json::from_value(answer["probe"].clone()).unwrap();
        assert_eq!(user.host(&[&path]).0.sample("CT", point), Some(value));
    }
}

#[test]
#[ignore = "needs pydicom, SimpleITK and nibabel"]
fn every_orientation_and_encoding_agrees_with_simpleitk_and_nibabel() {
    let user = User::new();
    let scans = user.scan_files(&["good"]);
    let (mut host, _) = user.host_jaw(&[]);
    host.tell(json!({ "do": "remove", "object": "jaw" }));
    assert!(scans.as_array().unwrap().len() > 120);
    for scan in scans.as_array().unwrap() {
        let path = scan["path"].as_str().unwrap();
        let info = user.report(&["models", "info", path]);
        assert_eq!(info["voxels"], scan["voxels"], "{path}");
        assert_bounds(&info, [&scan["min"], &scan["max"]], 0.001);

        host.tell(json!({ "do": "add", "name": "scan", "model": path }));
        for probe in scan["probes"].as_array().unwrap() {
            let (point, value): ([f64; 3], f64) = serde_json::from_value(probe.clone()).unwrap();
            let sampled = host.sample("scan", point);
            assert!(
                sampled.is_some_and(|sampled| (sampled - value).abs() < 0.6),
                "{path}: {sampled:?} for {value}"
            );
        }
        host.tell(json!({ "do": "remove", "object": "scan" }));
    }
}

#[test]
#[ignore = "needs pydicom, SimpleITK and nibabel"]
fn a_bad_scan_is_refused_with_its_cause_and_the_session_goes_on() {
    let user = User::new();
    let cases: Vec<(String, String)> = serde_json::from_value(user.scan_files(&["bad"])).unwrap();
    let (mut host, _) = user.host_jaw(&[]);
    for (path, cause) in &cases {
        user.run(&["host", path, "--headless"]).failed_saying(&[cause, "; "]);
        let error = host.error_of(json!({ "do": "add", "name": "scan", "model": path }));
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(host.names(), ["jaw"]);
}

#[test]
#[ignore = "needs pydicom, SimpleITK and nibabel"]
fn of_several_series_the_largest_is_taken_and_the_others_are_named() {
    let user = User::new();
    user.scan_files(&["phantom"]);
    let (mut host, _) = user.host(&["phantom"]);
    host.await_words("2 (CT, 48 × 48 × 9)");
    host.await_words("can show a face");
    assert_eq!(user.report(&["models", "info", "phantom", "--series", "2"])["voxels"][2], 9);
    host.tell(json!({ "do": "add", "name": "top", "model": "phantom", "series": 2 }));
    assert_eq!([host.sample("CT", [0.0; 3]), host.sample("top", [0.0; 3])], [Some(0.0), None]);
    assert_eq!(host.said().matches("can show a face").count(), 1);
}
