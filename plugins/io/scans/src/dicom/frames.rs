//! Reads from a DICOM file's header where each of its frames is in the patient.

use super::file_set::FileSet;
use super::structure::{self, Extent, Structure};
use crate::{samples::Rescale, volume_header::COLOUR_IMAGE};
use dicom_core::Tag;
use dicom_dictionary_std::tags;
use dicom_object::{InMemDicomObject, OpenFileOptions, file::ReadPreamble};
use madake_module::{Result, catch_panic};
use madake_voxels::MAX_SIDE;
use madake_world::scans::Modality;
use nalgebra::{Point3, Vector3};

pub(super) const SINGLE_IMAGES: &str = "it has only 2D images, such as one slice or a localiser; give the whole series, such as its folder";
const UNPLACED: &str = "its images do not say where they are in the patient, as with a photograph or an X-ray; give a CT or MR series";
const TOO_MANY_FRAMES: &str = "it claims more than 8,192 frames; export a part of the series";
const UNKNOWN_SYNTAX: &str =
    "Madake lacks its compression; export it uncompressed, or as JPEG lossless or JPEG 2000";
/// Each of a file's frames keeps a copy of some texts, so a damaged length must not make them long.
const MAX_TEXT_CHARACTERS: usize = 256;

/// One slice.
pub(super) struct Frame {
    /// The index of its file.
    pub(super) file: usize,
    /// Its index among that file's frames.
    pub(super) index: u32,
    pub(super) series_uid: String,
    pub(super) description: String,
    pub(super) modality: Option<Modality>,
    /// Its columns and rows.
    pub(super) size: [usize; 2],
    /// The vectors to the next column and to the next row.
    pub(super) steps: [Vector3<f64>; 2],
    pub(super) origin: Point3<f64>,
    /// Its instance number, unless its file has several frames.
    pub(super) number: Option<i64>,
    /// Its acquisition, echo, time point and the like, which tell several volumes in one series apart.
    pub(super) phase: [String; 8],
    pub(super) rescale: Rescale,
}

