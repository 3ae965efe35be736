//! Tests of the DICOM reader, on a file of two frames of 4 × 3 voxels.

use super::compressed_size::claimed_size;
use crate::{Image, Storage};
use dicom_core::Tag;
use dicom_dictionary_std::{tags, uids};
use madake_module::{Result, abi::RString};
use nalgebra::Point3;
use std::collections::BTreeMap;
use std::path::Path;

const ITEM: Tag = Tag(0xfffe, 0xe000);
const SEQUENCE_END: Tag = Tag(0xfffe, 0xe0dd);

fn tag_bytes(Tag(group, number): Tag) -> Vec<u8> {
    [group.to_le_bytes(), number.to_le_bytes()].concat()
}

/// An element with an explicit value representation, in little-endian order.
fn element(tag: Tag, representation: &str, value: &[u8]) -> Vec<u8> {
    let mut value = value.to_vec();
    let padding = if representation == "UI" { 0 } else { b' ' };
    value.resize(value.len().next_multiple_of(2), padding);
    let length = match representation {
        "OW" | "SQ" => [vec![0; 2], (value.len() as u32).to_le_bytes().to_vec()].concat(),
        _ => (value.len() as u16).to_le_bytes().to_vec(),
    };
    [tag_bytes(tag), representation.as_bytes().to_vec(), length, value].concat()
}

/// An item of a sequence, or a delimiter.
fn item(tag: Tag, value: &[u8]) -> Vec<u8> {
    [tag_bytes(tag), (value.len() as u32).to_le_bytes().to_vec(), value.to_vec()].concat()
}

fn file(syntax: &str, pixel_data: Vec<u8>) -> Vec<u8> {
    let short = |tag: Tag, number: u16| element(tag, "US", &number.to_le_bytes());
    let sequence = |tag: Tag, contents: &[u8]| element(tag, "SQ", &item(ITEM, contents));
    let meta = [
        element(tags::MEDIA_STORAGE_SOP_CLASS_UID, "UI", uids::CT_IMAGE_STORAGE.as_bytes()),
        element(tags::TRANSFER_SYNTAX_UID, "UI", syntax.as_bytes()),
    ]
    .concat();
    let meta_length = (meta.len() as u32).to_le_bytes();
    let intercept = element(tags::RESCALE_INTERCEPT, "DS", b"-1000");
    let transformation = sequence(tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE, &intercept);
    [
        vec![0; 128],
        b"DICM".to_vec(),
        element(tags::FILE_META_INFORMATION_GROUP_LENGTH, "UL", &meta_length),
        meta,
        element(tags::MODALITY, "CS", b"CT"),
        element(tags::SPACING_BETWEEN_SLICES, "DS", b"3"),
        element(tags::SERIES_INSTANCE_UID, "UI", b"1.2"),
        element(tags::IMAGE_POSITION_PATIENT, "DS", br"10\0\0"),
        element(tags::IMAGE_ORIENTATION_PATIENT, "DS", br"1\0\0\0\1\0"),
        short(tags::SAMPLES_PER_PIXEL, 1),
        element(tags::PHOTOMETRIC_INTERPRETATION, "CS", b"MONOCHROME2"),
        element(tags::NUMBER_OF_FRAMES, "IS", b"2"),
        short(tags::ROWS, 3),
        short(tags::COLUMNS, 4),
        element(tags::PIXEL_SPACING, "DS", br"1\2"),
        short(tags::BITS_ALLOCATED, 16),
        short(tags::BITS_STORED, 12),
        short(tags::PIXEL_REPRESENTATION, 0),
        sequence(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, &transformation),
        pixel_data,
    ]
    .concat()
}

/// A file whose frames each count from 0 to 11.
fn uncompressed() -> Vec<u8> {
    let frame = Vec::from_iter((0..12).flat_map(u16::to_le_bytes));
    file(uids::EXPLICIT_VR_LITTLE_ENDIAN, element(tags::PIXEL_DATA, "OW", &frame.repeat(2)))
}

