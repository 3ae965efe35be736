//! Headless Chromium, whose tabs get real mouse, touch and keyboard events.

use super::systems::Daemon;
use super::{User, control_stream::ControlStream, devtools::DevTools, eventually};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::RgbImage;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

/// Chromium reads requests from descriptor 3, and writes responses to descriptor 4.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const OPTIONS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--no-proxy-server",
    "--remote-debugging-pipe",
    "--user-data-dir=chromium",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
];
/// Passes the page's events to the test, through the function `report` that DevTools adds.
const REPORT_EVENTS: &str = "{
    let reported = 0;
    setInterval(() => {
        for (const event of window.madake?.events.slice(reported) ?? []) {
            report(JSON.stringify(event));
            reported += 1;
        }
    }, 50);
}";

/// A screen, in CSS pixels.
#[derive(Clone, Copy)]
pub(crate) struct Device {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) pixel_ratio: u32,
    pub(crate) has_touch: bool,
}

impl Device {
    pub(crate) const PHONE: Self =
        Self { width: 360, height: 640, pixel_ratio: 2, has_touch: true };
    /// For tests that need no picture. It costs the software renderer little.
    pub(crate) const TINY: Self = Self::with_mouse(120, 120);

    /// `height` includes the 40 pixels of the page's footer.
    pub(crate) const fn with_mouse(width: u32, height: u32) -> Self {
        Self { width, height, pixel_ratio: 1, has_touch: false }
    }
}

pub(crate) struct Chromium {
    devtools: Arc<DevTools>,
    _process: Daemon,
    /// Software rendering takes all the cores, so one browser runs at a time.
    _turn: MutexGuard<'static, ()>,
}

impl Chromium {
    /// `user` must be in a network namespace.
    pub(crate) fn start(user: &User, options: &[&str]) -> Self {
        assert!(user.namespace.is_some(), "a browser must not reach the outside");
        static RUNNING: Mutex<()> = Mutex::new(());
        let _turn = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = user.program("sh", &["-c", LAUNCH, "sh"]);
        command.args(OPTIONS).args(options).env("HOME", user.path(""));
        let mut process = Daemon::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let Daemon(child) = &mut process;
        let devtools = DevTools::connect(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Self { devtools, _process: process, _turn }
    }

    /// Calls a DevTools method of the browser itself.
    pub(crate) fn call(&self, method: &str, parameters: Value) -> Value {
        self.devtools.call(None, method, parameters)
    }

    /// Opens an empty tab, in a window of its own.
    pub(crate) fn new_tab(&self, device: Device) -> Tab {
        let target = json!({ "url": "about:blank", "newWindow": true });
        let mut target = self.call("Target.createTarget", target);
        target["flatten"] = true.into();
        let id = self.call("Target.attachToTarget", target)["sessionId"].as_str().unwrap().into();
        let session = TabSession { devtools: self.devtools.clone(), id };
        let tab = Tab { stream: session.control_stream(), session };
        let Device { width, height, pixel_ratio, has_touch } = device;
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": pixel_ratio, "mobile": has_touch });
        tab.call("Emulation.setDeviceMetricsOverride", metrics);
        tab.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": has_touch }));
        tab.run_in_each_page(REPORT_EVENTS);
        tab
    }

    /// Opens a link in a new tab, and returns once the page has joined.
    #[track_caller]
    pub(crate) fn join(&self, link: &str, device: Device) -> Tab {
        let mut tab = self.new_tab(device);
        tab.go(link);
        tab.expect(json!({ "event": "joined" }));
        tab
    }
}

/// As a writer, this gives each line to `window.madake.do`.
#[derive(Clone)]
struct TabSession {
    devtools: Arc<DevTools>,
    id: String,
}

impl TabSession {
    #[track_caller]
    fn call(&self, method: &str, parameters: Value) -> Value {
        self.devtools.call(Some(&self.id), method, parameters)
    }

    fn control_stream(&self) -> ControlStream {
        let (sender, lines) = mpsc::channel();
        let said = Arc::<Mutex<Vec<u8>>>::default();
        let record = said.clone();
        self.devtools.listen(&self.id, move |method, parameters| {
            let text = match method {
                "Runtime.bindingCalled" => {
                    let line = parameters["payload"].as_str().unwrap();
                    let _ = sender.send(serde_json::from_str(line).unwrap());
                    return;
                }
                "Runtime.consoleAPICalled" => &parameters["args"][0]["value"],
                "Runtime.exceptionThrown" => {
                    &parameters["exceptionDetails"]["exception"]["description"]
                }
                "Log.entryAdded" => &parameters["entry"]["text"],
                _ => return,
            };
            writeln!(record.lock().unwrap(), "{}", text.as_str().unwrap_or_default()).unwrap();
        });
        for domain in ["Runtime", "Page", "Log"] {
            self.call(&format!("{domain}.enable"), json!({}));
        }
        self.call("Runtime.addBinding", json!({ "name": "report" }));
        ControlStream::new(self.clone(), lines, said)
    }
}

impl Write for TabSession {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let command = str::from_utf8(line).unwrap();
        let script = format!("madake.do({command}).then(reply => report(JSON.stringify(reply)))");
        self.call("Runtime.evaluate", json!({ "expression": script }));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A tab, which is driven through `window.madake` as a process is through its control stream.
pub(crate) struct Tab {
    session: TabSession,
    stream: ControlStream,
}

impl Tab {
    /// Calls a DevTools method.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, parameters: Value) -> Value {
        self.session.call(method, parameters)
    }

