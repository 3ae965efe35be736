//! A reusable buffer for passing many messages between modules in one call.

use abi_stable::StableAbi;
use madake_module::abi::RVec;

/// A list of byte strings in one buffer, each with a header of type `H`. The consumer owns the
/// batch, lends it to be filled, and clears it, so a steady flow allocates nothing.
#[repr(C)]
#[derive(Debug, StableAbi)]
pub struct Batch<H> {
    items: RVec<Item<H>>,
    bytes: RVec<u8>,
}

#[repr(C)]
#[derive(Debug, StableAbi)]
struct Item<H> {
    head: H,
    length: usize,
}

impl<H> Default for Batch<H> {
    fn default() -> Self {
        Self { items: RVec::new(), bytes: RVec::new() }
    }
}

impl<H: Copy> Batch<H> {
    /// Creates a batch with one item.
    pub fn of(head: H, bytes: &[u8]) -> Self {
        let mut this = Self::default();
        this.push(head, bytes);
        this
    }

    /// Appends one item, copying its bytes.
    pub fn push(&mut self, head: H, bytes: &[u8]) {
        self.items.push(Item { head, length: bytes.len() });
        self.bytes.extend_from_copy_slice(bytes);
    }

    /// Moves every item of `other` to the end of this batch.
    pub fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            std::mem::swap(self, other);
        } else {
            for (head, bytes) in other.iter() {
                self.push(head, bytes);
            }
        }
        other.clear();
    }

    /// Iterates over the items' headers and bytes, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (H, &[u8])> {
        self.items.iter().scan(self.bytes.as_slice(), |rest, item| {
            Some((item.head, rest.split_off(..item.length)?))
        })
    }

    /// The bytes of all items, concatenated.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The total number of bytes in the items.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the batch has no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Removes all items, and keeps the allocated memory.
    pub fn clear(&mut self) {
        self.items.clear();
        self.bytes.clear();
    }
}
