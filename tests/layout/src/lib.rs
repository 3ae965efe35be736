//! The rules for the layout of this repository, as tests.
#![cfg(test)]

mod cycles;
mod imports;
mod rules;
