//! The code that depends on the operating system or the processor: sources of input, and prefetching.

#[cfg(unix)]
mod unix;
#[cfg(target_family = "wasm")]
mod wasm;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as system;
#[cfg(target_family = "wasm")]
use wasm as system;
#[cfg(windows)]
use windows as system;

pub use system::Descriptor;
pub(crate) use system::Watchable;

/// Asks the processor to start loading `value` into its cache. Does nothing except on x86-64.
#[inline]
pub fn prefetch<T>(value: &T) {
    const CACHE_LINE: usize = 64;
    for offset in (0..size_of::<T>() + CACHE_LINE).step_by(CACHE_LINE) {
        let _address = std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the prefetch instruction, and it faults at no address.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0);
        }
    }
}
