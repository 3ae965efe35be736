//! A scan on the GPU: its voxels on an evenly spaced grid, and the highest value in each block of them.

use crate::volume::Volume;
use half::f16;
use madake_module::Result;
use madake_voxels::{Downsampler, Scan, VoxelBudget};
use nalgebra::{Matrix3, Matrix4, Point3, Vector3};
use wgpu::{Device, Queue, Texture, TextureView};

/// The side of a block, in voxels. This must match `BLOCK` in `scan.wgsl`.
const BLOCK: usize = 8;
/// Uneven slices are resampled to at most this many times their number.
const MAX_OVERSAMPLING: usize = 4;
/// Gaps between slices count as even within this factor.
const EVEN_GAPS: f64 = 1.01;
/// Values are scaled down to this if need be, which half precision can hold.
const MAX_TEXEL: f64 = 32768.0;

pub(super) struct ScanTexture {
    pub(super) voxels: TextureView,
    /// Each block includes the voxels on its far sides, which interpolation within it also reads.
    pub(super) block_maxima: TextureView,
    /// From LPS millimetres to the texture's columns, rows and slices.
    pub(super) to_grid: Matrix4<f64>,
    /// What takes a value to a texel.
    pub(super) value_scale: f64,
    /// Whether the GPU's limits have cost detail.
    pub(super) is_reduced: bool,
}

/// Evenly spaced slices, from a scan's first to its last.
struct EvenGrid<'a> {
    scan: &'a Scan,
    slices: usize,
    step: Vector3<f64>,
}

impl<'a> EvenGrid<'a> {
    fn new(scan: &'a Scan, max_slices: usize) -> Self {
        let geometry = &scan.geometry;
        let count = geometry.size()[2];
        let narrowest = geometry.gaps().fold(f64::MAX, f64::min);
        let oversampling = geometry.spacing()[2] / narrowest;
        let wanted =
            if oversampling < EVEN_GAPS { count } else { (count as f64 * oversampling) as usize };
        let slices = wanted.min(MAX_OVERSAMPLING * count).min(max_slices).max(count);
        let step = (geometry.origins()[count - 1] - geometry.origins()[0]) / (slices - 1) as f64;
        Self { scan, slices, step }
    }

    fn origin(&self, slice: usize) -> Point3<f64> {
        self.scan.geometry.origins()[0] + self.step * slice as f64
    }

    /// Blends the scan's two nearest slices. One that is off the grid's line is shifted by whole voxels.
    fn resample(&self, slice: usize, voxels: &mut Vec<i16>) {
        let [columns, rows, count] = self.scan.geometry.size();
        let place = self.scan.geometry.coordinates(self.origin(slice));
        let before = (place.z.max(0.0) as usize).min(count - 2);
        let share = (place.z - before as f64).clamp(0.0, 1.0) as f32;
        let [one, other] = [before, before + 1].map(|slice| self.scan.slice(slice));
        voxels.clear();
        let blend = |(one, other): (&i16, &i16)| {
            (f32::from(*one) + share * (f32::from(*other) - f32::from(*one))) as i16
        };
        match share {
            ..0.01 => voxels.extend(one),
            0.99.. => voxels.extend(other),
            _ => voxels.extend(one.iter().zip(other).map(blend)),
        }
        let [right, down] = [place.x, place.y].map(|shift| shift.round() as isize);
        if [right, down] != [0; 2] {
            let moved =
                |index: usize, shift, side: usize| index.saturating_add_signed(shift).min(side - 1);
            let source = |index| {
                voxels[moved(index / columns, down, rows) * columns
                    + moved(index % columns, right, columns)]
            };
            *voxels = (0..columns * rows).map(source).collect();
        }
    }

    fn to_grid(&self) -> Matrix4<f64> {
        let [across, down] = self.scan.geometry.steps();
        let to_patient = Matrix3::from_columns(&[across, down, self.step]).to_homogeneous();
        to_patient.append_translation(&self.origin(0).coords).try_inverse().unwrap_or_default()
    }
}

/// The blocks that include the voxels with this index on an axis.
fn blocks_of(index: usize) -> std::ops::RangeInclusive<usize> {
    index.saturating_sub(1) / BLOCK..=index / BLOCK
}

fn create(device: &Device, size: [usize; 3]) -> Texture {
    let [width, height, depth_or_array_layers] = size.map(|side| side as u32);
    device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D3,
        format: wgpu::TextureFormat::R16Float,
        usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_DST,
        view_formats: &[],
    })
}

