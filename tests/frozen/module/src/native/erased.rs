use crate::catch_panic;
use abi_stable::StableAbi;

/// A boxed value of a type that only the library which made it knows.
#[repr(C)]
#[derive(StableAbi)]
pub struct Erased {
    value: *mut (),
    clone: unsafe extern "C" fn(*const ()) -> *mut (),
    drop: unsafe extern "C" fn(*mut ()),
}

impl Erased {
    /// Cloning `value` must not panic; in this crate it only counts references.
    pub fn new<T: Clone + 'static>(value: T) -> Self {
        unsafe extern "C" fn clone<T: Clone>(value: *const ()) -> *mut () {
            // SAFETY: this function is only ever stored beside a `Box<T>`.
            let value = unsafe { &*value.cast::<T>() };
            Box::into_raw(Box::new(value.clone())).cast()
        }
        unsafe extern "C" fn drop<T>(value: *mut ()) {
            // SAFETY: as above, and `Drop` calls it once.
            let value = unsafe { Box::from_raw(value.cast::<T>()) };
            // Nobody is left to tell, and unwinding from here would end the process.
            let _ = catch_panic(|| std::mem::drop(value));
        }
        Self { value: Box::into_raw(Box::new(value)).cast(), clone: clone::<T>, drop: drop::<T> }
    }

    /// # Safety
    ///
    /// This must have been made from a `T`, or from a type with the same checked layout.
    pub unsafe fn get<T>(&self) -> &T {
        // SAFETY: the caller's promise.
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
        // SAFETY: as in `clone`.
        unsafe { (self.drop)(self.value) }
    }
}
