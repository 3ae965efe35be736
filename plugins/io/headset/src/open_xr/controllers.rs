//! Reads each controller's aim pose and trigger, through OpenXR actions.

use super::pose;
use crate::frame::ControllerState;
use openxr as xr;

const HAND_PATHS: [&str; 2] = ["/user/hand/left", "/user/hand/right"];
/// The interaction profiles for which bindings are suggested, each with its trigger's input path.
/// The runtime maps other controllers onto one of these profiles.
const INTERACTION_PROFILES: [(&str, &str); 5] = [
    ("khr/simple_controller", "select/click"),
    ("oculus/touch_controller", "trigger/value"),
    ("valve/index_controller", "trigger/click"),
    ("htc/vive_controller", "trigger/click"),
    ("microsoft/motion_controller", "trigger/value"),
];

pub(crate) struct Controllers {
    actions: xr::ActionSet,
    grab: xr::Action<bool>,
    hands: [(xr::Path, xr::Space); 2],
}

impl Controllers {
    pub(crate) fn new(session: &xr::Session<xr::Vulkan>) -> xr::Result<Self> {
        let runtime = session.instance();
        let hands =
            [runtime.string_to_path(HAND_PATHS[0])?, runtime.string_to_path(HAND_PATHS[1])?];
        let actions = runtime.create_action_set("session", "Session", 0)?;
        let aim = actions.create_action::<xr::Posef>("point", "Point", &hands)?;
        let grab = actions.create_action::<bool>("grab", "Grab", &hands)?;
        for (profile, trigger) in INTERACTION_PROFILES {
            let mut bindings = Vec::new();
            for hand in HAND_PATHS {
                let input = |name| runtime.string_to_path(&format!("{hand}/input/{name}"));
                bindings.extend([
                    xr::Binding::new(&aim, input("aim/pose")?),
                    xr::Binding::new(&grab, input(trigger)?),
                ]);
            }
            let profile = runtime.string_to_path(&format!("/interaction_profiles/{profile}"))?;
            runtime.suggest_interaction_profile_bindings(profile, &bindings)?;
        }
        session.attach_action_sets(&[&actions])?;
        let [left, right] = hands.map(|hand| aim.create_space(session, hand, xr::Posef::IDENTITY));
        Ok(Self { actions, grab, hands: [(hands[0], left?), (hands[1], right?)] })
    }

    pub(crate) fn read(
        &self,
        session: &xr::Session<xr::Vulkan>,
        local_space: &xr::Space,
        time: xr::Time,
    ) -> xr::Result<[Option<ControllerState>; 2]> {
        session.sync_actions(&[(&self.actions).into()])?;
        let tracked =
            xr::SpaceLocationFlags::POSITION_VALID | xr::SpaceLocationFlags::ORIENTATION_VALID;
        let [left, right] = self.hands.each_ref().map(|(path, space)| {
            let location = space.locate(local_space, time)?;
            let grab = self.grab.state(session, *path)?;
            let hand = ControllerState {
                aim: pose::from_xr(location.pose),
                is_trigger_pressed: grab.current_state,
            };
            Ok((location.location_flags.contains(tracked) && hand.aim.is_valid()).then_some(hand))
        });
        Ok([left?, right?])
    }
}
