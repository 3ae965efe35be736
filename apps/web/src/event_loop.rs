//! Runs the kernel's turns in the browser's event loop.

use gloo_timers::callback::Timeout;
use js_sys::Promise;
use madake_kernel::{Kernel, Platform};
use madake_module::{Clock, NodeId, Result, Time, kernel::Descriptor};
use std::task::{Context, Poll};
use std::{cell::RefCell, future::poll_fn, rc::Rc, time::Duration};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::MessageChannel;

/// After running turns for this long without a pause, the kernel lets the browser handle input and draw.
const MAX_BUSY_TIME: Duration = Duration::from_millis(8);

/// The kernel, until the participant has left.
pub(crate) type KernelSlot = Rc<RefCell<Option<Kernel>>>;

/// A browser has no descriptors. Its input comes as events, whose listeners wake callbacks.
pub(crate) struct BrowserPlatform(pub(crate) Clock);

impl Platform for BrowserPlatform {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn watch(&mut self, _: NodeId, _: Descriptor) -> Result<()> {
        Err("a browser has no descriptors".into())
    }

    fn unwatch(&mut self, _: NodeId) {}

    fn poll_input(&mut self, _: &mut Context<'_>, _: &mut dyn FnMut(NodeId)) {}
}

/// Runs the kernel until its slot is emptied.
pub(crate) async fn run(slot: KernelSlot) {
    let mut busy_since = None;
    loop {
        // Dropping the timer cancels it.
        let mut _timer = None;
        let work = poll_fn(|context| {
            let mut kernel = slot.borrow_mut();
            let Some(kernel) = kernel.as_mut() else { return Poll::Ready(()) };
            let wait = kernel.next_timer().map(|time| time.since(kernel.now()));
            if kernel.poll_work(context) || wait.is_some_and(|wait| wait.is_zero()) {
                return Poll::Ready(());
            }
            busy_since = None;
            let waker = context.waker().clone();
            _timer = wait.map(|wait| Timeout::new(whole_milliseconds(wait), move || waker.wake()));
            Poll::Pending
        });
        work.await;
        let Some(busy_time) = slot.borrow_mut().as_mut().map(|kernel| {
            let began = *busy_since.get_or_insert(kernel.now());
            kernel.stop_failed();
            kernel.run_due();
            kernel.now().since(began)
        }) else {
            return;
        };
        if busy_time > MAX_BUSY_TIME {
            yield_to_browser().await;
            busy_since = None;
        }
    }
}

/// Lets the browser run its other tasks. This waits for a message, since a hidden tab's timers are slow.
async fn yield_to_browser() {
    let Ok(channel) = MessageChannel::new() else { return };
    let arrival = Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    if channel.port2().post_message(&JsValue::NULL).is_ok() {
        let _ = JsFuture::from(arrival).await;
    }
    channel.port1().close();
}

/// Rounds up, and stays far below the limit of a browser's timer.
fn whole_milliseconds(wait: Duration) -> u32 {
    wait.as_micros().div_ceil(1000).min(3_600_000) as u32
}
