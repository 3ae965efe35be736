//! The connection to a tracker, which is a serial port or a TCP stream: addresses, baud rates,
//! opening and reading.

use crate::platform;
use madake_module::Result;
use serial2::{KeepSettings, SerialPort};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, str::FromStr};

/// The longest that one read from a line blocks.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_millis(50);
const DEFAULT_TCP_PORT: u16 = 8765;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const BREAK_DURATION: Duration = Duration::from_millis(300);
/// The supported baud rates, each with the character that selects it in the COMM command.
const BAUD_RATES: [(u32, char); 9] = [
    (9600, '0'),
    (14_400, '1'),
    (19_200, '2'),
    (38_400, '3'),
    (57_600, '4'),
    (115_200, '5'),
    (230_400, 'A'),
    (921_600, '6'),
    (1_228_739, '7'),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Baud {
    pub(crate) rate: u32,
    pub(crate) code: char,
}

impl Baud {
    pub(crate) const AFTER_RESET: Self = Self { rate: 9600, code: '0' };
    pub(crate) const DEFAULT: Self = Self { rate: 115_200, code: '5' };

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        BAUD_RATES.into_iter().map(|(rate, code)| Self { rate, code })
    }
}

impl FromStr for Baud {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::all().find(|baud| Ok(baud.rate) == text.parse());
        found.ok_or_else(|| format!("give one of {:?}", BAUD_RATES.map(|(rate, _)| rate)))
    }
}

/// A byte stream to a tracker. A read times out after [`READ_TIMEOUT`].
pub(crate) trait DeviceLine: Read + Write {
    /// The line's serial controls. None for a TCP stream.
    fn serial(&mut self) -> Option<&mut dyn Serial>;
}

pub(crate) trait Serial {
    fn set_baud(&mut self, baud: Baud) -> io::Result<()>;
    fn send_break(&mut self) -> io::Result<()>;
}

impl DeviceLine for TcpStream {
    fn serial(&mut self) -> Option<&mut dyn Serial> {
        None
    }
}

impl DeviceLine for SerialPort {
    fn serial(&mut self) -> Option<&mut dyn Serial> {
        Some(self)
    }
}

impl Serial for SerialPort {
    fn set_baud(&mut self, baud: Baud) -> io::Result<()> {
        let mut settings = self.get_configuration()?;
        settings.set_raw();
        settings.set_baud_rate(baud.rate)?;
        self.set_configuration(&settings)?;
        self.discard_input_buffer()
    }

    fn send_break(&mut self) -> io::Result<()> {
        self.set_break(true)?;
        std::thread::sleep(BREAK_DURATION);
        self.set_break(false)
    }
}

/// Appends to `input` the bytes that arrive within [`READ_TIMEOUT`], and returns whether there were
/// any.
pub(crate) fn receive(line: &mut (impl Read + ?Sized), input: &mut Vec<u8>) -> io::Result<bool> {
    use ErrorKind::{Interrupted, TimedOut, WouldBlock};
    let mut bytes = [0; 4096];
    match line.read(&mut bytes) {
        Ok(0) => Err(io::Error::other("the other end has hung up")),
        Ok(length) => {
            input.extend_from_slice(&bytes[..length]);
            Ok(true)
        }
        Err(error) if matches!(error.kind(), Interrupted | TimedOut | WouldBlock) => Ok(false),
        Err(error) => Err(error),
    }
}

pub(crate) fn configure_tcp(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    stream.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    Ok(stream)
}

/// A tracker's address, as the user typed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DeviceAddress {
    Serial(String),
    /// A network address, as `HOST:PORT`.
    Tcp(String),
}

impl FromStr for DeviceAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // On Windows a port is also written as `\\.\COM10`, and `serial2` adds that prefix itself.
        if let Some(port) = text.strip_prefix(r"\\.\") {
            return Ok(Self::Serial(port.into()));
        }
        let host = text.strip_prefix("tcp://").unwrap_or(text);
        let is_com_port = text
            .to_uppercase()
            .strip_prefix("COM")
            .is_some_and(|number| number.parse::<u8>().is_ok());
        Ok(match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            _ if host.is_empty() => return Err("give a serial port's path, or HOST or HOST:PORT"),
            _ if host.contains('/') || is_com_port => Self::Serial(text.into()),
            Ok(ip) => Self::Tcp(std::net::SocketAddr::new(ip, DEFAULT_TCP_PORT).to_string()),
            Err(_) if host.contains(':') => Self::Tcp(host.into()),
            Err(_) => Self::Tcp(format!("{host}:{DEFAULT_TCP_PORT}")),
        })
    }
}

impl fmt::Display for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Serial(text) | Self::Tcp(text)) = self;
        f.write_str(text)
    }
}

impl DeviceAddress {
    pub(crate) fn open(&self) -> Result<Box<dyn DeviceLine>> {
        match self {
            Self::Serial(path) => {
                Ok(Box::new(open_port(path).map_err(|why| match why.kind() {
                    ErrorKind::PermissionDenied => {
                        format!(
                            "you may not use {path}; {}",
                            madake_kit::remedies::SERIAL_PORT_ACCESS
                        )
                    }
                    ErrorKind::ResourceBusy | ErrorKind::WouldBlock => {
                        format!("{path} is busy; close the program that is using it")
                    }
                    ErrorKind::NotFound => {
                        format!("there is no port {path}; plug the tracker in, and check the name")
                    }
                    _ => format!("cannot use {path} as a serial port: {why}"),
                })?))
            }
            Self::Tcp(host) => Ok(Box::new(connect(host).map_err(|why| {
                format!(
                    "cannot reach a tracker at {host}: {why}; check its cable, power and address"
                )
            })?)),
        }
    }
}

fn open_port(path: &str) -> io::Result<SerialPort> {
    // Keep the port's settings until the lock is ours, because another program may be using the
    // port.
    let mut port = SerialPort::open(path, KeepSettings)?;
    platform::lock(&port)?;
    port.set_read_timeout(READ_TIMEOUT)?;
    Ok(port)
}

fn connect(host: &str) -> io::Result<TcpStream> {
    let unknown = Err(io::Error::other("the name has no address"));
    let attempt = |last: io::Result<_>, address| {
        last.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT))
    };
    configure_tcp(host.to_socket_addrs()?.fold(unknown, attempt)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_serial_port_is_told_from_a_host() {
        let parse = |text: &str| text.parse::<DeviceAddress>().unwrap();
        for port in ["/dev/ttyUSB0", "COM3", "com10"] {
            assert_eq!(parse(port), DeviceAddress::Serial(port.into()));
        }
        assert_eq!(parse(r"\\.\COM10"), DeviceAddress::Serial("COM10".into()));
        assert_eq!(parse("compass"), DeviceAddress::Tcp("compass:8765".into()));
        assert_eq!(parse("::1"), DeviceAddress::Tcp("[::1]:8765".into()));
        assert_eq!(parse("tcp://vega:7"), DeviceAddress::Tcp("vega:7".into()));
    }
}
