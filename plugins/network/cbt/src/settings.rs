use crate::position::TreeLimits;
use madake_module::{Host, Result};
use std::num::{NonZeroU8, NonZeroU16};
use std::time::Duration;

/// What the local user may choose.
#[derive(Clone, Copy)]
pub struct CbtSettings {
    /// The most that this node takes.
    pub(crate) children: usize,
    /// For a tree that this node founds.
    pub(crate) limits: TreeLimits,
}

impl CbtSettings {
    /// With so many children, and the usual limits.
    pub const fn with_children(children: usize) -> Self {
        Self { children, limits: TreeLimits { depth: 12, delay: Duration::from_millis(500) } }
    }

    /// These, but for what the user has set.
    pub fn with_user_overrides<M: 'static>(self, host: &Host<M>) -> Result<Self> {
        let children = host.setting::<NonZeroU16>("cbt.children")?;
        let depth = host.setting::<NonZeroU8>("cbt.depth")?;
        let delay = host.setting::<humantime::Duration>("cbt.max_delay")?;
        Ok(Self {
            children: children.map_or(self.children, |it| it.get().into()),
            limits: TreeLimits {
                depth: depth.map_or(self.limits.depth, NonZeroU8::get),
                delay: delay.map_or(self.limits.delay, Into::into),
            },
        })
    }
}
