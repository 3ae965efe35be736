//! Reads a file that has a header and then all its voxels: NIfTI or NRRD.

use crate::volume_header::{VolumeHeader, describe_read_error};
use crate::{Image, nifti, nrrd, scan_builder::ScanBuilder};
use flate2::bufread::MultiGzDecoder;
use madake_kit::{check_room, has_extension};
use madake_module::Result;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

/// Deflate makes at most this many bytes of one.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Reads the NIfTI or NRRD file that is called `name`.
pub(crate) fn read_volume_file(name: &str, mut file: impl BufRead + Seek) -> Result<Image> {
    let length = file.seek(SeekFrom::End(0)).map_err(describe_read_error)?;
    file.rewind().map_err(describe_read_error)?;
    let max_unpacked = length.saturating_mul(MAX_DEFLATE_RATIO);
    let mut image = if has_extension(name, &[".nrrd", ".nhdr"]) {
        let (header, is_compressed) = nrrd::read_header(&mut file)?;
        if is_compressed {
            read_voxels(header, MultiGzDecoder::new(file), max_unpacked)?
        } else {
            read_voxels(header, file, length)?
        }
    } else if has_extension(name, &[".gz"]) {
        let mut file = MultiGzDecoder::new(file);
        read_voxels(nifti::read_header(&mut file)?, file, max_unpacked)?
    } else {
        read_voxels(nifti::read_header(&mut file)?, file, length)?
    };
    image.labels.note_file_name(name);
    Ok(image)
}

/// `file` gives at most `max_bytes`.
fn read_voxels(header: VolumeHeader, mut file: impl Read, max_bytes: u64) -> Result<Image> {
    let VolumeHeader { geometry, format, rescale, layers, labels } = header;
    let slice_bytes = geometry.slice_len().saturating_mul(format.bytes()).saturating_mul(layers);
    // A header alone must not claim memory.
    if (slice_bytes as u64).saturating_mul(geometry.size()[2] as u64) > max_bytes {
        return Err(describe_read_error(io::ErrorKind::UnexpectedEof.into()));
    }
    let voxel_bytes = geometry.size().iter().product::<usize>() * size_of::<i16>();
    check_room(voxel_bytes.saturating_mul(layers).saturating_add(slice_bytes))?;
    let mut builders =
        (0..layers).map(|_| ScanBuilder::new(geometry.clone())).collect::<Result<Vec<_>>>()?;
    let mut bytes = vec![0; slice_bytes];
    for slice in 0..geometry.size()[2] {
        file.read_exact(&mut bytes).map_err(describe_read_error)?;
        if let [only] = &mut builders[..] {
            only.set_slice(slice, &bytes, format, rescale);
            continue;
        }
        for (layer, builder) in builders.iter_mut().enumerate() {
            let samples = bytes.chunks(format.bytes()).skip(layer).step_by(layers);
            builder.set_slice(slice, &Vec::from_iter(samples.flatten().copied()), format, rescale);
        }
    }
    // Gzip's checksum follows the voxels, and is checked only when it is reached.
    file.take(1).read_to_end(&mut bytes).map_err(describe_read_error)?;
    let layers = builders.into_iter().map(|builder| builder.finish(None)).collect::<Result<_>>()?;
    Ok(Image { layers, labels, warnings: Vec::new() })
}
