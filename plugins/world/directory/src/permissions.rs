//! What a viewer may change: only its own avatar, which does not last.

use crate::entry::DirectoryEntry;
use madake_world::bundles::Reference;
use madake_world::directory::{Description, ObjectId};

/// In a session with an owner, this bit is set in the ids of personal objects and no others. So an
/// unsigned change can never touch a lasting object, not even one that is yet to be added.
const PERSONAL_ID_BIT: u64 = 1 << 63;

pub(crate) fn id_in_range(hash: u64, is_personal: bool) -> ObjectId {
    ObjectId(if is_personal { hash | PERSONAL_ID_BIT } else { hash & !PERSONAL_ID_BIT })
}

/// Whether only an editor may make this change.
pub(crate) fn needs_editor(id: ObjectId, change: &DirectoryEntry) -> bool {
    id.0 & PERSONAL_ID_BIT == 0
        || !change.is_personal
        || !change.description.as_ref().is_none_or(is_standard_avatar)
}

/// Any other description could have the participants download something, and keep it.
fn is_standard_avatar(description: &Description) -> bool {
    description.avatar_of().is_some()
        && description.module == Reference::standard("madake/avatar")
        && description.assets.is_none()
}
