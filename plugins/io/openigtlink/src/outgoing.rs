//! The messages that are sent.

use crate::device_names::DeviceName;
use crate::message::{FULL_NAME_KEY, IgtlMessage, IgtlMetadata};
use nalgebra::Matrix3x4;

const OWN_NAME: &str = "Madake";

/// A STATUS that says all is well, in version 2. PLUS answers in the highest version that it has
/// been sent, and only version 2 can say that a tool is hidden.
pub(crate) fn status_ok() -> IgtlMessage {
    const STATUS_OK: u16 = 1;
    // A sub-code, an error's name, and the end of an empty text.
    let content = [&STATUS_OK.to_be_bytes()[..], &[0; 8], &[0; 20], &[0]].concat();
    IgtlMessage {
        message_type: "STATUS".into(),
        device_name: OWN_NAME.into(),
        content,
        metadata: Some(IgtlMetadata::new()),
    }
}

/// A server sends TDATA only when it is asked to.
pub(crate) fn start_tracking_data() -> IgtlMessage {
    // No least interval, and no particular coordinate system.
    let content = [&[0; 4][..], &[0; 32]].concat();
    IgtlMessage {
        message_type: "STT_TDATA".into(),
        device_name: OWN_NAME.into(),
        content,
        metadata: None,
    }
}

/// It is of version 1, which every program reads, unless the name needs metadata.
pub(crate) fn transform(name: &DeviceName, matrix: Matrix3x4<f32>) -> IgtlMessage {
    let is_shortened = name.short != name.full;
    IgtlMessage {
        message_type: "TRANSFORM".into(),
        device_name: name.short.clone(),
        content: matrix.iter().flat_map(|number| number.to_be_bytes()).collect(),
        metadata: is_shortened.then(|| [(FULL_NAME_KEY.into(), name.full.clone())].into()),
    }
}
