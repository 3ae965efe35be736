//! What is drawn off the screen: screenshots, and frames to be timed.

use super::DisplayState;
use crate::camera::Camera;
use crate::messages::OffscreenJob;
use madake_files::{FileKind, write_private_file};
use madake_kit::Timing;
use madake_module::{Error, Result, catch_panic};
use madake_world::viewer::Size;
use std::io::Cursor;
use std::path::Path;
use std::time::Instant;

/// Frames that are not timed, since they upload the scene and compile the shaders.
const WARM_UP_FRAMES: usize = 2;

impl DisplayState {
    pub(super) fn run_offscreen(&mut self, job: OffscreenJob) {
        self.advance(self.clock.now());
        let mut camera = self.navigation.camera;
        camera.panel_width = 0.0;
        match job {
            OffscreenJob::Screenshot(path, reply) => {
                reply.send(catch_panic(|| self.screenshot(camera, &path)).flatten());
            }
            OffscreenJob::Benchmark { eye, is_stereo, frames, reply } => {
                reply.send(
                    catch_panic(|| self.time_frames(camera, eye, is_stereo, frames)).flatten(),
                );
            }
        }
    }

    fn screenshot(&mut self, camera: Camera, path: &Path) -> Result<()> {
        FileKind::PNG.check(path).map_err(Error::new)?;
        let (size, stereo_layout) = (self.settings.size, self.settings.stereo.into());
        let image = self
            .render(camera.render_view(self.settings.has_two_eyes(), 1.0), 0.0)
            .and_then(|gpu| gpu.read_back(size, stereo_layout))
            .map_err(|why| format!("cannot save {}: {why}", path.display()))?;
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, image::ImageFormat::Png).map_err(Error::new)?;
        write_private_file(path, png.get_ref()).map_err(Error::new)
    }

    fn time_frames(
        &mut self,
        mut camera: Camera,
        eye: Size,
        is_stereo: bool,
        frames: u32,
    ) -> Result<Timing> {
        camera.size = eye;
        camera.fit(self.scene.extent.ok_or("the scene is empty")?.bounds);
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..WARM_UP_FRAMES + frames.max(1) as usize {
            camera.orbit([1.0, 0.0].into());
            // As if everything had moved, so that nothing is kept from the frame before.
            self.scene.mark_all_dirty();
            let began = Instant::now();
            self.scene.advance(self.clock.now());
            let gpu = self.render(camera.render_view(is_stereo, 1.0), 0.0)?;
            times[0].push(began.elapsed());
            gpu.finish()?;
            times[1].push(began.elapsed());
        }
        let [preparing, seconds] = times.map(|mut times| {
            let timed = &mut times[WARM_UP_FRAMES..];
            timed.select_nth_unstable(timed.len() / 2).1.as_secs_f64()
        });
        let gpu = self.render(camera.render_view(is_stereo, 1.0), 0.0)?;
        let adapter = gpu.handles.adapter.get_info().name.into();
        Ok(Timing { adapter, has_multiview: gpu.has_multiview, seconds, preparing })
    }
}
