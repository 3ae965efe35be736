//! A WebSocket that wakes a callback, and is read from there.

use gloo_events::EventListener;
use js_sys::Uint8Array;
use madake_module::Waker;
use std::{cell::RefCell, rc::Rc};
use wasm_bindgen::JsCast;
use web_sys::{BinaryType, MessageEvent, WebSocket};

/// Dropping this closes the socket.
pub(crate) struct Socket {
    socket: WebSocket,
    unread: Rc<RefCell<Vec<Vec<u8>>>>,
    _listeners: [EventListener; 2],
}

impl Socket {
    /// `reader` is woken by each message, and when the socket closes. `None` if the browser refuses the
    /// URL, as a secure page does one that is not secure.
    pub(crate) fn connect(url: &str, reader: Waker) -> Option<Self> {
        let socket = WebSocket::new(url).ok()?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        let unread = Rc::<RefCell<Vec<_>>>::default();
        let _listeners = ["message", "close"].map(|kind| {
            let unread = unread.clone();
            let reader = reader.clone();
            EventListener::new(&socket, kind, move |event| {
                let data = event.dyn_ref::<MessageEvent>().map(MessageEvent::data);
                if let Some(buffer) = data.filter(JsCast::is_instance_of::<js_sys::ArrayBuffer>) {
                    unread.borrow_mut().push(Uint8Array::new(&buffer).to_vec());
                }
                reader.wake();
            })
        });
        Some(Self { socket, unread, _listeners })
    }

    pub(crate) fn take_messages(&self) -> Vec<Vec<u8>> {
        self.unread.take()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.socket.ready_state() >= WebSocket::CLOSING
    }

    /// How many bytes the browser has yet to send.
    pub(crate) fn backlog(&self) -> u32 {
        self.socket.buffered_amount()
    }

    pub(crate) fn send(&self, message: &[u8]) {
        // It fails only while the socket is not open, and then the message is as good as lost.
        let _ = self.socket.send_with_u8_array(message);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.socket.close();
    }
}
