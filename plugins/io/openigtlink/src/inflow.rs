//! Makes tools of the transforms that come in.

use crate::{axes::Axes, message::Transform};
use madake_module::abi::{RNone, RVec};
use madake_module::{Result, Time};
use madake_world::tracker::{Fix, Reading, Sighting};
use std::collections::BTreeMap;
use std::{net::SocketAddr, time::Duration};

const MAX_TOOLS: usize = 256;

#[derive(Default)]
pub(crate) struct Inflow {
    pub(crate) readings: RVec<Reading>,
    /// Who last spoke of each tool, and when.
    heard: BTreeMap<String, (SocketAddr, Time)>,
}

impl Inflow {
    /// After an error, the tool is missing.
    pub(crate) fn take(
        &mut self,
        transform: Transform,
        from: SocketAddr,
        now: Time,
        axes: Axes,
    ) -> Result<()> {
        let Transform { name, matrix, status } = transform;
        if self.heard.len() >= MAX_TOOLS && !self.heard.contains_key(&name) {
            return Err(format!("more than {MAX_TOOLS} names").into());
        }
        // Beside any other status, the matrix may be a filler.
        let is_seen = status.is_none_or(|it| it == "OK");
        let fix = axes.pose(matrix).filter(|_| is_seen).map(|pose| Fix { pose, error: RNone });
        self.readings.push(Reading {
            tool: name.as_str().into(),
            time: now,
            sighting: fix.map_or(Sighting::Missing, Sighting::Valid),
        });
        self.heard.insert(name, (from, now));
        if is_seen && fix.is_none() { Err("a transform that is not rigid".into()) } else { Ok(()) }
    }

    /// Reports as missing the tools that were last heard from there, or then.
    pub(crate) fn lose(&mut self, now: Time, is_lost: impl Fn(SocketAddr, Time) -> bool) {
        let lost = self.heard.extract_if(.., |_, (from, time)| is_lost(*from, *time));
        self.readings.extend(lost.map(|(name, _)| Reading {
            tool: name.into(),
            time: now,
            sighting: Sighting::Missing,
        }));
    }

    /// Loses those that have been silent for `timeout`, and returns when to call again.
    pub(crate) fn expire(&mut self, now: Time, timeout: Duration) -> Option<Time> {
        self.lose(now, |_, time| time + timeout <= now);
        self.heard.values().map(|(_, time)| *time + timeout).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_tools_are_heard_at_once() {
        let (mut inflow, now) = (Inflow::default(), Time::default());
        let (from, axes) = (SocketAddr::from(([127, 0, 0, 1], 1)), Axes { are_flipped: false });
        let take = |inflow: &mut Inflow, number: usize| {
            let matrix = nalgebra::Matrix3x4::identity();
            let transform = Transform { name: number.to_string(), matrix, status: None };
            inflow.take(transform, from, now, axes).is_ok()
        };
        assert!((0..MAX_TOOLS).all(|number| take(&mut inflow, number)));
        assert!(!take(&mut inflow, MAX_TOOLS));
        inflow.lose(now, |_, _| true);
        assert!(take(&mut inflow, MAX_TOOLS));
    }
}
