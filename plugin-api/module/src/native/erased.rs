//! Type erasure across library boundaries: a boxed value with its own clone and drop functions.

use crate::catch_panic;
use abi_stable::StableAbi;

/// A boxed value whose type is known only to the library that created it.
#[repr(C)]
#[derive(StableAbi)]
pub struct Erased {
    value: *mut (),
    clone: unsafe extern "C" fn(*const ()) -> *mut (),
    drop: unsafe extern "C" fn(*mut ()),
}

impl Erased {
    /// Boxes `value` and erases its type. Cloning `value` must not panic; in this crate a clone
    /// only increments a reference count.
    pub fn new<T: Clone + 'static>(value: T) -> Self {
        unsafe extern "C" fn clone<T: Clone>(value: *const ()) -> *mut () {
            // SAFETY: this function is only ever stored beside a `Box<T>`.
            let value = unsafe { &*value.cast::<T>() };
            Box::into_raw(Box::new(value.clone())).cast()
        }
        unsafe extern "C" fn drop<T>(value: *mut ()) {
            // SAFETY: this function is only ever stored beside a `Box<T>`, and `Drop` calls it
            // once.
            let value = unsafe { Box::from_raw(value.cast::<T>()) };
            // There is no caller to report a panic to, and unwinding from here would abort the
            // process.
            let _ = catch_panic(|| std::mem::drop(value));
        }
        Self { value: Box::into_raw(Box::new(value)).cast(), clone: clone::<T>, drop: drop::<T> }
    }

    /// Borrows the value as a `T`.
    ///
    /// # Safety
    ///
    /// The value must have been created from a `T`, or from a type with the same checked layout.
    pub unsafe fn get<T>(&self) -> &T {
        // SAFETY: the caller guarantees that the value has the layout of `T`.
        unsafe { &*self.value.cast() }
    }
}

impl Clone for Erased {
    fn clone(&self) -> Self {
        // SAFETY: `new` paired the function with the value, and libraries are never unmapped.
        let value = unsafe { (self.clone)(self.value) };
        Self { value, clone: self.clone, drop: self.drop }
    }
}

impl Drop for Erased {
    fn drop(&mut self) {
        // SAFETY: `new` paired the function with the value, and libraries are never unmapped.
        unsafe { (self.drop)(self.value) }
    }
}