/// Writes whole slices, from the slice `first` on. `texels` has the bits of each stored number's texel.
fn write(queue: &Queue, texture: &Texture, first: usize, voxels: &[i16], texels: &[u16; 1 << 16]) {
    let [width, height] = [texture.width(), texture.height()];
    let bits =
        Vec::from_iter(voxels.iter().map(|voxel| texels[usize::from(voxel.cast_unsigned())]));
    let origin = wgpu::Origin3d { x: 0, y: 0, z: first as u32 };
    queue.write_texture(
        wgpu::TexelCopyTextureInfo { origin, ..texture.as_image_copy() },
        bytemuck::cast_slice(&bits),
        wgpu::TexelCopyBufferLayout {
            offset: 0,
            bytes_per_row: Some(2 * width),
            rows_per_image: Some(height),
        },
        wgpu::Extent3d {
            width,
            height,
            depth_or_array_layers: voxels.len() as u32 / (width * height),
        },
    );
}

impl ScanTexture {
    /// Uploads as much detail as the device's limits and its memory allow.
    pub(super) fn new(device: &Device, queue: &Queue, volume: &Volume) -> Result<Self> {
        let side = device.limits().max_texture_dimension_3d as usize;
        let mut budget = VoxelBudget { voxels: volume.max_voxels, side };
        while budget.voxels > 0 {
            let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let invalid = device.push_error_scope(wgpu::ErrorFilter::Validation);
            let texture = Self::within(budget, device, queue, &volume.scan);
            // A texture for which there was no memory also makes every write to it invalid.
            let [invalid, out_of_memory] = [invalid.pop(), scope.pop()].map(pollster::block_on);
            match (out_of_memory, invalid) {
                (Some(_), _) => budget.voxels = budget.voxels.min(volume.scan.voxels.len()) / 2,
                (None, Some(error)) => return Err(error.to_string().into()),
                (None, None) => return texture,
            }
        }
        Err("the graphics memory is full; close other programs".into())
    }

    fn within(budget: VoxelBudget, device: &Device, queue: &Queue, whole: &Scan) -> Result<Self> {
        let is_reduced = whole.voxels.len() > budget.voxels
            || whole.geometry.size().iter().any(|side| *side > budget.side);
        let reduced = is_reduced.then(|| Downsampler::reduce(whole, budget)).transpose()?;
        let scan = reduced.as_ref().unwrap_or(whole);
        let grid = EvenGrid::new(scan, budget.side.min(budget.voxels / scan.geometry.slice_len()));

        let extremes = [i16::MIN, i16::MAX].map(|stored| scan.intensity.value(stored.into()).abs());
        let value_scale = MAX_TEXEL / extremes[0].max(extremes[1]);
        let texel = |bits: usize| {
            f16::from_f64(scan.intensity.value((bits as i16).into()) * value_scale).to_bits()
        };
        let texels = Box::new(std::array::from_fn(texel));

        let [columns, rows, _] = scan.geometry.size();
        let size = [columns, rows, grid.slices];
        let blocks = size.map(|side| side.div_ceil(BLOCK));
        let texture = create(device, size);
        let mut maxima = vec![i16::MIN; blocks.iter().product()];
        let mut voxels = Vec::new();
        for slice in 0..grid.slices {
            grid.resample(slice, &mut voxels);
            write(queue, &texture, slice, &voxels, &texels);
            raise_maxima(&mut maxima, blocks, slice, &voxels, columns);
            if slice % BLOCK == 0 {
                // This lets wgpu free its copies of the slices.
                queue.submit([]);
            }
        }
        let block_maxima = create(device, blocks);
        write(queue, &block_maxima, 0, &maxima, &texels);
        Ok(Self {
            voxels: texture.create_view(&Default::default()),
            block_maxima: block_maxima.create_view(&Default::default()),
            to_grid: grid.to_grid(),
            value_scale,
            is_reduced,
        })
    }
}

fn raise_maxima(
    maxima: &mut [i16],
    blocks: [usize; 3],
    slice: usize,
    voxels: &[i16],
    columns: usize,
) {
    let mut of_columns = vec![0; columns];
    for block_row in 0..blocks[1] {
        of_columns.fill(i16::MIN);
        for row in voxels.chunks(columns).skip(block_row * BLOCK).take(BLOCK + 1) {
            for (maximum, voxel) in of_columns.iter_mut().zip(row) {
                *maximum = (*maximum).max(*voxel);
            }
        }
        for block_slice in blocks_of(slice) {
            let maxima = &mut maxima[(block_slice * blocks[1] + block_row) * blocks[0]..];
            for (column, voxel) in of_columns.iter().enumerate() {
                for block in blocks_of(column) {
                    maxima[block] = maxima[block].max(*voxel);
                }
            }
        }
    }
}
