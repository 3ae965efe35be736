//! The user's settings for a tree: `cbt.children`, `cbt.depth` and `cbt.max_delay`.

use crate::position::TreeLimits;
use madake_module::{Host, Result};
use std::num::{NonZeroU8, NonZeroU16};
use std::time::Duration;

/// The fan-out of the local node, and the limits of any tree that the node founds.
#[derive(Clone, Copy)]
pub struct CbtSettings {
    pub(crate) max_children: usize,
    /// The limits of a tree that this node founds. A node that joins a tree takes that tree's limits.
    pub(crate) limits: TreeLimits,
}

impl CbtSettings {
    /// The default limits, with a fan-out of `max_children`.
    pub const fn with_children(max_children: usize) -> Self {
        Self { max_children, limits: TreeLimits { depth: 12, delay: Duration::from_millis(500) } }
    }

    /// Replaces each value for which the user has given a setting.
    pub fn with_user_overrides<M: 'static>(self, host: &Host<M>) -> Result<Self> {
        let children = host.setting::<NonZeroU16>("cbt.children")?;
        let depth = host.setting::<NonZeroU8>("cbt.depth")?;
        let delay = host.setting::<humantime::Duration>("cbt.max_delay")?;
        Ok(Self {
            max_children: children.map_or(self.max_children, |count| count.get().into()),
            limits: TreeLimits {
                depth: depth.map_or(self.limits.depth, NonZeroU8::get),
                delay: delay.map_or(self.limits.delay, Into::into),
            },
        })
    }
}
