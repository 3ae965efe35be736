//! Limits how much of a participant's time one sender can take up, so that a flood leaves room for the others.

use crate::wire::Frame;
use std::time::Duration;

/// A sender may use up each second's allowance once, and this much in advance.
pub(crate) const MAX_BURST: Duration = Duration::from_secs(2);
/// These costs let one sender stream 10,000 objects at 60 Hz, or send a bundle at the highest paced rate.
pub(crate) const DATAGRAM_COST: Duration = Duration::from_micros(15);
const FRAME_COST: Duration = Duration::from_nanos(800);
/// A reliable message may need a signature checked, which takes far longer than a pose.
const SEGMENT_COST: Duration = Duration::from_micros(80);

pub(crate) fn cost_of(frame: &Frame) -> Duration {
    if let Frame::Segment(_) = frame { SEGMENT_COST } else { FRAME_COST }
}
