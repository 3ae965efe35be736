//! The table of known tools, with each tool's latest sighting and its duty.

use crate::jitter_filter::JitterFilter;
use madake_module::{Host, Result, Ticket, Time};
use madake_world::tracker::{Reading, Sighting};
use madake_world::{Motion, Pose, directory::ObjectId, tracking::Duty};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long a tool may be out of sight before it counts as lost.
const OCCLUSION_TIMEOUT: Duration = Duration::from_millis(150);
const MAX_TOOLS: usize = 256;

#[derive(Default)]
pub(crate) struct ToolState {
    /// The tool's latest sighting. None until a tracker has reported the tool.
    pub(crate) sighting: Option<Sighting>,
    pub(crate) last_valid: Option<Time>,
    /// Whether a reading has arrived since the last update.
    pub(crate) has_new_reading: bool,
    pub(crate) is_behind_openigtlink: bool,
    pub(crate) duty: Duty,
    pub(crate) duty_state: DutyState,
}

/// The progress of a tool's present duty. It is reset when the duty changes.
#[derive(Default)]
pub(crate) struct DutyState {
    pub(crate) filter: JitterFilter,
    /// The object or stylus that the tool moves.
    pub(crate) object: Option<ObjectId>,
    /// The motion that the tool last gave to `object`.
    pub(crate) last_motion: Option<Motion>,
    /// The pending request to add the tool's stylus.
    pub(crate) stylus: Option<Ticket<ObjectId>>,
    /// The tool's pose when it was first seen in this duty. For a head, that pose counts as
    /// straight in front of the screen.
    pub(crate) initial_tool_pose: Option<Pose>,
    /// The pose of the object's handle when the tool was first seen.
    pub(crate) initial_handle_pose: Option<Pose>,
    /// The warnings and the dates of registrations that the user has been told of, so that each is
    /// told once.
    pub(crate) reported: Vec<String>,
}

#[derive(Default)]
pub(crate) struct ToolTable {
    pub(crate) by_name: BTreeMap<String, ToolState>,
}

/// Each tool that the user's `tracking.*` settings name, with its duty.
pub(crate) fn duties_from_settings<M: 'static>(host: &Host<M>) -> Result<Vec<(String, Duty)>> {
    let mut duties = Vec::new();
    for (key, duty) in
        [("reference", Duty::Reference), ("pointer", Duty::Pointer), ("head", Duty::Head)]
    {
        duties.extend(host.setting(&format!("tracking.{key}"))?.map(|tool| (tool, duty)));
    }
    for pair in
        host.setting::<String>("tracking.objects")?.unwrap_or_default().split_terminator(',')
    {
        let (object, tool) = pair
            .rsplit_once(':')
            .ok_or_else(|| format!("tracking.objects cannot have {pair:?}: write OBJECT:TOOL"))?;
        duties.push((tool.trim().into(), Duty::Object(object.trim().into())));
    }
    let is_repeated =
        |(tool, _): &&(String, Duty)| duties.iter().filter(|(other, _)| other == tool).count() > 1;
    match duties.iter().find(is_repeated) {
        Some((tool, _)) => {
            Err(format!("the settings give the tool {tool:?} two duties; choose one").into())
        }
        None => Ok(duties),
    }
}

impl ToolTable {
    /// The tool `name`, which is added if it is not known yet.
    pub(crate) fn entry(&mut self, name: &str) -> &mut ToolState {
        self.by_name.entry(name.into()).or_default()
    }

