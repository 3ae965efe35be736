//! The service `chat-store/1`: keeping a session's chat on this machine. The program offers it with `store/1`.

use madake_module::abi::RVec;
use madake_module::interface;

interface! {
    /// Keeps the chat across runs. No method waits for a disk.
    pub struct ChatStore = "chat-store/1";
    pub trait ChatStoreProvider {
        /// Hands over what earlier runs last wrote, one after the other. A second call gets nothing.
        fn take_chat(&mut self) -> Result<RVec<u8>>;
        /// Replaces all that is kept of the chat.
        fn write_chat(&mut self, chat: RVec<u8>) -> Result<()>;
    }
}
