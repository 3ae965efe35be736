//! A blocking connection to PulseAudio, or to PipeWire in its place. It needs no system library.

use madake_module::{Error, Result};
use pulseaudio::protocol::{self, AuthParams, AuthReply, Command, CommandReply, Prop, Props};
use pulseaudio::protocol::{ProtocolError, PulseError, SetClientNameReply};
use std::io::{BufReader, Read};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// A server that is silent for this long has hung, or has suspended the device.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The server's own limit on one message.
const MAX_MESSAGE_BYTES: u64 = 16 << 20;
/// The channel number that marks a message as a command.
const COMMAND_CHANNEL: u32 = u32::MAX;
const NO_SERVER: &str = "this computer has no sound server; start PipeWire or PulseAudio";

pub(super) enum ServerMessage {
    Command(Box<Command>),
    Samples(Vec<u8>),
}

pub(super) struct PulseConnection {
    socket: BufReader<UnixStream>,
    version: u16,
    next_tag: u32,
}

impl PulseConnection {
    pub(super) fn open() -> Result<Self> {
        let path = pulseaudio::socket_path_from_env().ok_or(NO_SERVER)?;
        let socket = UnixStream::connect(path).or(Err(NO_SERVER))?;
        // PulseAudio admits its own user with no cookie, but only if the first message carries credentials.
        socket2::SockRef::from(&socket).set_passcred(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let mut connection =
            Self { socket: BufReader::new(socket), version: protocol::MAX_VERSION, next_tag: 0 };
        // PipeWire asks for no cookie, but for something of a cookie's length.
        let cookie = pulseaudio::cookie_path_from_env().and_then(|path| std::fs::read(path).ok());
        let reply: AuthReply = connection.request(&Command::Auth(AuthParams {
            version: protocol::MAX_VERSION,
            supports_shm: false,
            supports_memfd: false,
            cookie: cookie.unwrap_or(vec![0; 256]),
        }))?;
        connection.version = connection.version.min(reply.version);
        let mut props = Props::new();
        props.set(Prop::ApplicationName, c"Madake");
        connection.request::<SetClientNameReply>(&Command::SetClientName(props))?;
        Ok(connection)
    }

    /// Waits for the reply. Use this only before a stream has been made, since nothing else may come first.
    pub(super) fn request<R: CommandReply>(&mut self, command: &Command) -> Result<R> {
        self.send(command)?;
        Ok(protocol::read_reply_message(&mut self.socket, self.version).map_err(describe)?.1)
    }

    pub(super) fn send(&mut self, command: &Command) -> Result<()> {
        self.next_tag += 1;
        protocol::write_command_message(self.socket.get_mut(), self.next_tag, command, self.version)
            .map_err(describe)
    }

    pub(super) fn send_samples(&mut self, channel: u32, bytes: &[u8]) -> Result<()> {
        protocol::write_memblock(self.socket.get_mut(), channel, bytes, 0).map_err(describe)
    }

    /// Waits for the next message. Commands that the library cannot read are passed over.
    pub(super) fn receive(&mut self) -> Result<ServerMessage> {
        loop {
            let descriptor = protocol::read_descriptor(&mut self.socket).map_err(describe)?;
            let mut bytes = Vec::new();
            let mut body = (&mut self.socket).take(MAX_MESSAGE_BYTES.min(descriptor.length.into()));
            body.read_to_end(&mut bytes).map_err(|why| describe(why.into()))?;
            if descriptor.channel != COMMAND_CHANNEL {
                return Ok(ServerMessage::Samples(bytes));
            }
            if let Ok((_, command)) =
                Command::read_tag_prefixed(&mut bytes.as_slice(), self.version)
            {
                return Ok(ServerMessage::Command(command.into()));
            }
        }
    }
}

fn describe(error: ProtocolError) -> Error {
    match error {
        ProtocolError::ServerError(PulseError::NoEntity) => {
            "the device is not there; plug it in, or choose another".into()
        }
        ProtocolError::Io(_) => {
            "the sound server has stopped answering; check that PipeWire or PulseAudio runs".into()
        }
        error => {
            format!("the sound server refuses ({error}); check the system's sound settings").into()
        }
    }
}
