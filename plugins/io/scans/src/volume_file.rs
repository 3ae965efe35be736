//! Reads a file that has a header and then all its voxels: NIfTI or NRRD.

use crate::volume_header::{VolumeHeader, describe_read_error};
use crate::{Image, nifti, nrrd, scan_builder::ScanBuilder};
use flate2::bufread::MultiGzDecoder;
use madake_kit::{check_room, has_extension};
use madake_module::Result;
use std::io::{BufRead, Read};

/// Reads the NIfTI or NRRD file that is called `name`.
pub(crate) fn read_volume_file(name: &str, mut file: impl BufRead) -> Result<Image> {
    let mut image = if has_extension(name, &[".nrrd", ".nhdr"]) {
        let (header, is_compressed) = nrrd::read_header(&mut file)?;
        if is_compressed {
            read_voxels(header, MultiGzDecoder::new(file))?
        } else {
            read_voxels(header, file)?
        }
    } else if has_extension(name, &[".gz"]) {
        let mut file = MultiGzDecoder::new(file);
        read_voxels(nifti::read_header(&mut file)?, file)?
    } else {
        read_voxels(nifti::read_header(&mut file)?, file)?
    };
    image.labels.note_file_name(name);
    Ok(image)
}

fn read_voxels(header: VolumeHeader, mut file: impl Read) -> Result<Image> {
    let VolumeHeader { geometry, format, rescale, layers, labels } = header;
    let slice_bytes = geometry.slice_len().saturating_mul(format.bytes()).saturating_mul(layers);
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
