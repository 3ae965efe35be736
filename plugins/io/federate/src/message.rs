//! The messages that go to and from the shim.

use serde::{Deserialize, Serialize};

/// What a message asks of the RTI, or tells of it. `shim.cpp` lists the same kinds in the same order.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Asks which RTI this is. The reply is [`Identified`](Self::Identified).
    Identify,
    /// Connects, with the name as the local settings designator.
    Connect,
    /// Creates the named federation. The items are the paths of its FOM modules.
    Create,
    /// Joins the named federation. The items are the paths of FOM modules to add.
    Join,
    /// Publishes the named object class. The items are its attributes.
    Publish,
    /// Subscribes to the named object class. The items are its attributes.
    Subscribe,
    /// Registers an instance of the named class. The reply is [`Registered`](Self::Registered).
    Register,
    /// Sends the named instance's attribute values, with the tag.
    Update,
    /// Deletes the named instance.
    Delete,
    /// Asks the named instance's owner for the attributes that the items name.
    Request,
    /// Achieves the named synchronisation point.
    Achieve,
    /// Has the RTI deliver the callbacks that are waiting, as replies. It does not wait for any.
    Evoke,
    /// Resigns, and deletes this federate's instances.
    Resign,
    /// Destroys the named federation, which fails while it has federates.
    Destroy,
    /// The RTI's own name.
    Identified,
    /// The name that the RTI has given a new instance.
    Registered,
    /// Another federate has the named instance.
    Discovered,
    /// The named instance has these attribute values, and its owner gave this tag.
    Reflected,
    /// The named instance has gone.
    Removed,
    /// Another federate wants the attributes of our named instance.
    Provide,
    /// The federation waits for this federate at the named synchronisation point.
    Announced,
    /// The connection is lost. The name is the RTI's description of the fault.
    ConnectionLost,
    /// The call has thrown the named exception. The one item's name is its text.
    Exception,
}

/// A call of the RTI, or a reply or callback. Classes, attributes and instances go by their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Says what the other fields mean.
    pub kind: Kind,
    /// What the message is about.
    pub name: String,
    /// Names, each with a value that may be empty.
    pub items: Vec<(String, Vec<u8>)>,
    /// The user-supplied tag.
    pub tag: Vec<u8>,
}

impl Message {
    /// A message whose items have no values, and that has no tag.
    pub fn new(kind: Kind, name: &str, items: &[&str]) -> Self {
        let items = items.iter().map(|item| ((*item).into(), Vec::new())).collect();
        Self { kind, name: name.into(), items, tag: Vec::new() }
    }
}
