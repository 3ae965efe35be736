//! File permissions, as Unix has them.

use crate::Readers;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;

/// Has `options` create a file that these can read.
pub(crate) fn create_for(readers: Readers, options: &mut OpenOptions) {
    if readers == Readers::Owner {
        options.mode(0o600);
    }
}
