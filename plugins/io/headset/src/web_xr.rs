//! A headset in a browser, through WebXR.
//!
//! The caller draws both eyes side by side on the page's canvas, and they are copied from there to the
//! headset's framebuffer. So the renderer needs no access to that framebuffer, which is opaque.

mod bindings;

use crate::frame::{ControllerState, EyeView, HeadsetPoses};
use bindings::{
    Frame, GlContext, InputSource, Layer, RigidTransform, SYSTEM, Session, View, Viewport,
};
use js_sys::{Array, Object, Reflect};
use madake_module::{Error, Result};
use madake_world::{Pose, viewer::Size};
use std::time::Duration;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{EventTarget, GamepadButton, HtmlCanvasElement, WebGl2RenderingContext as Gl};

const MODE: &str = "immersive-vr";

/// A WebXR session.
pub struct WebHeadset {
    session: Session,
    layer: Layer,
    local_space: JsValue,
    gl: Gl,
}

impl WebHeadset {
    /// Whether the page is secure, and the browser has a headset.
    pub async fn is_present() -> bool {
        let Some(system) = SYSTEM.with(Clone::clone) else { return false };
        JsFuture::from(system.is_session_supported(MODE))
            .await
            .is_ok_and(|answer| answer.is_truthy())
    }

    /// Begins a session on a canvas that has a WebGL2 context. The user must just have clicked.
    pub async fn connect(canvas: &HtmlCanvasElement) -> Result<Self> {
        let system = SYSTEM.with(Clone::clone).ok_or("this browser has no WebXR")?;
        let session = JsFuture::from(system.request_session(MODE)).await.map_err(refusal)?;
        let session: Session = session.unchecked_into();
        Self::attach(session.clone(), canvas).await.map_err(|why| {
            session.end();
            refusal(why)
        })
    }

    async fn attach(session: Session, canvas: &HtmlCanvasElement) -> Result<Self, JsValue> {
        let gl: Gl = canvas.get_context("webgl2")?.ok_or("there is no WebGL2")?.unchecked_into();
        JsFuture::from(gl.unchecked_ref::<GlContext>().make_xr_compatible()).await?;
        // Nothing can be copied into a framebuffer that is multisampled.
        let layer = Layer::new(&session, &gl, &object_with("antialias", &JsValue::FALSE)?)?;
        session.update_render_state(&object_with("baseLayer", &layer)?)?;
        let local_space = JsFuture::from(session.request_reference_space("local")).await?;
        Ok(Self { session, layer, local_space, gl })
    }

    /// What gets the event `end`, when the user or the browser has ended the session.
    pub fn events(&self) -> &EventTarget {
        &self.session
    }

    /// Calls `draw` for each frame, with the size of one eye's image, until the session ends. `draw`
    /// must fill the canvas with the two images. Its first failure ends the session.
    pub fn run(self, mut draw: impl FnMut(&HeadsetPoses, Size) -> Result<()> + 'static) {
        let session = self.session.clone();
        let callback = Closure::once_into_js(move |now: f64, frame: Frame| {
            match self.render_frame(now, &frame, &mut draw) {
                Ok(()) => self.run(draw),
                Err(_) => self.session.end(),
            }
        });
        session.request_animation_frame(callback.unchecked_ref());
    }

    /// `now` is in milliseconds. A frame for which the head is not tracked is skipped.
    fn render_frame(
        &self,
        now: f64,
        frame: &Frame,
        draw: &mut impl FnMut(&HeadsetPoses, Size) -> Result<()>,
    ) -> Result<()> {
        let Some(viewer) = frame.viewer_pose(&self.local_space) else { return Ok(()) };
        let views = [0, viewer.views().length().saturating_sub(1).min(1)];
        let views = views.map(|nth| viewer.views().get(nth).unchecked_into::<View>());
        let [Some(left), Some(right)] = views.each_ref().map(|view| self.layer.viewport(view))
        else {
            return Ok(());
        };
        let size = Size {
            width: left.width().max(1).unsigned_abs(),
            height: left.height().max(1).unsigned_abs(),
        };
        let milliseconds = frame.predicted_display_time().map_or(0.0, |time| time - now);
        let poses = HeadsetPoses {
            time_to_display: Duration::try_from_secs_f64(milliseconds / 1e3).unwrap_or_default(),
            eyes: views.each_ref().map(eye_view),
            controllers: ["left", "right"].map(|hand| self.controller(frame, hand)),
        };
        draw(&poses, size)?;
        self.copy_canvas([left, right]);
        Ok(())
    }

    fn controller(&self, frame: &Frame, hand: &str) -> Option<ControllerState> {
        let sources = Array::from(&self.session.input_sources());
        let mut sources = sources.iter().map(JsCast::unchecked_into::<InputSource>);
        let source = sources.find(|source| source.handedness() == hand)?;
        let aim = pose(&frame.pose(&source.target_ray_space(), &self.local_space)?.transform());
        // In the standard mapping, the first button is the trigger, or a hand's pinch.
        let trigger = source.gamepad().map(|gamepad| gamepad.buttons().get(0));
        let is_trigger_pressed = trigger.is_some_and(|button| {
            button.is_object() && button.unchecked_ref::<GamepadButton>().pressed()
        });
        aim.is_valid().then_some(ControllerState { aim, is_trigger_pressed })
    }

    fn copy_canvas(&self, viewports: [Viewport; 2]) {
        // An emulated headset has no framebuffer of its own, and shows the canvas.
        let Some(framebuffer) = self.layer.framebuffer() else { return };
        let gl = &self.gl;
        gl.disable(Gl::SCISSOR_TEST);
        gl.bind_framebuffer(Gl::READ_FRAMEBUFFER, None);
        gl.bind_framebuffer(Gl::DRAW_FRAMEBUFFER, Some(&framebuffer));
        let width = gl.drawing_buffer_width() / 2;
        let height = gl.drawing_buffer_height();
        for (left, to) in [0, width].into_iter().zip(viewports) {
            let [right, top] = [to.x() + to.width(), to.y() + to.height()];
            gl.blit_framebuffer(
                left,
                0,
                left + width,
                height,
                to.x(),
                to.y(),
                right,
                top,
                Gl::COLOR_BUFFER_BIT,
                Gl::NEAREST,
            );
        }
        gl.bind_framebuffer(Gl::DRAW_FRAMEBUFFER, None);
    }
}

fn refusal(why: JsValue) -> Error {
    let text =
        why.dyn_ref::<js_sys::Error>().map(|error| error.message().into()).or(why.as_string());
    format!("the browser has refused the headset ({})", text.unwrap_or_default()).into()
}

fn object_with(key: &str, value: &JsValue) -> Result<Object, JsValue> {
    let object = Object::new();
    Reflect::set(&object, &key.into(), value)?;
    Ok(object)
}

fn pose(transform: &RigidTransform) -> Pose {
    let position = transform.position();
    let rotation = transform.orientation();
    Pose {
        position: [position.x(), position.y(), position.z()],
        rotation: [rotation.x(), rotation.y(), rotation.z(), rotation.w()],
    }
}

/// WebXR gives an eye's frustum only as a projection matrix, in columns.
fn eye_view(view: &View) -> EyeView {
    let matrix = view.projection_matrix();
    let at = |index: usize| matrix.get(index).copied().map_or(1.0, f64::from);
    let [left, right] = [-1.0, 1.0].map(|edge| (at(8) + edge) / at(0));
    let [bottom, top] = [-1.0, 1.0].map(|edge| (at(9) + edge) / at(5));
    EyeView { pose: pose(&view.transform()), fov_tangents: [left, right, bottom, top] }
}
