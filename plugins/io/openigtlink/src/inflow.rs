//! Makes tools of the transforms that come in.

use crate::{axes::WireAxes, incoming::Transform};
use madake_module::abi::{RNone, RVec};
use madake_module::{Result, Time};
use madake_world::tracker::{Fix, Reading, Sighting};
use std::collections::{BTreeMap, VecDeque};
use std::{net::SocketAddr, time::Duration};

const MAX_TOOLS: usize = 256;
/// The bounds of [`Timeout::Adaptive`]. The lower is how long a tool may flicker before it counts as lost.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(150);
const LONGEST_TIMEOUT: Duration = Duration::from_millis(500);
const INTERVALS_IN_A_TIMEOUT: u32 = 3;
/// A tool's usual interval is the median of so many.
const INTERVALS_KEPT: usize = 9;
/// Transforms that are closer came in one batch, and say nothing of how often batches come.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// After how much silence a tool is missing. By default, PLUS says nothing of a hidden tool.
#[derive(Clone, Copy)]
pub(crate) enum Timeout {
    /// A few of the tool's usual intervals, so that a slow sender's tools do not flicker.
    Adaptive,
    Fixed(Duration),
    Never,
}

impl Timeout {
    pub(crate) fn from_setting(setting: Option<Duration>) -> Self {
        match setting {
            None => Self::Adaptive,
            Some(Duration::ZERO) => Self::Never,
            Some(timeout) => Self::Fixed(timeout),
        }
    }
}

struct Tool {
    /// Who last spoke of it. None once it has been reported as missing for their silence.
    sender: Option<SocketAddr>,
    heard: Time,
    /// Between its latest transforms.
    intervals: VecDeque<Duration>,
}

impl Tool {
    fn hear(&mut self, sender: SocketAddr, now: Time) {
        let interval = now.since(self.heard);
        if interval >= SHORTEST_INTERVAL {
            self.intervals.push_front(interval);
            self.intervals.truncate(INTERVALS_KEPT);
        }
        self.sender = Some(sender);
        self.heard = now;
    }

    /// When it will be missing, unless it is heard of before or is missing already.
    fn deadline(&self, timeout: Timeout) -> Option<Time> {
        self.sender?;
        let silence = match timeout {
            Timeout::Never => return None,
            Timeout::Fixed(silence) => silence,
            Timeout::Adaptive => {
                let mut intervals = Vec::from_iter(self.intervals.iter().copied());
                intervals.sort();
                let usual = intervals.get(intervals.len() / 2).unwrap_or(&LONGEST_TIMEOUT);
                (*usual * INTERVALS_IN_A_TIMEOUT).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT)
            }
        };
        Some(self.heard + silence)
    }
}

#[derive(Default)]
pub(crate) struct Inflow {
    pub(crate) readings: RVec<Reading>,
    tools: BTreeMap<String, Tool>,
}

impl Inflow {
    /// After an error, the tool is missing.
    pub(crate) fn take(
        &mut self,
        transform: Transform,
        from: SocketAddr,
        now: Time,
        axes: WireAxes,
    ) -> Result<()> {
        let Transform { name, matrix } = transform;
        if self.tools.len() >= MAX_TOOLS && !self.tools.contains_key(&name) {
            self.tools.retain(|_, tool| tool.sender.is_some());
            if self.tools.len() >= MAX_TOOLS {
                return Err(format!("more than {MAX_TOOLS} names").into());
            }
        }
        let fix = matrix.and_then(|it| axes.pose(it)).map(|pose| Fix { pose, error: RNone });
        self.readings.push(Reading {
            tool: name.as_str().into(),
            time: now,
            sighting: fix.map_or(Sighting::Missing, Sighting::Valid),
        });
        let new = Tool { sender: None, heard: now, intervals: VecDeque::new() };
        self.tools.entry(name).or_insert(new).hear(from, now);
        if matrix.is_some() && fix.is_none() {
            return Err("a transform that is not rigid".into());
        }
        Ok(())
    }

    /// Reports as missing the tools that were last heard from `sender`.
    pub(crate) fn lose_sender(&mut self, sender: SocketAddr, now: Time) {
        self.lose(now, |tool| tool.sender == Some(sender));
    }

    /// Reports as missing the tools that have been silent for too long, and returns when to call again.
    pub(crate) fn expire(&mut self, now: Time, timeout: Timeout) -> Option<Time> {
        self.lose(now, |tool| tool.deadline(timeout).is_some_and(|deadline| deadline <= now));
        self.tools.values().filter_map(|tool| tool.deadline(timeout)).min()
    }

    fn lose(&mut self, now: Time, is_lost: impl Fn(&Tool) -> bool) {
        for (name, tool) in self.tools.iter_mut().filter(|(_, tool)| is_lost(tool)) {
            tool.sender = None;
            let sighting = Sighting::Missing;
            self.readings.push(Reading { tool: name.as_str().into(), time: now, sighting });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{IpAddr, Ipv4Addr};

    const SENDER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

    fn take(inflow: &mut Inflow, number: usize, now: Time) -> bool {
        let matrix = Some(nalgebra::Matrix3x4::identity());
        let transform = Transform { name: number.to_string(), matrix };
        inflow.take(transform, SENDER, now, WireAxes(madake_world::Axes::Ras)).is_ok()
    }

    #[test]
    fn only_so_many_tools_are_heard_at_once() {
        let (mut inflow, now) = (Inflow::default(), Time::default());
        assert!((0..MAX_TOOLS).all(|number| take(&mut inflow, number, now)));
        assert!(!take(&mut inflow, MAX_TOOLS, now));
        inflow.lose_sender(SENDER, now);
        assert!(take(&mut inflow, MAX_TOOLS, now));
    }

    #[test]
    fn the_silence_that_loses_a_tool_follows_its_senders_rate() {
        let timeout_after = |intervals: &[u64]| {
            let (mut inflow, mut now) = (Inflow::default(), Time::default());
            for interval in intervals {
                now = now + Duration::from_millis(*interval);
                inflow.expire(now, Timeout::Adaptive);
                take(&mut inflow, 0, now);
            }
            inflow.expire(now, Timeout::Adaptive).unwrap().since(now).as_millis()
        };
        assert_eq!(timeout_after(&[0]), 500);
        assert_eq!(timeout_after(&[20; 5]), 150);
        assert_eq!(timeout_after(&[20, 20, 20, 20, 3000]), 150, "it was hidden for a while");
        assert_eq!(timeout_after(&[100, 0, 0, 100, 0, 0]), 300, "they come in batches");
        assert_eq!(timeout_after(&[250; 5]), 500);
    }
}
