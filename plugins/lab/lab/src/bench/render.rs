//! `lab bench render`: frame times of the standard viewer, off screen, with shadows and
//! anti-aliasing. Every frame places each object again, as if all of them moved.

use crate::{ExperimentRunner, Findings, Lab};
use madake_kit::{Stopwatch, Timing};
use madake_module::abi::{RArc, RVec};
use madake_module::{Host, Interface, Result};
use madake_world::scene::{Change, Scene, Shape, Triangles};
use madake_world::viewer::Size;
use madake_world::{Motion, Part, Pose, bundles::Bundles, directory::ObjectId};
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
    let _viewer = runner.call_on_kernel_thread(|host, reply| {
        host.service::<Bundles>()?.import("madake/viewer".into(), reply)
    })?;
    let model = rippled_torus(options.triangles);
    let scenes = [
        (
            format!("{} triangles", model.triangles.len()),
            vec![vec![Change::Shape(Shape::Mesh(RArc::new(model)))]],
        ),
        (format!("{objects} objects"), spinning_cubes(objects)),
    ];
    let (mut lines, mut cases, mut heading) = (Vec::new(), Vec::new(), (String::new(), false));
    for (name, objects_changes) in scenes {
        let removals = vec![vec![Change::Remove]; objects_changes.len()];
        apply(objects_changes, runner)?;
        for (eyes, is_stereo) in [("mono", false), ("stereo", true)] {
            let RenderOptions { eye, frames, .. } = *options;
            let Timing { adapter, has_multiview, seconds, preparing } = runner
                .call_on_kernel_thread(move |host, reply| {
                    service::<Stopwatch>(host)?.time_frames(eye, is_stereo, frames, reply)
                })?;
            let [frame, preparing] = [seconds * 1e3, preparing * 1e3];
            lines.push(format!(
                "{name:>18}  {eyes:6} {frame:9.2} ms a frame, {preparing:6.2} ms of it to prepare"
            ));
            cases.push(json!({ "scene": name, "eyes": eyes, "frame_ms": frame, "preparing_ms": preparing }));
            heading = (adapter.into(), has_multiview);
        }
        apply(removals, runner)?;
    }
    let (adapter, has_multiview) = heading;
    let passes = if has_multiview { "one multiview pass" } else { "two passes" };
    lines.insert(
        0,
        format!(
            "{adapter}; eyes of {}, in {passes}; medians of {} frames",
            options.eye, options.frames
        ),
    );
    let render = json!({ "adapter": adapter, "multiview": has_multiview, "eye": options.eye.to_string(), "cases": cases });
    Ok(Findings { json: json!({ "render": render }), lines, has_passed: true })
}

fn service<I: Interface>(host: &Host<Lab>) -> Result<I> {
    host.service_of(host.providers::<I>().pop().ok_or("the viewer has stopped")?)
}

/// Applies each object's changes to the viewer's scene.
fn apply(objects_changes: SceneChanges, runner: &ExperimentRunner) -> Result<()> {
    runner.call_on_kernel_thread(move |host, reply| {
        let scene = service::<Scene>(host)?;
        for (id, changes) in (0..).zip(objects_changes) {
            changes
                .into_iter()
                .try_for_each(|change| scene.change(ObjectId(id), Part::BODY, change))?;
        }
        reply.send(Ok(()));
        Ok(())
    })
}

/// A torus with a rippled surface, of at least `triangles` triangles.
fn rippled_torus(triangles: u32) -> Triangles {
    let side = (f64::from(triangles) / 2.0).sqrt().ceil() as u32;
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
    Triangles {
        positions: grid().map(position).collect(),
        triangles: grid().flat_map(quad).collect(),
        targets: RVec::new(),
    }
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
