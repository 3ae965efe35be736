//! Leaving the session: by the command `quit`, or because the page is being closed.

use crate::dom::{self, listen};
use crate::{console::Messenger, control_stream::ControlStream, event_loop::KernelSlot};
use madake_module::{Host, NodeId, Place, Result, Ticket, Waker};
use madake_world::{directory::Directory, environment::Environment};
use std::{cell::Cell, rc::Rc};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{Event, HtmlElement, PageTransitionEvent};

const JUST_SHOWN_MILLISECONDS: f64 = 2000.0;

#[derive(Clone)]
pub(crate) struct Exit {
    pub(crate) kernel: KernelSlot,
    pub(crate) messenger: Rc<Messenger>,
    pub(crate) stream: Rc<ControlStream>,
}

impl Exit {
    /// Stops every module, which says goodbye to the others. Call this between two turns.
    pub(crate) fn stop(&self, why: &str) {
        self.messenger.show_end(why);
        drop(self.kernel.take());
        self.stream.end();
    }

    /// A page keeps nothing, so the browser is to ask before closing one whose work nobody else has.
    pub(crate) fn watch_page(self, directory: Directory) {
        let window = dom::window();
        rejoin_after_losing_graphics_unseen(directory.clone());
        listen(&window, "beforeunload", move |event| {
            if directory.has_unshared_work() == Ok(true) {
                event.prevent_default();
            }
        });
        listen(&window, "pagehide", move |_| self.stop("you have left the session"));
        // The Back button may bring back a page that has left.
        listen(&window, "pageshow", |event| {
            if event.unchecked_ref::<PageTransitionEvent>().persisted() {
                dom::rejoin();
            }
        });
    }
}

/// A phone takes a hidden tab's graphics context, and may say so only once the tab shows again.
fn rejoin_after_losing_graphics_unseen(directory: Directory) {
    let is_lost = Rc::new(Cell::new(false));
    let shown_at = Rc::new(Cell::new(f64::NEG_INFINITY));
    let handle = move |event: &Event| {
        if event.type_() == "webglcontextlost" {
            is_lost.set(true);
        } else {
            shown_at.set(event.time_stamp());
        }
        let has_just_shown = !dom::document().hidden()
            && event.time_stamp() - shown_at.get() < JUST_SHOWN_MILLISECONDS;
        if is_lost.get() && has_just_shown && directory.has_unshared_work() == Ok(false) {
            dom::rejoin();
        }
    };
    listen(&dom::document(), "visibilitychange", handle.clone());
    listen(&dom::element::<HtmlElement>("scene"), "webglcontextlost", handle);
}

/// The module that hands the user's work to a peer, and then stops the kernel.
pub(crate) struct Departure {
    host: Host<Self>,
    exit: Exit,
    node: NodeId,
    handoff: Option<Ticket<bool>>,
}

impl Departure {
    pub(crate) fn start(host: Host<Self>, exit: Exit) -> Result<Self> {
        let node = host.add_callback("leave", Place::Root, Self::advance)?;
        Ok(Self { host, exit, node, handoff: None })
    }

    /// Waking this begins to leave.
    pub(crate) fn waker(&self) -> Waker {
        self.host.waker(self.node)
    }

    fn advance(&mut self) -> Result<()> {
        let Some(handoff) = &self.handoff else {
            let (reply, ticket) = self.host.ticket(self.node);
            self.handoff = Some(ticket);
            self.host.service::<Environment>()?.take_leave()?;
            return self.host.service::<Directory>()?.leave(reply);
        };
        let why = match handoff.redeem() {
            None => return Ok(()),
            Some(Ok(true)) => "you have left the session",
            Some(_) => "you have left the session, and nobody has confirmed your last changes",
        };
        let exit = self.exit.clone();
        spawn_local(async move { exit.stop(why) });
        Ok(())
    }
}
