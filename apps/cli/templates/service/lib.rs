//! A service that moves an object, as a tracker would. Start it in any session:
//!
//!     madake open 'LINK' --with {short}.bar --set {name}.object=jaw
//!
//! To read a real device, do so on a thread of your own, and wake the callback with `host.waker`.
//! `cargo doc -p madake-module -p madake-world --open` lists the kernel's calls and the services.

use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::environment::{Action, Condition, Environment};
use madake_world::{Motion, Part, Pose};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(20);
/// Names the object to move. A setting starts with its module's full name.
const SETTING: &str = "{name}.object";

struct Tracker {
    host: Host<Self>,
    environment: Environment,
    object: String,
    tick: NodeId,
}

/// Stands in for a device: a slow nod, in radians.
fn read_angle(now: Time) -> f64 {
    0.3 * now.seconds_since(Time::default()).sin()
}

impl Module for Tracker {
    fn start(host: Host<Self>) -> Result<Self> {
        let object = host.setting(SETTING)?.unwrap_or_else(|| "jaw".into());
        let tick = host.add_callback("tick", Place::Root, Self::tick)?;
        host.wake(tick);
        // `madake.toml` lists this service under `needs`.
        Ok(Self { environment: host.service()?, host, object, tick })
    }
}

impl Tracker {
    fn tick(&mut self) -> Result<()> {
        let now = self.host.now();
        self.host.wake_at(self.tick, Some(now + INTERVAL));
        for object in self.environment.objects()? {
            if object.name == self.object.as_str() && object.condition == Condition::Live {
                let upright = Pose::at(object.motion.at(now).position);
                let pose = upright.turned([read_angle(now), 0.0, 0.0]);
                let action = Action::Move(Part::BODY, Motion::still(pose));
                // This fails while somebody holds the object, which is as it should be.
                let _ = self.environment.act(object.id, action);
            }
        }
        Ok(())
    }
}

madake_module::export_module!(Tracker);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_starts_level_and_then_nods() {
        assert_eq!(read_angle(Time::default()), 0.0);
        assert!(read_angle(Time::default() + INTERVAL) > 0.0);
    }
}
