//! Declares services: the `interface!` macro, which generates a provider trait and an ABI-stable
//! handle.

use crate::guard::Guarded;
use abi_stable::StableAbi;
use std::rc::Rc;

/// A handle through which a service is called. Declare one with [`interface!`](crate::interface).
pub trait Interface: StableAbi + Clone + 'static {
    /// The service's name and revision, such as `scene/1`. A released revision never changes.
    const NAME: &'static str;
}

/// Marks an interface whose provider trait `T` implements. `interface!` generates the
/// implementation.
pub trait ProvidedBy<T>: Interface {
    #[doc(hidden)]
    fn bind(provider: Rc<Guarded<T>>) -> Self;
}

/// Wraps `provider` in a handle that owns it, to pass as an argument of a call. To offer a service
/// to every module, use [`Host::offer`](crate::Host::offer).
pub fn provide<I: ProvidedBy<T>, T>(provider: T) -> I {
    let guarded = Guarded::empty(|_| ());
    guarded.fill(provider);
    I::bind(guarded)
}

/// Declares a service interface: the trait that its provider implements, and the handle that other
/// modules call. The handle can be used only on the thread that created it, which is the kernel's.
///
/// The crate that uses this macro must depend on `abi_stable` 0.11, and provider and caller must
/// both use the declaring crate, at one major version. Arguments and results must implement
/// `abi_stable::StableAbi`.
///
/// Every call is guarded. Once the provider has panicked or been unloaded, calls fail with an error
/// that [`is_stopped`](crate::Error::is_stopped). A call into a module that is already in a call
/// fails too.
///
/// ```
/// use madake_module::{Result, interface, provide};
///
/// interface! {
///     /// Counts.
///     pub struct Counter = "counter/1";
///     pub trait CounterProvider {
///         /// Returns the new total.
///         fn add(&mut self, amount: u8) -> Result<u8>;
///     }
/// }
///
/// struct Total(u8);
///
/// impl CounterProvider for Total {
///     fn add(&mut self, amount: u8) -> Result<u8> {
///         self.0 = self.0.checked_add(amount).expect("too many");
///         Ok(self.0)
///     }
/// }
///
/// let counter: Counter = provide(Total(0));
/// assert_eq!(counter.add(200), Ok(200));
/// assert!(counter.add(200).unwrap_err().is_stopped());
/// assert!(counter.add(1).unwrap_err().is_stopped());
/// ```
#[macro_export]
macro_rules! interface {
    (
        $(#[$about:meta])*
        pub struct $handle:ident = $name:literal;
        pub trait $provider:ident {
            $(
                $(#[$contract:meta])*
                fn $method:ident(&mut self $(, $argument:ident: $type:ty)*) -> Result<$output:ty>;
            )*
        }
    ) => {
        #[doc = concat!("The provider's side of [`", stringify!($handle), "`].")]
        pub trait $provider: 'static {
            $(
                $(#[$contract])*
                fn $method(&mut self $(, $argument: $type)*) -> $crate::Result<$output>;
            )*
        }

        $(#[$about])*
        #[repr(C)]
        #[derive(Clone, $crate::expansion::StableAbi)]
        pub struct $handle {
            provider: $crate::expansion::Erased,
            $(
                $method: unsafe extern "C" fn(&$crate::expansion::Erased $(, $type)*)
                    -> $crate::expansion::RResult<$output, $crate::Error>,
            )*
        }

        impl $handle {
            $(
                $(#[$contract])*
                #[inline]
                pub fn $method(&self $(, $argument: $type)*) -> $crate::Result<$output> {
                    // SAFETY: `bind` paired this function with this provider.
                    unsafe { (self.$method)(&self.provider $(, $argument)*) }.into_result()
                }
            )*
        }

        impl $crate::Interface for $handle {
            const NAME: &'static str = $name;
        }

        impl<T: $provider> $crate::ProvidedBy<T> for $handle {
            fn bind(provider: ::std::rc::Rc<$crate::expansion::Guarded<T>>) -> Self {
                use $crate::expansion::{Erased, Guarded, RResult};
                Self {
                    provider: Erased::new(provider),
                    $($method: {
                        unsafe extern "C" fn call<T: $provider>(
                            provider: &Erased $(, $argument: $type)*
                        ) -> RResult<$output, $crate::Error> {
                            // SAFETY: `bind` erased exactly an `Rc<Guarded<T>>` to make `provider`.
                            let provider = unsafe { provider.get::<::std::rc::Rc<Guarded<T>>>() };
                            provider.enter(|this| T::$method(this $(, $argument)*)).into()
                        }
                        call::<T>
                    },)*
                }
            }
        }
    };
}
