//! A script, played in the simulator.

use super::script::{Deed, Script};
use super::track::{Track, View};
use super::{Case, Options};
use crate::Notebook;
use crate::simulator::{Machine, Setup, Simulator, Stack};
use madake_kit::Impairment;
use madake_module::{Place, Result};
use madake_world::{Motion, Part, directory::ObjectId, environment::Action, scene::Scene};
use std::{cell::RefCell, rc::Rc, time::Duration};

/// Each clock is this many parts in a million fast or slow.
const SKEW: i32 = 100;
const GLANCE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

/// Listed objects are numbered from 1.
fn cube(nth: usize) -> ObjectId {
    ObjectId(nth as u64 + 1)
}

pub(super) fn play(
    options: &Options,
    case: Case,
    script: &Script,
    seed: u64,
    notebook: &Notebook,
) -> Result<Vec<View>> {
    let (mut simulator, cubes) = (Simulator::new(seed), script.roles.len());
    // On the way down, so that each receiver has jitter of its own.
    let line = [Impairment::default(), Impairment { seed: None, ..options.impair }];
    let settings =
        vec![("asa.method", case.method.to_string()), ("environment.lag", options.lag.to_string())];
    let mut setup = Setup { settings, ..Setup::new(Stack::Whole { cubes: cubes as u32 }, line) };
    let (mut peers, mut views) = (Vec::new(), Vec::new());
    for _ in 0..case.peers {
        setup.skew = Some(if simulator.random.bool() { SKEW } else { -SKEW });
        let peer = simulator.start(&setup)?;
        views.push(simulator.on(peer, |machine| watch(machine, cubes))?);
        peers.push(peer);
        let pause = GLANCE.mul_f64(simulator.random.f64());
        simulator.run_for(pause)?;
    }
    let give_up = simulator.now() + PATIENCE;
    for peer in &peers {
        while let Err(why) = simulator.on(*peer, |machine| machine.environment().map(drop)) {
            if simulator.now() > give_up {
                return Err(format!("{peer}: {why}").into());
            }
            simulator.run_for(GLANCE)?;
        }
    }
    let began = simulator.now();
    for (time, peer, deed) in &script.steps {
        notebook.go_on()?;
        simulator.run_until(began + *time)?;
        simulator.on(peers[*peer], |machine| perform(machine, cube(*peer), *deed))?;
    }
    simulator.run_until(began + script.length)?;
    Ok(views.iter().map(|view| view.take()).collect())
}

fn perform(machine: &Machine, cube: ObjectId, deed: Deed) -> Result<()> {
    let environment = machine.environment()?;
    let action = match deed {
        Deed::Spin { axis, degrees_per_second } => {
            let spin = axis.map(|part| part * degrees_per_second.to_radians());
            Action::Move(Part::BODY, Motion { spin, ..environment.onward(cube, Part::BODY)? })
        }
        Deed::Grab => Action::Grab(Part::BODY, [0.0; 3]),
        Deed::Place(pose) => Action::Move(Part::BODY, Motion::still(pose)),
    };
    environment.act(cube, action)
}

fn watch(machine: &Machine, cubes: usize) -> Result<Rc<RefCell<View>>> {
    let (scene, clock, kernel) =
        (machine.host.service::<Scene>()?, machine.computer.clock, machine.host.clone());
    let view =
        Rc::new(RefCell::new(vec![Track { motions: vec![Default::default()], clock }; cubes]));
    let shared = view.clone();
    machine.host.add_callback("watch", Place::After(scene.node()?), move |()| {
        let (now, moved) = (kernel.now(), scene.moved()?);
        for (nth, track) in shared
            .borrow_mut()
            .iter_mut()
            .enumerate()
            .filter(|(nth, _)| moved.iter().any(|it| it.object == cube(*nth)))
        {
            let motion = scene.motion(cube(nth), Part::BODY)?.into_option();
            track.motions.extend(motion.map(|motion| (clock.time_of(now), motion)));
        }
        Ok(())
    })?;
    Ok(view)
}
