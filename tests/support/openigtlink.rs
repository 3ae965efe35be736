//! The other end of an OpenIGTLink connection.

use std::io::{Read, Write};
use std::net::TcpStream;

/// The mock of PLUS or Slicer at the other end of the connection.
pub(crate) struct Peer(pub(crate) TcpStream);

pub(crate) struct Received {
    pub(crate) version: u8,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) body: Vec<u8>,
}

pub(crate) fn field(text: &str, width: usize) -> Vec<u8> {
    text.bytes().chain(std::iter::repeat(0)).take(width).collect()
}

pub(crate) fn floats(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

impl Peer {
    /// Sends a message, with header version 2 if there is metadata and version 1 otherwise.
    pub(crate) fn send(
        &mut self,
        kind: &str,
        name: &str,
        content: &[u8],
        metadata: &[(&str, &str)],
    ) {
        let mut version = 1;
        let mut body = content.to_vec();
        if !metadata.is_empty() {
            let mut index = vec![0, metadata.len() as u8];
            let mut texts = Vec::new();
            for (key, value) in metadata {
                index.extend([0, key.len() as u8, 0, 3, 0, 0, 0, value.len() as u8]);
                texts.extend(format!("{key}{value}").bytes());
            }
            let sizes = [0, 12, 0, index.len() as u8];
            let texts_size = (texts.len() as u32).to_be_bytes();
            version = 2;
            body = [&sizes[..], &texts_size, &[0; 4], content, &index, &texts].concat();
        }
        // The timestamp and the CRC are left at zero.
        let numbers = [0, body.len() as u64, 0].map(u64::to_be_bytes).concat();
        let message = [vec![0, version], field(kind, 12), field(name, 20), numbers, body];
        // If Madake has ended, the test finds that out in a more telling way.
        let _ = self.0.write_all(&message.concat());
    }

    pub(crate) fn receive(&mut self) -> Received {
        let mut header = [0; 58];
        self.0.read_exact(&mut header).unwrap();
        let mut body = vec![0; u64::from_be_bytes(header[42..50].try_into().unwrap()) as usize];
        self.0.read_exact(&mut body).unwrap();
        let text = |bytes| str::from_utf8(bytes).unwrap().trim_end_matches('\0').to_owned();
        Received {
            version: header[1],
            kind: text(&header[2..14]),
            name: text(&header[14..34]),
            body,
        }
    }
}
