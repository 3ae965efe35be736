//! `lab bench render`: frame times of the standard viewer, off screen, with shadows and
//! anti-aliasing. Every frame places each object again, as if all of them moved.

use crate::{ExperimentRunner, Findings};
use madake_kit::Timing;
use madake_module::Result;
use madake_module::abi::RArc;
use madake_world::models::Elements;
use madake_world::scene::{Change, Geometry, Shape};
use madake_world::viewer::Size;
use madake_world::{Motion, Part, Pose, directory::ObjectId};
use serde_json::json;
use std::f32::consts::TAU;

#[derive(clap::Args)]
#[group(id = "render")]
pub(super) struct RenderOptions {
    /// The size of each eye's picture
    #[arg(long, default_value = "2048x2048")]
    eye: Size,
    /// How many frames of each scene to time
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    frames: u32,
    /// The size of the large model
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(100..=20_000_000))]
    triangles: u32,
}

/// For each object, the changes that create or remove it.
type SceneChanges = Vec<Vec<Change>>;

pub(super) fn run(
    objects: u32,
    options: &RenderOptions,
    runner: &ExperimentRunner,
) -> Result<Findings> {
    let _viewer = runner.call_on_kernel_thread(|services, reply| {
        services.bundles()?.import("madake/viewer".into(), reply)
    })?;
    let side = (f64::from(options.triangles) / 2.0).sqrt().ceil() as u32;
    let model = rippled_torus(side);
    let scenes = [
        (
            format!("{} triangles", 2 * side * side),
            vec![vec![Change::Shape(Shape::Geometry(RArc::new(model)))]],
        ),
        (format!("{objects} objects"), spinning_cubes(objects)),
    ];
    let mut lines = Vec::new();
    let mut cases = Vec::new();
    let mut failures = Vec::new();
    let mut last_timing = None;
    for (name, objects_changes) in scenes {
        let removals = vec![vec![Change::Remove]; objects_changes.len()];
        apply(objects_changes, runner)?;
        for (eyes, is_stereo) in [("mono", false), ("stereo", true)] {
            let RenderOptions { eye, frames, .. } = *options;
            let timing = runner.call_on_kernel_thread(move |services, reply| {
                services.stopwatch()?.time_frames(eye, is_stereo, frames, reply)
            })?;
            let frame = timing.seconds * 1e3;
            let preparing = timing.preparing * 1e3;
            if !is_measured(frame, preparing) {
                failures.push(format!("the frames of {name} in {eyes} were not timed"));
            }
            lines.push(format!(
                "{name:>18}  {eyes:6} {frame:9.2} ms a frame, {preparing:6.2} ms of it to prepare"
            ));
            cases.push(json!({ "scene": name, "eyes": eyes, "frame_ms": frame, "preparing_ms": preparing }));
            last_timing = Some(timing);
        }
        apply(removals, runner)?;
    }
    let Timing { adapter, has_multiview, .. } = last_timing.expect("two scenes were timed");
    let adapter = String::from(adapter);
    let passes = if has_multiview { "one multiview pass" } else { "two passes" };
    lines.insert(
        0,
        format!(
            "{adapter}; eyes of {}, in {passes}; medians of {} frames",
            options.eye, options.frames
        ),
    );
    let render = json!({ "adapter": adapter, "multiview": has_multiview, "eye": options.eye.to_string(), "cases": cases });
    Ok(Findings { json: json!({ "render": render }), lines, failures })
}

/// Whether a frame's time is a real measurement: it must exceed the part spent preparing the frame.
fn is_measured(frame_ms: f64, preparing_ms: f64) -> bool {
    preparing_ms >= 0.0 && frame_ms > preparing_ms
}

/// Applies each object's changes to the viewer's scene.
fn apply(objects_changes: SceneChanges, runner: &ExperimentRunner) -> Result<()> {
    runner.call_on_kernel_thread(move |services, reply| {
        let scene = services.scene()?;
        for (id, changes) in (0..).zip(objects_changes) {
            for change in changes {
                scene.change(ObjectId(id), Part::BODY, change)?;
            }
        }
        reply.send(Ok(()));
        Ok(())
    })
}

/// A torus with a rippled surface, as a grid of `side` by `side` pairs of triangles.
fn rippled_torus(side: u32) -> Geometry {
    let grid = || (0..side).flat_map(|around| (0..side).map(move |across| [around, across]));
    let position = |steps: [u32; 2]| {
        let [around, across] = steps.map(|step| TAU * step as f32 / side as f32);
        let thickness = 0.4 + 0.02 * (24.0 * around).sin() * (12.0 * across).sin();
        let reach = 0.6 + thickness * across.cos();
        [reach * around.cos(), reach * around.sin(), thickness * across.sin()]
    };
    let quad = |[around, across]: [u32; 2]| {
        let [a, b, c, d] = [[0, 0], [1, 0], [1, 1], [0, 1]]
            .map(|[i, j]| (around + i) % side * side + (across + j) % side);
        [[a, b, c], [a, c, d]]
    };
    Geometry::new(
        grid().map(position).collect(),
        Elements::Triangles(grid().flat_map(quad).collect()),
    )
}

/// A block of spinning cubes, each of its own colour.
fn spinning_cubes(count: u32) -> SceneChanges {
    let side = f64::from(count).cbrt().ceil() as u32;
    let cube = |nth: u32| {
        let place = [nth % side, nth / side / side, nth / side % side]
            .map(|step| f64::from(step) / f64::from(side));
        let [red, green, blue] = place.map(|share| 0.3 + 0.6 * share as f32);
        vec![
            Change::Shape(Shape::Cuboid([0.5 / side as f32; 3])),
            Change::Colour([red, green, blue, 1.0]),
            Change::Motion(Motion {
                spin: place.map(|share| share + 0.1),
                ..Motion::still(Pose::at(place))
            }),
        ]
    };
    (0..count).map(cube).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_time_must_be_positive_and_include_its_preparation() {
        assert!(is_measured(10.0, 0.5));
        assert!(!is_measured(0.0, 0.0) && !is_measured(f64::NAN, 0.5) && !is_measured(0.4, 0.5));
    }
}
