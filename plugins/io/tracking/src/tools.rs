//! The tools that are known, and what each is for.

use crate::jitter_filter::JitterFilter;
use madake_module::{Host, Result, Ticket, Time};
use madake_world::tracker::{Reading, Sighting};
use madake_world::{Motion, Pose, directory::ObjectId, tracking::Duty};
use std::collections::BTreeMap;
use std::time::Duration;

/// A tool that is hidden for less than this has only flickered.
const OCCLUSION_TIMEOUT: Duration = Duration::from_millis(150);
const MAX_TOOLS: usize = 256;

#[derive(Default)]
pub(crate) struct ToolState {
    /// None until a tracker has reported it.
    pub(crate) sighting: Option<Sighting>,
    pub(crate) last_valid: Option<Time>,
    /// Whether it has a reading that nothing has acted on.
    pub(crate) has_new_reading: bool,
    pub(crate) is_behind_openigtlink: bool,
    pub(crate) duty: Duty,
    pub(crate) duty_state: DutyState,
}

/// What a tool has done in its present duty.
#[derive(Default)]
pub(crate) struct DutyState {
    pub(crate) filter: JitterFilter,
    pub(crate) object: Option<ObjectId>,
    /// Where it has last put that.
    pub(crate) last_motion: Option<Motion>,
    pub(crate) stylus: Option<Ticket<ObjectId>>,
    /// Where it was first seen. For a head, that counts as straight in front of the screen.
    pub(crate) initial_tool_pose: Option<Pose>,
    /// Where the handle that it moves was then.
    pub(crate) initial_handle_pose: Option<Pose>,
    /// So that each is said once.
    pub(crate) reported: Vec<String>,
}

#[derive(Default)]
pub(crate) struct ToolTable(pub(crate) BTreeMap<String, ToolState>);

/// The duties that the user's settings give.
pub(crate) fn duties_from_settings<M: 'static>(host: &Host<M>) -> Result<Vec<(String, Duty)>> {
    let mut all = Vec::new();
    for (key, duty) in
        [("reference", Duty::Reference), ("pointer", Duty::Pointer), ("head", Duty::Head)]
    {
        all.extend(host.setting(&format!("tracking.{key}"))?.map(|tool| (tool, duty)));
    }
    for pair in
        host.setting::<String>("tracking.objects")?.unwrap_or_default().split_terminator(',')
    {
        let (object, tool) = pair
            .rsplit_once(':')
            .ok_or_else(|| format!("tracking.objects cannot have {pair:?}: write OBJECT:TOOL"))?;
        all.push((tool.trim().into(), Duty::Object(object.trim().into())));
    }
    let is_repeated =
        |(tool, _): &&(String, Duty)| all.iter().filter(|(it, _)| it == tool).count() > 1;
    match all.iter().find(is_repeated) {
        Some((tool, _)) => {
            Err(format!("the settings give the tool {tool:?} two duties; choose one").into())
        }
        None => Ok(all),
    }
}

impl ToolTable {
    pub(crate) fn get(&mut self, name: &str) -> &mut ToolState {
        self.0.entry(name.into()).or_default()
    }

    /// When there are too many, a new tool takes the place of the idle one that is longest out of sight.
    pub(crate) fn handle_reading(&mut self, Reading { tool, time, mut sighting }: Reading) {
        if self.0.len() >= MAX_TOOLS && !self.0.contains_key(tool.as_str()) {
            let evictable = self
                .0
                .iter()
                .filter(|(name, it)| it.duty == Duty::Idle && self.pose(name).is_none());
            let oldest =
                evictable.min_by_key(|(_, it)| it.last_valid).map(|(name, _)| name.clone());
            let Some(oldest) = oldest else { return };
            self.0.remove(&oldest);
        }
        let tool = self.get(&tool);
        match sighting {
            Sighting::Valid(fix) if fix.pose.is_valid() => tool.last_valid = Some(time),
            Sighting::Valid(_) => sighting = Sighting::Missing,
            _ => {}
        }
        (tool.sighting, tool.has_new_reading) = (Some(sighting), true);
    }

    pub(crate) fn with_duty(&self, duty: &Duty) -> Option<&str> {
        self.0.iter().find(|(_, it)| it.duty == *duty).map(|(name, _)| name.as_str())
    }

    fn pose(&self, tool: &str) -> Option<Pose> {
        let Sighting::Valid(fix) = self.0.get(tool)?.sighting? else { return None };
        Some(fix.pose)
    }

    /// Where `tool` is, if both it and `frame` are seen as accurately as their tracker promises.
    pub(crate) fn relative_pose(&self, tool: &str, frame: Option<&str>) -> Option<Pose> {
        let frame = frame.map_or(Some(Pose::default()), |it| self.pose(it))?;
        Some(frame.inverse().then(self.pose(tool)?))
    }

    /// Whether it is out of sight, and not just for a moment.
    pub(crate) fn is_lost(&self, tool: &str, now: Time) -> bool {
        let last_valid = self.0.get(tool).and_then(|it| it.last_valid);
        self.pose(tool).is_none() && last_valid.is_none_or(|time| time + OCCLUSION_TIMEOUT <= now)
    }

    /// When one that flickers now will count as lost.
    pub(crate) fn deadline(&self, now: Time) -> Option<Time> {
        let hidden = self.0.iter().filter(|(name, _)| self.pose(name).is_none());
        hidden
            .filter_map(|(_, it)| Some(it.last_valid? + OCCLUSION_TIMEOUT))
            .filter(|time| *time > now)
            .min()
    }

    /// Advice for a name that no tracker has reported, once others have been.
    pub(crate) fn unknown_tool_hint(&self, tool: &str) -> Option<String> {
        if self.0.get(tool).is_some_and(|it| it.sighting.is_some()) {
            return None;
        }
        let reported = Vec::from_iter(
            self.0.iter().filter(|(_, it)| it.sighting.is_some()).map(|(name, _)| name.as_str()),
        );
        (!reported.is_empty())
            .then(|| format!("no tracker has reported {tool:?} yet, only {}", reported.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_module::abi::RNone;
    use madake_world::tracker::Fix;

    /// Returns whether the tool is then known.
    fn report(tools: &mut ToolTable, number: usize, sighting: Sighting) -> bool {
        let name = number.to_string();
        tools.handle_reading(Reading {
            tool: name.as_str().into(),
            time: Time::default(),
            sighting,
        });
        tools.0.contains_key(&name)
    }

    #[test]
    fn beyond_the_limit_a_tool_takes_the_place_only_of_one_that_is_idle_and_missing() {
        let mut tools = ToolTable::default();
        let seen = Sighting::Valid(Fix { pose: Pose::default(), error: RNone });
        assert!((0..MAX_TOOLS).all(|number| report(&mut tools, number, seen)));
        tools.get("0").duty = Duty::Pointer;
        report(&mut tools, 0, Sighting::Missing);
        assert!(!report(&mut tools, MAX_TOOLS, seen));

        report(&mut tools, 1, Sighting::Missing);
        assert!(report(&mut tools, MAX_TOOLS, seen));
        assert_eq!((tools.0.len(), tools.0.contains_key("1")), (MAX_TOOLS, false));
    }
}