    pub(crate) fn run_in_each_page(&self, script: &str) {
        self.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": script }));
    }

    /// A window that is `minimized` hides its tab, and a `normal` one shows it.
    pub(crate) fn set_window_state(&self, state: &str) {
        let id = self.call("Browser.getWindowForTarget", json!({}))["windowId"].take();
        self.call(
            "Browser.setWindowBounds",
            json!({ "windowId": id, "bounds": { "windowState": state } }),
        );
    }

    pub(crate) fn go(&self, link: &str) {
        self.call("Page.navigate", json!({ "url": link }));
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        let request =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut outcome = self.call("Runtime.evaluate", request);
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// Waits until the page has given up, and returns the sentence that it shows.
    #[track_caller]
    pub(crate) fn await_failure(&self) -> String {
        let script = "document.getElementById('reload')?.checkVisibility() && document.getElementById('status-text').textContent";
        eventually("the page gives up", || self.evaluate(script).as_str().map(String::from))
    }

    /// Waits until an element shows, and returns its centre.
    #[track_caller]
    pub(crate) fn await_element(&self, id: &str) -> [f64; 2] {
        let script = format!(
            "[document.getElementById('{id}')].filter(element => element?.checkVisibility())
                .map(element => element.getBoundingClientRect())
                .flatMap(box => [box.x + box.width / 2, box.y + box.height / 2])"
        );
        eventually(&format!("#{id} shows"), || serde_json::from_value(self.evaluate(&script)).ok())
    }

    /// What the screen shows, in its own pixels.
    pub(crate) fn picture(&self) -> RgbImage {
        let shot = self.call("Page.captureScreenshot", json!({ "optimizeForSpeed": true }));
        let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        image::load_from_memory(&png).unwrap().into_rgb8()
    }

    fn mouse(&self, kind: &str, [x, y]: [f64; 2], is_down: bool) {
        let button = if kind == "mouseMoved" && !is_down { "none" } else { "left" };
        let event = json!({ "type": kind, "x": x, "y": y, "button": button, "buttons": u8::from(is_down), "clickCount": 1 });
        self.call("Input.dispatchMouseEvent", event);
    }

    /// Presses the left button at the first point, and moves through the others.
    pub(crate) fn press_and_move(&self, path: &[[f64; 2]]) {
        self.mouse("mouseMoved", path[0], false);
        self.mouse("mousePressed", path[0], true);
        for point in &path[1..] {
            self.mouse("mouseMoved", *point, true);
        }
    }

    pub(crate) fn release(&self, point: [f64; 2]) {
        self.mouse("mouseReleased", point, false);
    }

    pub(crate) fn click(&self, point: [f64; 2]) {
        self.press_and_move(&[point]);
        self.release(point);
    }

    /// Puts fingers down at the first places, moves them through the others, and lifts them.
    pub(crate) fn swipe<const FINGERS: usize>(&self, path: &[[[f64; 2]; FINGERS]]) {
        for (step, fingers) in path.iter().enumerate() {
            let points =
                fingers.iter().enumerate().map(|(id, [x, y])| json!({ "id": id, "x": x, "y": y }));
            let kind = if step == 0 { "touchStart" } else { "touchMove" };
            let event = json!({ "type": kind, "touchPoints": Value::from_iter(points) });
            self.call("Input.dispatchTouchEvent", event);
        }
        self.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
    }

    pub(crate) fn tap(&self, point: [f64; 2]) {
        self.swipe(&[[point]]);
    }

    /// Puts text in the focused field as an on-screen keyboard does, with no key events.
    pub(crate) fn insert_text(&self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Chooses the user's files in the page's file dialog.
    pub(crate) fn choose_files(&self, user: &User, names: &[&str]) {
        self.fill_file_input("files", user, names);
    }

    pub(crate) fn choose_folder(&self, user: &User, name: &str) {
        self.fill_file_input("folder", user, &[name]);
    }

    fn fill_file_input(&self, id: &str, user: &User, names: &[&str]) {
        let input = json!({ "expression": format!("document.getElementById('{id}')") });
        let input = self.call("Runtime.evaluate", input);
        let files = Vec::from_iter(names.iter().map(|name| user.path(name)));
        let choice = json!({ "objectId": input["result"]["objectId"], "files": files });
        self.call("DOM.setFileInputFiles", choice);
    }
}

impl Deref for Tab {
    type Target = ControlStream;

    fn deref(&self) -> &ControlStream {
        &self.stream
    }
}

impl DerefMut for Tab {
    fn deref_mut(&mut self) -> &mut ControlStream {
        &mut self.stream
    }
}
