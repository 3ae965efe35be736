//! The C interface of the shim, and a safe handle to one of its RTI ambassadors.

use crate::message::{Kind, Message};
use std::ffi::c_void;
use std::marker::PhantomData;
use widestring::{WideChar, WideStr, WideString};

/// Says which shim a bridge uses.
pub trait Shim: 'static {
    /// None if the module was built without an RTI.
    fn functions() -> Option<&'static ShimFunctions>;
}

/// The shim's functions. None of them may unwind.
#[repr(C)]
pub struct ShimFunctions {
    /// Makes an ambassador, which one thread then uses.
    pub open: extern "C" fn() -> *mut c_void,
    /// Carries out a call on an open ambassador, and gives each reply to the sink before it returns.
    pub call: unsafe extern "C" fn(*mut c_void, &RawMessage<'_>, ReplySink<'_>),
    /// Disconnects an open ambassador, and frees it.
    pub close: unsafe extern "C" fn(*mut c_void),
}

/// A borrowed array. The pointer of an empty one may be null.
#[repr(C)]
struct RawSlice<'a, T> {
    data: *const T,
    size: usize,
    lifetime: PhantomData<&'a [T]>,
}

impl<'a, T> RawSlice<'a, T> {
    fn of(slice: &'a [T]) -> Self {
        Self { data: slice.as_ptr(), size: slice.len(), lifetime: PhantomData }
    }

    fn get(&self) -> &'a [T] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: `of` and the shim make a `RawSlice` only of an array that lives for `'a`.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

#[repr(C)]
struct RawItem<'a> {
    name: RawSlice<'a, WideChar>,
    value: RawSlice<'a, u8>,
}

/// A [`Message`] as C++ sees it.
#[repr(C)]
pub struct RawMessage<'a> {
    kind: Kind,
    name: RawSlice<'a, WideChar>,
    items: RawSlice<'a, RawItem<'a>>,
    tag: RawSlice<'a, u8>,
}

impl RawMessage<'_> {
    fn lend(message: &Message, borrow: impl FnOnce(&RawMessage<'_>)) {
        let name = WideString::from_str(&message.name);
        let item_names =
            Vec::from_iter(message.items.iter().map(|(name, _)| WideString::from_str(name)));
        let items = item_names.iter().zip(&message.items);
        let items = Vec::from_iter(items.map(|(name, (_, value))| RawItem {
            name: RawSlice::of(name.as_slice()),
            value: RawSlice::of(value),
        }));
        borrow(&RawMessage {
            kind: message.kind,
            name: RawSlice::of(name.as_slice()),
            items: RawSlice::of(&items),
            tag: RawSlice::of(&message.tag),
        });
    }

    /// Copies the message.
    pub fn to_message(&self) -> Message {
        let text =
            |wide: &RawSlice<'_, WideChar>| WideStr::from_slice(wide.get()).to_string_lossy();
        let items = self.items.get().iter().map(|item| (text(&item.name), item.value.get().into()));
        Message {
            kind: self.kind,
            name: text(&self.name),
            items: items.collect(),
            tag: self.tag.get().into(),
        }
    }
}

/// Takes the replies to one call.
#[repr(C)]
pub struct ReplySink<'a> {
    replies: &'a mut Vec<Message>,
    receive: extern "C" fn(&mut Vec<Message>, &RawMessage<'_>),
}

impl ReplySink<'_> {
    /// Gives a reply, as the shim does.
    pub fn send(&mut self, reply: &Message) {
        RawMessage::lend(reply, |raw| (self.receive)(self.replies, raw));
    }
}

extern "C" fn collect(replies: &mut Vec<Message>, reply: &RawMessage<'_>) {
    replies.push(reply.to_message());
}

/// An RTI ambassador. Dropping it disconnects.
pub(crate) struct Ambassador {
    shim: &'static ShimFunctions,
    handle: *mut c_void,
}

impl Ambassador {
    pub(crate) fn open(shim: &'static ShimFunctions) -> Self {
        Self { shim, handle: (shim.open)() }
    }

    /// Makes a call, which may block, and returns its replies.
    pub(crate) fn call(&mut self, call: &Message) -> Vec<Message> {
        let mut replies = Vec::new();
        let sink = ReplySink { replies: &mut replies, receive: collect };
        // SAFETY: the handle is open, and its raw pointer keeps `self` on one thread.
        RawMessage::lend(call, |raw| unsafe { (self.shim.call)(self.handle, raw, sink) });
        replies
    }
}

impl Drop for Ambassador {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { (self.shim.close)(self.handle) }
    }
}