pub(super) enum Contents {
    Frames(Vec<Frame>),
    /// An image that is no slice, for this reason.
    Unusable(&'static str),
    /// What may be a slice, but cannot be read.
    Damaged,
    /// A file that is empty, or nearly.
    Stub,
    /// Anything else, such as a report or a viewer's program.
    Other,
}

/// The start of an attribute as text, which is empty if the attribute is missing.
fn text(object: &InMemDicomObject, tag: Tag) -> String {
    let text = object.get(tag).and_then(|element| element.to_str().ok());
    text.unwrap_or_default().trim_matches([' ', '\0']).chars().take(MAX_TEXT_CHARACTERS).collect()
}

fn numbers<const N: usize>(object: &InMemDicomObject, tag: Tag) -> Option<[f64; N]> {
    object.get(tag)?.to_multi_float64().ok()?.try_into().ok()
}

pub(super) fn integer(object: &InMemDicomObject, tag: Tag) -> Option<i64> {
    object.get(tag)?.to_int().ok()
}

fn item(object: &InMemDicomObject, sequence: Tag, nth: usize) -> Option<&InMemDicomObject> {
    object.get(sequence)?.items()?.get(nth)
}

/// Reads the header of the file that has the index `file`.
pub(super) fn read(files: &mut FileSet, file: usize) -> Result<Contents> {
    let source = files.open(file)?;
    let structure = catch_panic(|| structure::check(source, Extent::Header));
    let is_slice = match structure.unwrap_or(Structure::Damaged { is_slice: true }) {
        Structure::Sound { is_slice } => is_slice,
        Structure::Damaged { is_slice: true } => return Ok(Contents::Damaged),
        Structure::UnknownSyntax => return Ok(Contents::Unusable(UNKNOWN_SYNTAX)),
        Structure::Stub => return Ok(Contents::Stub),
        Structure::Damaged { is_slice: false } | Structure::NoDicom => return Ok(Contents::Other),
    };
    let source = files.open(file)?;
    let options =
        OpenFileOptions::new().read_preamble(ReadPreamble::Always).read_until(tags::PIXEL_DATA);
    Ok(match catch_panic(|| options.from_reader(source).ok()) {
        Ok(Some(header)) if header.get(tags::COLUMNS).is_some() => frames_of(file, &header),
        _ if is_slice => Contents::Damaged,
        _ => Contents::Other,
    })
}

fn frames_of(file: usize, header: &InMemDicomObject) -> Contents {
    let count = integer(header, tags::NUMBER_OF_FRAMES).unwrap_or(1).max(1);
    if matches!(text(header, tags::MODALITY).as_str(), "SEG" | "RTDOSE") {
        return Contents::Other;
    } else if integer(header, tags::SAMPLES_PER_PIXEL) > Some(1)
        || text(header, tags::PHOTOMETRIC_INTERPRETATION).starts_with("PALETTE")
    {
        return Contents::Unusable(COLOUR_IMAGE);
    } else if text(header, tags::IMAGE_TYPE).contains("LOCALIZER") {
        return Contents::Unusable(SINGLE_IMAGES);
    } else if count > MAX_SIDE as i64 {
        return Contents::Unusable(TOO_MANY_FRAMES);
    }
    let frames = (0..count as u32).map(|index| frame_of(file, header, index, count > 1));
    frames.collect::<Option<_>>().map_or(Contents::Unusable(UNPLACED), Contents::Frames)
}

fn frame_of(
    file: usize,
    header: &InMemDicomObject,
    index: u32,
    is_multi_frame: bool,
) -> Option<Frame> {
    // An enhanced image has its attributes in functional groups: the frame's own, or those that all share.
    let own_groups = item(header, tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, index as usize);
    let shared_groups = item(header, tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, 0);
    let group = |sequence: Tag| {
        let mut groups = own_groups.into_iter().chain(shared_groups);
        groups.find_map(|groups| item(groups, sequence, 0)).unwrap_or(header)
    };
    let orientation: [f64; 6] =
        numbers(group(tags::PLANE_ORIENTATION_SEQUENCE), tags::IMAGE_ORIENTATION_PATIENT)?;
    let [across, down] =
        [0, 3].map(|first| Vector3::from_row_slice(&orientation[first..first + 3]));
    let measures = group(tags::PIXEL_MEASURES_SEQUENCE);
    let [between_rows, between_columns] = numbers(measures, tags::PIXEL_SPACING)?;
    let mut origin =
        Point3::from(numbers(group(tags::PLANE_POSITION_SEQUENCE), tags::IMAGE_POSITION_PATIENT)?);
    let has_own_position =
        own_groups.is_some_and(|groups| groups.get(tags::PLANE_POSITION_SEQUENCE).is_some());
    if is_multi_frame && !has_own_position {
        let [spacing] = numbers(measures, tags::SPACING_BETWEEN_SLICES)?;
        origin += across.cross(&down) * spacing * f64::from(index);
    }
    let transformation = group(tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE);
    let [slope] = numbers(transformation, tags::RESCALE_SLOPE)
        .filter(|[slope]| *slope != 0.0)
        .unwrap_or([1.0]);
    let [intercept] = numbers(transformation, tags::RESCALE_INTERCEPT).unwrap_or([0.0]);
    let side = |tag| usize::try_from(integer(header, tag)?).ok();
    Some(Frame {
        file,
        index,
        series_uid: text(header, tags::SERIES_INSTANCE_UID),
        description: text(header, tags::SERIES_DESCRIPTION),
        modality: match text(header, tags::MODALITY).as_str() {
            "CT" => Some(Modality::Ct),
            "MR" => Some(Modality::Mr),
            _ => None,
        },
        size: [side(tags::COLUMNS)?, side(tags::ROWS)?],
        steps: [across * between_columns, down * between_rows],
        origin,
        number: integer(header, tags::INSTANCE_NUMBER).filter(|_| !is_multi_frame),
        phase: [
            text(header, tags::ACQUISITION_NUMBER),
            text(header, tags::ECHO_NUMBERS),
            text(header, tags::IMAGE_TYPE),
            text(header, tags::TEMPORAL_POSITION_IDENTIFIER),
            text(group(tags::FRAME_CONTENT_SEQUENCE), tags::TEMPORAL_POSITION_INDEX),
            text(group(tags::MR_DIFFUSION_SEQUENCE), tags::DIFFUSION_B_VALUE),
            text(group(tags::MR_ECHO_SEQUENCE), tags::EFFECTIVE_ECHO_TIME),
            text(group(tags::MR_IMAGE_FRAME_TYPE_SEQUENCE), tags::FRAME_TYPE),
        ],
        rescale: Rescale { slope, intercept },
    })
}
