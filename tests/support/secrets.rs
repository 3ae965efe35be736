//! Searching files, logs and captured packets for what must not be in them.

/// A private session's key, as its link spells it.
pub(crate) fn key_in(link: &str) -> &str {
    link.split(['#', '&']).find_map(|field| field.strip_prefix("key=")).unwrap()
}

pub(crate) fn contains(bytes: &[u8], wanted: impl AsRef<[u8]>) -> bool {
    let wanted = wanted.as_ref();
    bytes.windows(wanted.len()).any(|window| window == wanted)
}

/// Bytes in lower-case hexadecimal, as tshark prints a payload.
pub(crate) fn to_hex(bytes: impl AsRef<[u8]>) -> String {
    String::from_iter(bytes.as_ref().iter().map(|byte| format!("{byte:02x}")))
}
