//! The service `viewer-ui/1`: what the program and the control stream ask of the viewer's interface.

use abi_stable::StableAbi;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{Reply, interface};
use madake_world::{directory::ObjectId, scans::Series};

/// A session that the user has hosted, as the start window lists it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct RecentSession {
    /// The name by which it is resumed.
    pub name: RString,
    /// When it last ran, as in `3 days ago`.
    pub age: RString,
    /// Whether another process is running it.
    pub is_open: bool,
}

/// What the user has chosen in the start window.
#[repr(u8)]
#[derive(Clone, Debug, StableAbi)]
pub enum StartChoice {
    /// To open the files at these paths.
    Files(RVec<RString>),
    /// To open this link.
    Link(RString),
    /// To carry on with the recent session of this name.
    Resume(RString),
    /// To see the demo.
    Demo,
}

interface! {
    /// Changes what the local user sees, and whether the others see it too.
    pub struct ViewerUi = "viewer-ui/1";
    pub trait ViewerUiProvider {
        /// Shows the start window, until the user chooses.
        fn show_start(&mut self, recent: RVec<RecentSession>, reply: Reply<StartChoice>) -> Result<()>;
        /// Has the user choose one of `series`, and replies with its number. If they cancel, `reply` is dropped.
        fn choose_series(&mut self, series: RVec<Series>, reply: Reply<u32>) -> Result<()>;
        /// Closes the trust question that has this headline, unanswered.
        fn withdraw_question(&mut self, headline: RStr<'_>) -> Result<()>;
        /// Chooses between orthographic projection and perspective.
        fn set_orthographic(&mut self, is_orthographic: bool) -> Result<()>;
        /// Brings everyone to the user's view, or ends that.
        fn present(&mut self, is_presenting: bool) -> Result<()>;
        /// Hides an object, or shows it again.
        fn set_hidden(&mut self, object: ObjectId, is_hidden: bool) -> Result<()>;
    }
}