    /// Records a reading. If the table is full, a new tool replaces the idle tool that has been out
    /// of sight longest, and is ignored if there is none.
    pub(crate) fn handle_reading(&mut self, Reading { tool, time, mut sighting }: Reading) {
        if self.by_name.len() >= MAX_TOOLS && !self.by_name.contains_key(tool.as_str()) {
            let evictable = self
                .by_name
                .iter()
                .filter(|(name, state)| state.duty == Duty::Idle && self.pose(name).is_none());
            let oldest =
                evictable.min_by_key(|(_, state)| state.last_valid).map(|(name, _)| name.clone());
            let Some(oldest) = oldest else { return };
            self.by_name.remove(&oldest);
        }
        let tool = self.entry(&tool);
        match sighting {
            Sighting::Valid(fix) if fix.pose.is_valid() => tool.last_valid = Some(time),
            Sighting::Valid(_) => sighting = Sighting::Missing,
            _ => {}
        }
        tool.sighting = Some(sighting);
        tool.has_new_reading = true;
    }

    pub(crate) fn with_duty(&self, duty: &Duty) -> Option<&str> {
        self.by_name.iter().find(|(_, state)| state.duty == *duty).map(|(name, _)| name.as_str())
    }

    fn pose(&self, tool: &str) -> Option<Pose> {
        let Sighting::Valid(fix) = self.by_name.get(tool)?.sighting? else { return None };
        Some(fix.pose)
    }

    /// The pose of `tool` relative to the tool `frame`, or to the tracker. None unless the
    /// sightings of both tools are valid.
    pub(crate) fn relative_pose(&self, tool: &str, frame: Option<&str>) -> Option<Pose> {
        let frame = frame.map_or(Some(Pose::default()), |frame| self.pose(frame))?;
        Some(frame.inverse().then(self.pose(tool)?))
    }

    /// Whether `tool` has been out of sight for at least [`OCCLUSION_TIMEOUT`], or was never seen.
    pub(crate) fn is_lost(&self, tool: &str, now: Time) -> bool {
        let last_valid = self.by_name.get(tool).and_then(|state| state.last_valid);
        self.pose(tool).is_none() && last_valid.is_none_or(|time| time + OCCLUSION_TIMEOUT <= now)
    }

    /// The earliest time at which a tool that is occluded now will count as lost.
    pub(crate) fn deadline(&self, now: Time) -> Option<Time> {
        let hidden = self.by_name.iter().filter(|(name, _)| self.pose(name).is_none());
        hidden
            .filter_map(|(_, state)| Some(state.last_valid? + OCCLUSION_TIMEOUT))
            .filter(|time| *time > now)
            .min()
    }

    /// A hint for the user that lists the tools that trackers have reported, if there are some and
    /// `tool` is not among them.
    pub(crate) fn unknown_tool_hint(&self, tool: &str) -> Option<String> {
        if self.by_name.get(tool).is_some_and(|state| state.sighting.is_some()) {
            return None;
        }
        let reported = Vec::from_iter(
            self.by_name
                .iter()
                .filter(|(_, state)| state.sighting.is_some())
                .map(|(name, _)| name.as_str()),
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

    /// Gives `tools` a reading of the tool `number`, and returns whether that tool is then in the
    /// table.
    fn report(tools: &mut ToolTable, number: usize, sighting: Sighting) -> bool {
        let name = number.to_string();
        tools.handle_reading(Reading {
            tool: name.as_str().into(),
            time: Time::default(),
            sighting,
        });
        tools.by_name.contains_key(&name)
    }

    #[test]
    fn beyond_the_limit_a_tool_takes_the_place_only_of_one_that_is_idle_and_missing() {
        let mut tools = ToolTable::default();
        let seen = Sighting::Valid(Fix { pose: Pose::default(), error: RNone });
        assert!((0..MAX_TOOLS).all(|number| report(&mut tools, number, seen)));
        tools.entry("0").duty = Duty::Pointer;
        report(&mut tools, 0, Sighting::Missing);
        assert!(!report(&mut tools, MAX_TOOLS, seen));

        report(&mut tools, 1, Sighting::Missing);
        assert!(report(&mut tools, MAX_TOOLS, seen));
        assert_eq!((tools.by_name.len(), tools.by_name.contains_key("1")), (MAX_TOOLS, false));
    }
}
