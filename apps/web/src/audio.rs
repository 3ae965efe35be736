//! The `page-audio` service, which passes messages between the `voice` module and `page/audio.js`.

use js_sys::{Array, Function, Uint8Array};
use madake_kit::{AudioMessage, PageAudioProvider};
use madake_module::{Host, NodeId, Result, Waker, abi::RVec};
use std::{cell::RefCell, rc::Rc};
use wasm_bindgen::prelude::{Closure, JsCast, JsValue};

#[derive(Default)]
struct Inbox {
    events: RVec<AudioMessage>,
    reader: Option<Waker>,
}

pub(crate) struct AudioService {
    host: Host<Self>,
    request: Function,
    inbox: Rc<RefCell<Inbox>>,
}

impl AudioService {
    /// `create_audio` is the script's function of that name.
    pub(crate) fn new(host: Host<Self>, create_audio: &Function) -> Result<Self> {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let receiving = inbox.clone();
        let report = move |kind: String, text: Option<String>, bytes: Option<Vec<u8>>| {
            let Inbox { events, reader } = &mut *receiving.borrow_mut();
            let text = text.unwrap_or_default().into();
            events.push(AudioMessage {
                kind: kind.into(),
                text,
                bytes: bytes.unwrap_or_default().into(),
            });
            if let Some(reader) = reader {
                reader.wake();
            }
        };
        let report = Closure::<dyn Fn(_, _, _)>::new(report).into_js_value();
        let request = create_audio
            .call1(&JsValue::NULL, &report)
            .or(Err("the page's sound did not start"))?;
        Ok(Self { host, request: request.unchecked_into(), inbox })
    }
}

impl PageAudioProvider for AudioService {
    fn send(&mut self, AudioMessage { kind, text, bytes }: AudioMessage) -> Result<()> {
        let arguments = Array::of3(
            &kind.as_str().into(),
            &text.as_str().into(),
            &Uint8Array::from(bytes.as_slice()),
        );
        // The script reports its own failures, as events.
        let _ = self.request.apply(&JsValue::NULL, &arguments);
        Ok(())
    }

    fn take_events(&mut self, reader: NodeId) -> Result<RVec<AudioMessage>> {
        let mut inbox = self.inbox.borrow_mut();
        inbox.reader.get_or_insert_with(|| self.host.waker(reader));
        Ok(std::mem::take(&mut inbox.events))
    }
}
