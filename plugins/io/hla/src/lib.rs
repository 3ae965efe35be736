//! The HLA bridge: [`madake_federate`], linked to the user's RTI through `shim.cpp`.

use madake_federate::{HlaBridge, Shim, ShimFunctions};

#[cfg(has_rti)]
#[expect(unsafe_code)]
unsafe extern "C" {
    /// `shim.cpp` defines it.
    safe static madake_shim: ShimFunctions;
}

struct LinkedShim;

impl Shim for LinkedShim {
    #[cfg(has_rti)]
    fn functions() -> Option<&'static ShimFunctions> {
        Some(&madake_shim)
    }

    #[cfg(not(has_rti))]
    fn functions() -> Option<&'static ShimFunctions> {
        None
    }
}

madake_module::export_module!(HlaBridge<LinkedShim>);
