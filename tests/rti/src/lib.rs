//! The HLA bridge with a stand-in for its shim, which passes each call to a test's server as a line of JSON.

use madake_federate::{HlaBridge, Kind, Message, RawMessage, ReplySink, Shim, ShimFunctions};
use std::ffi::c_void;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

/// A connection to the server, whose address is the local settings designator.
#[derive(Default)]
pub struct Client(Option<BufReader<TcpStream>>);

impl Client {
    /// Makes a call as the shim would, and returns its replies.
    pub fn call(&mut self, call: &Message) -> Vec<Message> {
        self.exchange(call).unwrap_or_else(|why| {
            let why = why.to_string();
            vec![match call.kind {
                Kind::Evoke => Message::new(Kind::ConnectionLost, &why, &[]),
                _ => Message::new(Kind::Exception, "NotConnected", &[&why]),
            }]
        })
    }

    fn exchange(&mut self, call: &Message) -> io::Result<Vec<Message>> {
        if call.kind == Kind::Identify {
            return Ok(vec![Message::new(Kind::Identified, "stand-in", &[])]);
        }
        if call.kind == Kind::Connect {
            self.0 = Some(BufReader::new(TcpStream::connect(&call.name)?));
        }
        let stream = self.0.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        stream.get_mut().write_all((serde_json::to_string(call)? + "\n").as_bytes())?;
        let mut line = String::new();
        stream.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

extern "C" fn open() -> *mut c_void {
    Box::into_raw(Box::<Client>::default()).cast()
}

#[expect(unsafe_code)]
unsafe extern "C" fn call(client: *mut c_void, call: &RawMessage<'_>, mut sink: ReplySink<'_>) {
    // SAFETY: the pointer is from `open`, and only this thread uses it.
    for reply in unsafe { &mut *client.cast::<Client>() }.call(&call.to_message()) {
        sink.send(&reply);
    }
}

#[expect(unsafe_code)]
unsafe extern "C" fn close(client: *mut c_void) {
    // SAFETY: the pointer is from `open`, and is not used again.
    drop(unsafe { Box::from_raw(client.cast::<Client>()) });
}

struct StandIn;

impl Shim for StandIn {
    fn functions() -> Option<&'static ShimFunctions> {
        Some(&ShimFunctions { open, call, close })
    }
}

madake_module::export_module!(HlaBridge<StandIn>);
