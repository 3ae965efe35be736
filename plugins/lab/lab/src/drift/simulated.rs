//! Plays a drift script in the simulator.

use super::script::{DriftScript, ScriptAction};
use super::track::{MotionHistory, PeerHistory};
use super::{case::DriftCase, options::DriftOptions};
use crate::ExperimentRunner;
use crate::simulator::{LinkImpairments, Machine, MachineSetup, ModuleStack, Simulator};
use madake_kit::Impairment;
use madake_module::{Place, Result};
use madake_world::{Motion, Part, directory::ObjectId, environment::Action, scene::Scene};
use std::{cell::RefCell, rc::Rc, time::Duration};

/// Each peer's clock runs fast or slow by this many parts per million.
const SKEW_PPM: i32 = 100;
const JOIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

/// The id of the cube with this index. A session's listed objects are numbered from 1.
fn cube(nth: usize) -> ObjectId {
    ObjectId(nth as u64 + 1)
}

pub(super) fn play(
    options: &DriftOptions,
    case: DriftCase,
    script: &DriftScript,
    seed: u64,
    runner: &ExperimentRunner,
) -> Result<Vec<PeerHistory>> {
    let mut simulator = Simulator::new(seed);
    let cubes = script.roles.len();
    let link = LinkImpairments::downlink(Impairment { seed: None, ..options.impair });
    let settings =
        vec![("asa.method", case.method.to_string()), ("environment.lag", options.lag.to_string())];
    let mut setup = MachineSetup {
        settings,
        ..MachineSetup::new(ModuleStack::Cubes { cubes: cubes as u32 }, link)
    };
    let mut peers = Vec::new();
    let mut views = Vec::new();
    for _ in 0..case.peers {
        setup.skew = Some(if simulator.random.bool() { SKEW_PPM } else { -SKEW_PPM });
        let peer = simulator.start(&setup)?;
        views.push(simulator.on(peer, |machine| record_motions(machine, cubes))?);
        peers.push(peer);
        let pause = JOIN_POLL_INTERVAL.mul_f64(simulator.random.f64());
        simulator.run_for(pause)?;
    }
    let give_up = simulator.now() + JOIN_TIMEOUT;
    for peer in &peers {
        while let Err(why) = simulator.on(*peer, |machine| machine.environment().map(drop)) {
            if simulator.now() > give_up {
                return Err(format!("{peer}: {why}").into());
            }
            simulator.run_for(JOIN_POLL_INTERVAL)?;
        }
    }
    let began = simulator.now();
    for (time, peer, action) in &script.steps {
        runner.check_cancelled()?;
        simulator.run_until(began + *time)?;
        simulator.on(peers[*peer], |machine| perform(machine, cube(*peer), *action))?;
    }
    simulator.run_until(began + script.length)?;
    Ok(views.iter().map(|view| view.take()).collect())
}

fn perform(machine: &Machine, cube: ObjectId, action: ScriptAction) -> Result<()> {
    let environment = machine.environment()?;
    let action = match action {
        ScriptAction::Spin { axis, degrees_per_second } => {
            let spin = axis.map(|part| part * degrees_per_second.to_radians());
            Action::Move(Part::BODY, Motion { spin, ..environment.onward(cube, Part::BODY)? })
        }
        ScriptAction::Grab => Action::Grab(Part::BODY, [0.0; 3]),
        ScriptAction::Place(pose) => Action::Move(Part::BODY, Motion::still(pose)),
    };
    environment.act(cube, action)
}

/// Records every change to the cubes' motions in a machine's scene, from now on.
fn record_motions(machine: &Machine, cubes: usize) -> Result<Rc<RefCell<PeerHistory>>> {
    let scene = machine.host.service::<Scene>()?;
    let clock = machine.process.clock;
    let kernel = machine.host.clone();
    let view =
        Rc::new(RefCell::new(vec![
            MotionHistory { motions: vec![Default::default()], clock };
            cubes
        ]));
    let shared = view.clone();
    machine.host.add_callback("watch", Place::After(scene.node()?), move |()| {
        let now = kernel.now();
        let moved = scene.moved()?;
        for (nth, track) in shared
            .borrow_mut()
            .iter_mut()
            .enumerate()
            .filter(|(nth, _)| moved.iter().any(|part| part.object == cube(*nth)))
        {
            if let Some(motion) = scene.motion(cube(nth), Part::BODY)?.into_option() {
                track.motions.push((clock.time_of(now), motion));
            }
        }
        Ok(())
    })?;
    Ok(view)
}
