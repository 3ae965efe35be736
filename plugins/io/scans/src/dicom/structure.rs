//! Walks through a DICOM file before it is parsed. dicom-rs would fill as much memory as a damaged length
//! claims, and recurse as deeply as sequences nest.

use dicom_core::VR;
use dicom_dictionary_std::{tags, uids};
use dicom_encoding::{Codec, Decode, TransferSyntaxIndex, decode::file_header_decoder};
use dicom_object::FileMetaTable;
use dicom_parser::StatefulDecoder;
use dicom_parser::dataset::{LazyDataToken, lazy_read::LazyDataSetReader};
use dicom_transfer_syntax_registry::TransferSyntaxRegistry;
use std::io::{self, BufReader, Read};

const PREAMBLE_BYTES: usize = 128;
const MAGIC: &[u8] = b"DICM";
/// The preamble and the file meta information must end within this many bytes. They take about 350.
const MAX_META_BYTES: u64 = 1 << 16;
const MAX_DEPTH: usize = 32;
/// The classes of which a file that cannot be read is likely to be a slice.
const SLICE_CLASSES: [&str; 4] = [
    uids::CT_IMAGE_STORAGE,
    uids::ENHANCED_CT_IMAGE_STORAGE,
    uids::MR_IMAGE_STORAGE,
    uids::ENHANCED_MR_IMAGE_STORAGE,
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Header,
    WholeFile,
}

#[derive(PartialEq)]
pub(super) enum Structure {
    Sound {
        is_slice: bool,
    },
    Damaged {
        is_slice: bool,
    },
    UnknownSyntax,
    /// It is too short to tell, as after a copy that failed.
    Stub,
    NoDicom,
}

/// Fails at the end of its source, where dicom-rs would take a value to have been skipped.
struct FailsAtEnd<R>(R);

impl<R: Read> Read for FailsAtEnd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

/// Walks through the file meta information, which follows the magic number. None if one of its
/// elements claims more bytes than there are.
fn walk_meta(mut rest: &[u8]) -> Option<()> {
    let decoder = file_header_decoder();
    decoder.decode_header(&mut rest).ok()?;
    let (group_length, elements) = rest.split_first_chunk::<4>()?;
    rest = elements;
    while elements.len() - rest.len() < u32::from_le_bytes(*group_length) as usize {
        let (header, _) = decoder.decode_header(&mut rest).ok()?;
        rest = rest.get(header.len.get()? as usize..)?;
    }
    Some(())
}

/// The size of each value of a binary representation, and otherwise 1.
fn value_bytes(representation: VR) -> u32 {
    match representation {
        VR::US | VR::SS | VR::OW => 2,
        VR::UL | VR::SL | VR::OL | VR::FL | VR::OF | VR::AT => 4,
        VR::UV | VR::SV | VR::OV | VR::FD | VR::OD => 8,
        _ => 1,
    }
}

pub(super) fn check(mut source: impl Read, extent: Extent) -> Structure {
    let mut start = Vec::new();
    // The bytes that came before an error are judged like a file that ends there.
    let _ = source.by_ref().take(MAX_META_BYTES).read_to_end(&mut start);
    let Some(mut rest) = start.get(PREAMBLE_BYTES..) else { return Structure::Stub };
    let Some(after_magic) = rest.strip_prefix(MAGIC) else { return Structure::NoDicom };
    let meta = walk_meta(after_magic).and_then(|()| FileMetaTable::from_reader(&mut rest).ok());
    let Some(meta) = meta else { return Structure::Damaged { is_slice: true } };
    let source = BufReader::new(rest.chain(source));
    let is_slice = SLICE_CLASSES.contains(&meta.media_storage_sop_class_uid());
    let Some(syntax) = TransferSyntaxRegistry.get(meta.transfer_syntax()) else {
        return Structure::UnknownSyntax;
    };
    let source: Box<dyn Read> = match syntax.codec() {
        Codec::Dataset(Some(adapter)) => adapter.adapt_reader(Box::new(source)),
        Codec::Dataset(None) => return Structure::UnknownSyntax,
        _ => Box::new(source),
    };
    let Ok(decoder) = StatefulDecoder::new_with_ts(FailsAtEnd(source), syntax, 0) else {
        return Structure::UnknownSyntax;
    };
    let mut reader = LazyDataSetReader::new(decoder);
    let mut depth = 0_usize;
    let mut is_offset_table_next = false;
    while let Some(token) = reader.advance() {
        let Ok(token) = token else { return Structure::Damaged { is_slice } };
        let begins_pixels = match &token {
            LazyDataToken::ElementHeader(header) => header.tag == tags::PIXEL_DATA,
            token => matches!(token, LazyDataToken::PixelSequenceStart),
        };
        if begins_pixels && depth == 0 && extent == Extent::Header {
            break;
        }
        // dicom-rs reads only whole numbers, and would take the rest of a value for the next header.
        let has_part_of_a_number = match &token {
            LazyDataToken::LazyValue { header, .. } => {
                !header.len.0.is_multiple_of(value_bytes(header.vr))
            }
            LazyDataToken::ItemStart { len } => is_offset_table_next && !len.0.is_multiple_of(4),
            _ => false,
        };
        is_offset_table_next = matches!(token, LazyDataToken::PixelSequenceStart);
        match token {
            LazyDataToken::SequenceStart { .. } | LazyDataToken::PixelSequenceStart => depth += 1,
            LazyDataToken::SequenceEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
        if has_part_of_a_number || depth > MAX_DEPTH || token.skip().is_err() {
            return Structure::Damaged { is_slice };
        }
    }
    Structure::Sound { is_slice }
}
