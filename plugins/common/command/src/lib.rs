//! Argument parsing for the modules that add a command to `madake`.

use madake_module::{Reply, abi::RString};

/// Parses a command's arguments, and hands `exit_code` back for the command to answer. For `--help`
/// and for wrong usage, it prints the text, answers `exit_code` itself and returns `None`.
pub fn parse<T: clap::Parser>(words: &[RString], exit_code: Reply<u8>) -> Option<(T, Reply<u8>)> {
    match T::try_parse_from(words.iter().map(RString::as_str)) {
        Ok(arguments) => Some((arguments, exit_code)),
        Err(usage) => {
            exit_code.send(usage.print().map(|()| usage.exit_code() as u8).map_err(Into::into));
            None
        }
    }
}
