//! Measures the time and memory of reading a large STL file, beside VTK's reader. It needs
//! `MADAKE_TEST_PYTHON`, and GNU time.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::median;
use std::time::Instant;
use support::{FinishedCommand, User};

const RUNS: usize = 7;

fn main() {
    let user = User::new();
    user.write_large_model("scan.stl", 708);
    let file_bytes = user.read("scan.stl").len() as f64;
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut peak_bytes = 0_f64;
    for _ in 0..RUNS {
        let arguments = ["-f", "%M", env!("CARGO_BIN_EXE_madake"), "models", "info", "scan.stl"];
        let began = Instant::now();
        let finished = FinishedCommand::of(&mut user.program("/usr/bin/time", &arguments));
        ours.push(began.elapsed().as_secs_f64());
        peak_bytes = peak_bytes.max(1024.0 * finished.stderr.trim().parse::<f64>().unwrap());
        assert!(finished.success().starts_with("1002528 triangles"));

        let vtk =
            FinishedCommand::of(&mut user.python_command("vtk_files.py", &["time", "scan.stl"]));
        theirs.push(vtk.success().trim().parse().unwrap());
    }
    let [ours, theirs] = [ours, theirs].map(median);
    println!("the whole of `madake models info`: {ours:.3} s");
    println!(
        "VTK's reader and normals: {theirs:.3} s, so Madake takes {:.2} of that",
        ours / theirs
    );
    println!(
        "peak memory: {:.0} MB, or {:.2} times the file",
        peak_bytes / 1e6,
        peak_bytes / file_bytes
    );
}
