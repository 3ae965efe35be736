//! A client of Chromium's DevTools protocol, over the pipes of `--remote-debugging-pipe`.

use super::WAIT_TIMEOUT;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

/// Is given an event's method and parameters.
type Listener = Box<dyn Fn(&str, &Value) + Send>;

pub(super) struct DevTools {
    requests: Mutex<ChildStdin>,
    next_id: AtomicU64,
    callers: Mutex<HashMap<u64, mpsc::Sender<Value>>>,
    listeners: Mutex<HashMap<String, Listener>>,
}

impl DevTools {
    pub(super) fn connect(requests: ChildStdin, responses: ChildStdout) -> Arc<Self> {
        let this = Arc::new(Self {
            requests: requests.into(),
            next_id: 1.into(),
            callers: Mutex::default(),
            listeners: Mutex::default(),
        });
        let reader = this.clone();
        std::thread::spawn(move || {
            let messages = BufReader::new(responses).split(0).map_while(Result::ok);
            for message in messages.map_while(|bytes| serde_json::from_slice(&bytes).ok()) {
                reader.dispatch(message);
            }
        });
        this
    }

    fn dispatch(&self, message: Value) {
        if let Some(id) = message["id"].as_u64() {
            let _ = self.callers.lock().unwrap().remove(&id).unwrap().send(message);
        } else if let Some(session) = message["sessionId"].as_str()
            && let Some(listener) = self.listeners.lock().unwrap().get(session)
        {
            listener(message["method"].as_str().unwrap(), &message["params"]);
        }
    }

    pub(super) fn listen(&self, session: &str, listener: impl Fn(&str, &Value) + Send + 'static) {
        self.listeners.lock().unwrap().insert(session.into(), Box::new(listener));
    }

    /// Calls a method of a tab's session, or of the browser itself, and returns its result.
    #[track_caller]
    pub(super) fn call(&self, session: Option<&str>, method: &str, parameters: Value) -> Value {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (caller, response) = mpsc::channel();
        self.callers.lock().unwrap().insert(id, caller);
        let mut request = json!({ "id": id, "method": method, "params": parameters });
        if let Some(session) = session {
            request["sessionId"] = session.into();
        }
        self.requests.lock().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        let response = response.recv_timeout(WAIT_TIMEOUT);
        let mut response = response.unwrap_or_else(|_| panic!("Chromium ignores {request}"));
        assert!(response["error"].is_null(), "{request} has failed: {}", response["error"]);
        response["result"].take()
    }
}
