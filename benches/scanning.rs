//! Measures reading a scan of 512 × 512 × 500 voxels and finding its surface, beside SimpleITK and VTK's
//! flying edges. It needs `MADAKE_TEST_PYTHON`, and GNU time.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::median;
use std::time::Instant;
use support::{FinishedCommand, User};

const RUNS: usize = 5;
const VOXEL_BYTES: f64 = 2.0 * 512.0 * 512.0 * 500.0;

/// The seconds and the peak bytes of a command.
fn measure(user: &User, arguments: &[&str]) -> [f64; 2] {
    let arguments = [&["-f", "%M", env!("CARGO_BIN_EXE_madake"), "models"], arguments].concat();
    let began = Instant::now();
    let finished = FinishedCommand::of(&mut user.program("/usr/bin/time", &arguments));
    let seconds = began.elapsed().as_secs_f64();
    let bytes = 1024.0 * finished.stderr.trim().parse::<f64>().unwrap();
    finished.success();
    [seconds, bytes]
}

fn medians<const N: usize>(mut run: impl FnMut() -> [f64; N]) -> [f64; N] {
    let runs = [(); RUNS].map(|()| run());
    std::array::from_fn(|nth| median(runs.iter().map(|run| run[nth]).collect()))
}

fn main() {
    let user = User::new();
    user.scan_files(&["body"]);
    for path in ["body", "body.nii.gz", "body.nrrd"] {
        let [reading, bytes, surface, simpleitk, edges, writing] = medians(|| {
            let [reading, bytes] = measure(&user, &["info", path]);
            let [whole, _] = measure(&user, &["surface", path, "-o", "bone.stl"]);
            let [simpleitk, edges, writing] =
                serde_json::from_value(user.scan_files(&["time", path])).unwrap();
            [reading, bytes, whole - reading, simpleitk, edges, writing]
        });
        println!("{path}:");
        println!(
            "  `models info` takes {reading:.2} s, or {:.2} of SimpleITK's {simpleitk:.2} s",
            reading / simpleitk
        );
        println!("  its peak memory is {:.2} times the voxels", bytes / VOXEL_BYTES);
        println!(
            "  `models surface` takes {surface:.2} s more, with its file; VTK's flying edges take {edges:.2} s, and its file {writing:.2} s"
        );
    }
    println!("{}", user.succeed(&["models", "info", "bone.stl"]).trim());
}
