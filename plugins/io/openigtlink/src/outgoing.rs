//! Builds the OpenIGTLink messages that the bridge sends: STATUS, STT_TDATA and TRANSFORM.

use crate::device_names::DeviceName;
use crate::message::{FULL_NAME_KEY, IgtlMessage, IgtlMetadata};
use nalgebra::Matrix3x4;

const OWN_NAME: &str = "Madake";

/// A STATUS message with the code OK and header version 2, which opens every connection. PLUS
/// answers in the highest version that it has received, and only version 2 can say that a tool is
/// hidden.
pub(crate) fn status_ok() -> IgtlMessage {
    const STATUS_OK: u16 = 1;
    // After the code come an empty sub-code, an empty error name, and the terminator of an empty
    // status text.
    let content = [&STATUS_OK.to_be_bytes()[..], &[0; 8], &[0; 20], &[0]].concat();
    IgtlMessage {
        message_type: "STATUS".into(),
        device_name: OWN_NAME.into(),
        content,
        metadata: Some(IgtlMetadata::new()),
    }
}

/// An STT_TDATA message. A server sends TDATA only after this request.
pub(crate) fn start_tracking_data() -> IgtlMessage {
    // Zeros ask for no minimum interval between frames, and for no particular coordinate system.
    let content = [&[0; 4][..], &[0; 32]].concat();
    IgtlMessage {
        message_type: "STT_TDATA".into(),
        device_name: OWN_NAME.into(),
        content,
        metadata: None,
    }
}

/// A TRANSFORM message. It has header version 1, which every program reads, unless the name is so
/// long that it needs metadata.
pub(crate) fn transform(name: &DeviceName, matrix: Matrix3x4<f32>) -> IgtlMessage {
    let is_shortened = name.short != name.full;
    IgtlMessage {
        message_type: "TRANSFORM".into(),
        device_name: name.short.clone(),
        content: matrix.iter().flat_map(|number| number.to_be_bytes()).collect(),
        metadata: is_shortened.then(|| [(FULL_NAME_KEY.into(), name.full.clone())].into()),
    }
}