/// A file that has `frame` twice, after an empty table of offsets.
fn compressed(syntax: &str, frame: &[u8]) -> Vec<u8> {
    let pixel_data = [
        tag_bytes(tags::PIXEL_DATA),
        b"OB\0\0\xff\xff\xff\xff".to_vec(),
        item(ITEM, &[]),
        item(ITEM, frame).repeat(2),
        item(SEQUENCE_END, &[]),
    ];
    file(syntax, pixel_data.concat())
}

/// The same voxels as [`uncompressed`] has: a run of zeros for the high bytes, and then the low bytes.
fn run_length_encoded() -> Vec<u8> {
    let mut frame = Vec::from_iter([2, 64, 66].into_iter().flat_map(u32::to_le_bytes));
    frame.resize(64, 0);
    frame.extend_from_slice(&[0xf5, 0, 11]);
    frame.extend(0..12_u8);
    frame.push(0x80);
    compressed(uids::RLE_LOSSLESS, &frame)
}

/// Unlike `read_source`, this lets a panic in our own code fail the test.
fn read(file: &[u8]) -> Result<Image> {
    let storage = Storage::Memory(BTreeMap::from([(Path::new("I0"), file)]));
    super::read(&storage, &[RString::from("I0")], None)
}

#[test]
fn frames_are_placed_and_rescaled_whether_they_are_compressed_or_not() {
    for file in [uncompressed(), run_length_encoded()] {
        let image = read(&file).unwrap();
        assert_eq!(image.scan().value_at(Point3::new(16.0, 2.0, 3.0)), Some(-989.0));
    }
}

#[test]
fn a_value_that_ends_in_part_of_a_number_is_refused() {
    let mut file = uncompressed();
    let rows = [tag_bytes(tags::ROWS), b"US\x02\0".to_vec()].concat();
    let start = file.windows(rows.len()).position(|bytes| bytes == rows).unwrap();
    file[start + 6] = 3;
    file.insert(start + rows.len() + 2, 0);
    let structure = super::structure::check(file.as_slice(), super::structure::Extent::Header);
    assert!(structure == super::structure::Structure::Damaged { is_slice: true });
}

#[test]
fn a_frame_that_claims_another_size_than_its_file_is_not_decoded() {
    let jpeg = b"\xff\xd8\xff\xfe\x00\x04\xff\xc0\xff\xff\xc3\x00\x0b\x10\xff\xfe\x00\x04";
    assert_eq!(claimed_size(jpeg), Some([4, 65_534]));
    let error = read(&compressed(uids::JPEG_LOSSLESS_SV1, jpeg)).err().unwrap().to_string();
    assert!(error.contains("is truncated or damaged"), "{error}");

    let mut jpeg_2000 = b"\xff\x4f\xff\x51\x00\x29\x00\x00".to_vec();
    jpeg_2000.extend([5, 9, 1, 6].into_iter().flat_map(u32::to_be_bytes));
    assert_eq!(claimed_size(&jpeg_2000), Some([4, 3]));
    madake_fuzz::bytes(&[jpeg.to_vec(), jpeg_2000], 3000, |frame| claimed_size(frame).is_some());
}

#[test]
fn a_damaged_length_in_the_meta_information_takes_no_memory() {
    // With an unknown value representation, four characters of the UID are read as its length.
    let mut damaged = uncompressed();
    let representation = damaged.windows(2).position(|pair| pair == b"UI").unwrap();
    damaged[representation] = b'X';
    // The fuzzer limits the memory that each of its inputs takes.
    madake_fuzz::bytes(&[b"any"], 20, |input| {
        assert!(read(&damaged).is_err());
        input == b"any"
    });
}

#[test]
fn a_damaged_file_is_refused_or_can_be_shared() {
    madake_fuzz::bytes(&[uncompressed(), run_length_encoded()], 2000, |bytes| {
        read(bytes).and_then(|image| image.import()).is_ok()
    });
}
