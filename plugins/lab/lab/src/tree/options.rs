//! The command-line options of `lab tree`, and the layouts that it compares.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct TreeOptions {
    #[arg(long, value_delimiter = ',', default_value = "5,10,20,50,100,200,500,1000")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    pub(super) peers: Vec<u16>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "multicast,mesh,star,tree")]
    pub(super) layouts: Vec<Layout>,
    /// The most that a node of the tree takes
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) children: u16,
    /// The delay from corner to corner, in milliseconds. The tree's MaxValue is twice this
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub(super) diagonal: u64,
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,
    /// Where to put the table and the pictures
    #[arg(long, value_name = "DIR", default_value = "tree")]
    pub(super) out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Layout {
    Multicast,
    Mesh,
    /// A mesh whose host makes no introductions
    Star,
    Tree,
}

impl Layout {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Multicast => "multicast",
            Self::Mesh => "mesh",
            Self::Star => "star",
            Self::Tree => "tree",
        }
    }
}
