//! Turns incoming transforms into `tracker/1` readings, and reports a tool as missing when its
//! transforms stop.

use crate::{axes::WireAxes, incoming::ToolTransform};
use madake_module::abi::{RNone, RVec};
use madake_module::{Result, Time};
use madake_world::tracker::{Fix, Reading, Sighting};
use std::collections::{BTreeMap, VecDeque};
use std::{net::SocketAddr, time::Duration};

const MAX_TOOLS: usize = 256;
/// The lower bound of [`ToolTimeout::Adaptive`]: how long a tool may be occluded before it counts
/// as lost.
const MIN_TOOL_TIMEOUT: Duration = Duration::from_millis(150);
/// The upper bound of [`ToolTimeout::Adaptive`].
const MAX_TOOL_TIMEOUT: Duration = Duration::from_millis(500);
const INTERVALS_PER_TIMEOUT: u32 = 3;
/// How many of a tool's latest update intervals are kept, to take their median.
const INTERVAL_WINDOW: usize = 9;
/// Shorter update intervals are ignored. Such transforms arrived in one batch, and say nothing of
/// how often batches arrive.
const MIN_INTERVAL: Duration = Duration::from_millis(1);

/// How long a tool may go without a transform before it is reported as missing. By default, PLUS
/// just stops sending a hidden tool.
#[derive(Clone, Copy)]
pub(crate) enum ToolTimeout {
    /// A few times the tool's median update interval, so that a slow sender's tools do not flicker.
    Adaptive,
    Fixed(Duration),
    Never,
}

impl ToolTimeout {
    pub(crate) fn from_setting(setting: Option<Duration>) -> Self {
        match setting {
            None => Self::Adaptive,
            Some(Duration::ZERO) => Self::Never,
            Some(timeout) => Self::Fixed(timeout),
        }
    }
}

struct ToolActivity {
    /// The connection that sent the tool's latest transform. None once the tool has timed out or
    /// that connection has closed.
    sender: Option<SocketAddr>,
    last_update: Time,
    /// The intervals between the tool's latest transforms, newest first.
    intervals: VecDeque<Duration>,
}

impl ToolActivity {
    fn record_update(&mut self, sender: SocketAddr, now: Time) {
        let interval = now.since(self.last_update);
        if interval >= MIN_INTERVAL {
            self.intervals.push_front(interval);
            self.intervals.truncate(INTERVAL_WINDOW);
        }
        self.sender = Some(sender);
        self.last_update = now;
    }

    /// When the tool times out, unless another transform arrives first. None if it has timed out
    /// already, or never does.
    fn deadline(&self, timeout: ToolTimeout) -> Option<Time> {
        self.sender?;
        let silence = match timeout {
            ToolTimeout::Never => return None,
            ToolTimeout::Fixed(silence) => silence,
            ToolTimeout::Adaptive => {
                let mut intervals = Vec::from_iter(self.intervals.iter().copied());
                intervals.sort();
                let median = intervals.get(intervals.len() / 2).unwrap_or(&MAX_TOOL_TIMEOUT);
                (*median * INTERVALS_PER_TIMEOUT).clamp(MIN_TOOL_TIMEOUT, MAX_TOOL_TIMEOUT)
            }
        };
        Some(self.last_update + silence)
    }
}

#[derive(Default)]
pub(crate) struct IncomingTools {
    /// The readings that the current run of the receive callback has produced.
    pub(crate) readings: RVec<Reading>,
    tools: BTreeMap<String, ToolActivity>,
}

impl IncomingTools {
    /// Adds a reading for `transform`. Fails if there are too many tools, or if the matrix is not
    /// rigid, in which case the tool is reported as missing.
    pub(crate) fn handle_transform(
        &mut self,
        transform: ToolTransform,
        from: SocketAddr,
        now: Time,
        axes: WireAxes,
    ) -> Result<()> {
        let ToolTransform { name, matrix } = transform;
        if self.tools.len() >= MAX_TOOLS && !self.tools.contains_key(&name) {
            self.tools.retain(|_, tool| tool.sender.is_some());
            if self.tools.len() >= MAX_TOOLS {
                return Err(format!("more than {MAX_TOOLS} names").into());
            }
        }
        let fix =
            matrix.and_then(|matrix| axes.pose(matrix)).map(|pose| Fix { pose, error: RNone });
        self.readings.push(Reading {
            tool: name.as_str().into(),
            time: now,
            sighting: fix.map_or(Sighting::Missing, Sighting::Valid),
        });
        let new = ToolActivity { sender: None, last_update: now, intervals: VecDeque::new() };
        self.tools.entry(name).or_insert(new).record_update(from, now);
        if matrix.is_some() && fix.is_none() {
            return Err("a transform that is not rigid".into());
        }
        Ok(())
    }

    /// Reports as missing the tools whose latest transform came from `sender`.
    pub(crate) fn handle_disconnect(&mut self, sender: SocketAddr, now: Time) {
        self.mark_missing(now, |tool| tool.sender == Some(sender));
    }

    /// Reports as missing the tools that have timed out, and returns the next deadline.
    pub(crate) fn expire(&mut self, now: Time, timeout: ToolTimeout) -> Option<Time> {
        self.mark_missing(now, |tool| {
            tool.deadline(timeout).is_some_and(|deadline| deadline <= now)
        });
        self.tools.values().filter_map(|tool| tool.deadline(timeout)).min()
    }

    fn mark_missing(&mut self, now: Time, is_lost: impl Fn(&ToolActivity) -> bool) {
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

    fn handle_transform(incoming_tools: &mut IncomingTools, number: usize, now: Time) -> bool {
        let matrix = Some(nalgebra::Matrix3x4::identity());
        let transform = ToolTransform { name: number.to_string(), matrix };
        incoming_tools
            .handle_transform(transform, SENDER, now, WireAxes(madake_world::Axes::Ras))
            .is_ok()
    }

    #[test]
    fn the_number_of_active_tools_is_limited() {
        let mut incoming_tools = IncomingTools::default();
        let now = Time::default();
        assert!((0..MAX_TOOLS).all(|number| handle_transform(&mut incoming_tools, number, now)));
        assert!(!handle_transform(&mut incoming_tools, MAX_TOOLS, now));
        incoming_tools.handle_disconnect(SENDER, now);
        assert!(handle_transform(&mut incoming_tools, MAX_TOOLS, now));
    }

    #[test]
    fn the_adaptive_timeout_follows_the_senders_rate() {
        let timeout_after = |intervals: &[u64]| {
            let mut incoming_tools = IncomingTools::default();
            let mut now = Time::default();
            for interval in intervals {
                now = now + Duration::from_millis(*interval);
                incoming_tools.expire(now, ToolTimeout::Adaptive);
                handle_transform(&mut incoming_tools, 0, now);
            }
            incoming_tools.expire(now, ToolTimeout::Adaptive).unwrap().since(now).as_millis()
        };
        assert_eq!(timeout_after(&[0]), 500);
        assert_eq!(timeout_after(&[20; 5]), 150);
        assert_eq!(timeout_after(&[20, 20, 20, 20, 3000]), 150, "it was hidden for a while");
        assert_eq!(timeout_after(&[100, 0, 0, 100, 0, 0]), 300, "they come in batches");
        assert_eq!(timeout_after(&[250; 5]), 500);
    }
}
