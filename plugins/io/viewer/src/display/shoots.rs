//! What is drawn off the screen: screenshots, and frames to be timed.

use super::Display;
use crate::bridge::Shoot;
use crate::camera::Camera;
use madake_files::{FileKind, write_private_file};
use madake_kit::Timing;
use madake_module::{Error, Result, catch_panic};
use madake_world::viewer::Size;
use std::io::Cursor;
use std::path::Path;
use std::time::Instant;

/// Frames that are not timed, since they upload the scene and compile the shaders.
const WARM_UP: usize = 2;

impl Display {
    pub(super) fn shoot(&mut self, shoot: Shoot) {
        self.advance(self.clock.now());
        let mut camera = self.guide.camera;
        camera.covered = 0.0;
        match shoot {
            Shoot::Screenshot(path, reply) => {
                reply.send(catch_panic(|| self.screenshot(camera, &path)).flatten());
            }
            Shoot::Trial { eye, is_stereo, frames, reply } => {
                reply.send(
                    catch_panic(|| self.time_frames(camera, eye, is_stereo, frames)).flatten(),
                );
            }
        }
    }

    fn screenshot(&mut self, camera: Camera, path: &Path) -> Result<()> {
        FileKind::PNG.check(path).map_err(Error::new)?;
        let (size, arrangement) = (self.settings.size, self.settings.stereo.into());
        let picture = self
            .render(camera.vantage(self.settings.has_two_eyes(), 1.0), 0.0)
            .and_then(|gpu| gpu.photograph(size, arrangement))
            .map_err(|why| format!("cannot save {}: {why}", path.display()))?;
        let mut png = Cursor::new(Vec::new());
        picture.write_to(&mut png, image::ImageFormat::Png).map_err(Error::new)?;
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
        camera.frame(self.scenery.extent.ok_or("the scene is empty")?.bounds);
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..WARM_UP + frames.max(1) as usize {
            camera.orbit([1.0, 0.0].into());
            // As if everything had moved, so that nothing is kept from the frame before.
            self.scenery.stir();
            let began = Instant::now();
            self.scenery.advance(self.clock.now());
            let gpu = self.render(camera.vantage(is_stereo, 1.0), 0.0)?;
            times[0].push(began.elapsed());
            gpu.finish()?;
            times[1].push(began.elapsed());
        }
        let [preparing, seconds] = times.map(|mut times| {
            let timed = &mut times[WARM_UP..];
            timed.select_nth_unstable(timed.len() / 2).1.as_secs_f64()
        });
        let gpu = self.render(camera.vantage(is_stereo, 1.0), 0.0)?;
        let adapter = gpu.graphics.adapter.get_info().name.into();
        Ok(Timing { adapter, has_multiview: gpu.has_multiview, seconds, preparing })
    }
}
