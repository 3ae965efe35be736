//! An object that counts touches, built against the interface as it was first released. It stands for
//! what others have written, so never edit it.

mod tally;
#[cfg(test)]
mod tests;

madake_object::export_object!(tally::Tally);
