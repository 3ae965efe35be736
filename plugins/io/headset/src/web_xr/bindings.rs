//! The part of WebXR that is used. web-sys has it only behind a compiler flag for unstable interfaces.

use js_sys::{Array, Function, Object, Promise};
use wasm_bindgen::prelude::*;
use web_sys::{DomPointReadOnly, EventTarget, Gamepad, WebGl2RenderingContext, WebGlFramebuffer};

#[wasm_bindgen]
extern "C" {
    /// It is absent unless the page is secure and the browser has WebXR.
    #[wasm_bindgen(thread_local_v2, js_namespace = navigator, js_name = xr)]
    pub(super) static SYSTEM: Option<System>;

    #[derive(Clone)]
    pub(super) type System;
    #[wasm_bindgen(method, js_name = isSessionSupported)]
    pub(super) fn is_session_supported(this: &System, mode: &str) -> Promise;
    #[wasm_bindgen(method, js_name = requestSession)]
    pub(super) fn request_session(this: &System, mode: &str) -> Promise;

    #[wasm_bindgen(extends = EventTarget)]
    #[derive(Clone)]
    pub(super) type Session;
    #[wasm_bindgen(method, catch, js_name = updateRenderState)]
    pub(super) fn update_render_state(this: &Session, state: &Object) -> Result<(), JsValue>;
    #[wasm_bindgen(method, js_name = requestReferenceSpace)]
    pub(super) fn request_reference_space(this: &Session, kind: &str) -> Promise;
    #[wasm_bindgen(method, js_name = requestAnimationFrame)]
    pub(super) fn request_animation_frame(this: &Session, callback: &Function);
    #[wasm_bindgen(method, getter, js_name = inputSources)]
    pub(super) fn input_sources(this: &Session) -> JsValue;
    #[wasm_bindgen(method)]
    pub(super) fn end(this: &Session);

    #[derive(Clone)]
    pub(super) type GlContext;
    #[wasm_bindgen(method, js_name = makeXRCompatible)]
    pub(super) fn make_xr_compatible(this: &GlContext) -> Promise;

    #[wasm_bindgen(js_name = XRWebGLLayer)]
    #[derive(Clone)]
    pub(super) type Layer;
    #[wasm_bindgen(constructor, catch, js_class = "XRWebGLLayer")]
    pub(super) fn new(
        session: &Session,
        gl: &WebGl2RenderingContext,
        options: &Object,
    ) -> Result<Layer, JsValue>;
    #[wasm_bindgen(method, getter)]
    pub(super) fn framebuffer(this: &Layer) -> Option<WebGlFramebuffer>;
    #[wasm_bindgen(method, js_name = getViewport)]
    pub(super) fn viewport(this: &Layer, view: &View) -> Option<Viewport>;

    #[derive(Clone)]
    pub(super) type Viewport;
    #[wasm_bindgen(method, getter)]
    pub(super) fn x(this: &Viewport) -> i32;
    #[wasm_bindgen(method, getter)]
    pub(super) fn y(this: &Viewport) -> i32;
    #[wasm_bindgen(method, getter)]
    pub(super) fn width(this: &Viewport) -> i32;
    #[wasm_bindgen(method, getter)]
    pub(super) fn height(this: &Viewport) -> i32;

    #[derive(Clone)]
    pub(super) type Frame;
    #[wasm_bindgen(method, js_name = getViewerPose)]
    pub(super) fn viewer_pose(this: &Frame, base: &JsValue) -> Option<ViewerPose>;
    #[wasm_bindgen(method, js_name = getPose)]
    pub(super) fn pose(this: &Frame, space: &JsValue, base: &JsValue) -> Option<SpacePose>;
    #[wasm_bindgen(method, getter, js_name = predictedDisplayTime)]
    pub(super) fn predicted_display_time(this: &Frame) -> Option<f64>;

    #[derive(Clone)]
    pub(super) type ViewerPose;
    #[wasm_bindgen(method, getter)]
    pub(super) fn views(this: &ViewerPose) -> Array;

    #[derive(Clone)]
    pub(super) type SpacePose;
    #[wasm_bindgen(method, getter)]
    pub(super) fn transform(this: &SpacePose) -> RigidTransform;

    #[derive(Clone)]
    pub(super) type View;
    #[wasm_bindgen(method, getter)]
    pub(super) fn transform(this: &View) -> RigidTransform;
    #[wasm_bindgen(method, getter, js_name = projectionMatrix)]
    pub(super) fn projection_matrix(this: &View) -> Vec<f32>;

    #[derive(Clone)]
    pub(super) type RigidTransform;
    #[wasm_bindgen(method, getter)]
    pub(super) fn position(this: &RigidTransform) -> DomPointReadOnly;
    #[wasm_bindgen(method, getter)]
    pub(super) fn orientation(this: &RigidTransform) -> DomPointReadOnly;

    #[derive(Clone)]
    pub(super) type InputSource;
    #[wasm_bindgen(method, getter)]
    pub(super) fn handedness(this: &InputSource) -> String;
    #[wasm_bindgen(method, getter, js_name = targetRaySpace)]
    pub(super) fn target_ray_space(this: &InputSource) -> JsValue;
    #[wasm_bindgen(method, getter)]
    pub(super) fn gamepad(this: &InputSource) -> Option<Gamepad>;
}
