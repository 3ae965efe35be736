//! Renders the scene apart from the window: for a picture, and for a benchmark.

use super::DisplayState;
use crate::{draw_list_builder::Highlights, gpu::Gpu, messages::OffscreenJob};
use madake_files::{FileKind, write_private_file};
use madake_kit::Timing;
use madake_module::{Error, Result, catch_panic};
use madake_world::viewer::Size;
use nalgebra::Vector2;
use std::{io::Cursor, path::Path};
use web_time::Instant;

/// The frames that a benchmark does not time, because they upload the scene and compile the
/// shaders.
const WARM_UP_FRAMES: usize = 2;

impl DisplayState {
    pub(super) fn run_offscreen(&mut self, job: OffscreenJob) {
        self.advance(self.clock.now());
        match job {
            OffscreenJob::Screenshot(_, reply) if cfg!(target_family = "wasm") => {
                reply.send(Err("a page cannot write a file; use Picture in the panel".into()));
            }
            OffscreenJob::Screenshot(path, reply) => {
                reply.send(catch_panic(|| self.screenshot(&path)).flatten());
            }
            OffscreenJob::Benchmark { eye, is_stereo, frames, reply } => {
                reply.send(catch_panic(|| self.time_frames(eye, is_stereo, frames)).flatten());
            }
        }
    }

    /// Renders the user's view as it goes into a picture: with no room for the panel, and nothing selected.
    pub(crate) fn render_picture(&mut self) -> Result<&mut Gpu> {
        let mut camera = self.navigation.camera;
        camera.covered = Vector2::zeros();
        let view = camera.render_view(self.settings.has_two_eyes(), self.pixels_per_point);
        self.render_with(view, Vector2::zeros(), Highlights::default())
    }

    pub(crate) fn screenshot(&mut self, path: &Path) -> Result<()> {
        FileKind::PNG.check(path).map_err(Error::new)?;
        let size = self.settings.size;
        let stereo_layout = self.settings.stereo.into();
        let image = self
            .render_picture()
            .and_then(|gpu| gpu.read_back(size, stereo_layout))
            .map_err(|why| format!("cannot save {}: {why}", path.display()))?;
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, image::ImageFormat::Png).map_err(Error::new)?;
        write_private_file(path, png.get_ref()).map_err(Error::new)
    }

    fn time_frames(&mut self, eye: Size, is_stereo: bool, frames: u32) -> Result<Timing> {
        let mut camera = self.navigation.camera;
        camera.covered = Vector2::zeros();
        camera.size = eye;
        camera.fit(self.scene.extent.ok_or("the scene is empty")?.bounds);
        let mut cpu_times = Vec::new();
        let mut frame_times = Vec::new();
        for _ in 0..WARM_UP_FRAMES + frames.max(1) as usize {
            camera.orbit([1.0, 0.0].into());
            // Time the worst case, in which everything has moved and nothing cached can be reused.
            self.scene.mark_all_dirty();
            let began = Instant::now();
            self.scene.advance(self.clock.now());
            let gpu = self.render(camera.render_view(is_stereo, 1.0), Vector2::zeros())?;
            cpu_times.push(began.elapsed());
            gpu.finish()?;
            frame_times.push(began.elapsed());
        }
        let [preparing, seconds] = [cpu_times, frame_times].map(|mut times| {
            let timed = &mut times[WARM_UP_FRAMES..];
            timed.select_nth_unstable(timed.len() / 2).1.as_secs_f64()
        });
        let gpu = self.render(camera.render_view(is_stereo, 1.0), Vector2::zeros())?;
        let adapter = gpu.handles.adapter.get_info().name.into();
        Ok(Timing { adapter, has_multiview: gpu.has_multiview, seconds, preparing })
    }
}
