//! Macros that repeat a test on each standard transport.

/// Given a function that takes a transport's name, makes a test of it for each transport on UDP.
macro_rules! on_every_udp_transport {
    ($(#[$attribute:meta])* $test:ident $(, $($more:tt)*)?) => {
        mod $test {
            $($($more)*)?
            #[test] $(#[$attribute])* fn auto() { super::$test("auto") }
            #[test] $(#[$attribute])* fn multicast() { super::$test("multicast") }
            #[test] $(#[$attribute])* fn mesh() { super::$test("mesh") }
            #[test] $(#[$attribute])* fn cbt() { super::$test("cbt") }
        }
    };
}
pub(crate) use on_every_udp_transport;

/// Given a function that takes a transport's name, makes a test of it for each transport on UDP, and
/// two for Zenoh: through our relays, and through a stock router.
macro_rules! on_every_transport {
    ($(#[$attribute:meta])* $test:ident) => {
        crate::support::on_every_udp_transport! {
            $(#[$attribute])* $test,
            #[test]
            $(#[$attribute])*
            fn zenoh() {
                crate::support::relays::with_ours(|| super::$test("zenoh"))
            }
            #[test]
            #[ignore = "needs root and MADAKE_TEST_PYTHON"]
            fn zenoh_through_a_stock_router() {
                crate::support::relays::with_a_stock_router(|| super::$test("zenoh"))
            }
        }
    };
}
pub(crate) use on_every_transport;
