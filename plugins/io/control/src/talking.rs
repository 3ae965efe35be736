//! The replies and events of voice and chat.

use madake_world::chat::{ChatEvent, ChatMessage};
use madake_world::voice::{Microphone, VoiceStatus};
use serde_json::{Map, Value, json};

fn describe(message: &ChatMessage) -> Value {
    let ChatMessage { author, name, unix_seconds, text } = message;
    json!({ "peer": author.to_string(), "name": name, "text": text, "time": unix_seconds })
}

pub(crate) fn chat(messages: &[ChatMessage]) -> Value {
    json!({ "messages": Value::from_iter(messages.iter().map(describe)) })
}

pub(crate) fn chat_event(ChatEvent { message, is_history }: &ChatEvent) -> Value {
    let mut event = json!({ "event": "chat" });
    for (field, value) in describe(message).as_object().into_iter().flatten() {
        event[field] = value.clone();
    }
    event["history"] = (*is_history).into();
    event
}

pub(crate) fn voice(status: &VoiceStatus) -> Value {
    let volumes = status.volumes.iter().map(|entry| (entry.peer.to_string(), entry.volume.into()));
    json!({
        "microphone": status.microphone == Microphone::On,
        "paused": status.is_paused,
        "level": status.level,
        "speaking": Value::from_iter(status.speaking.iter().map(ToString::to_string)),
        "volumes": Map::from_iter(volumes),
        "sounds": status.sounds_volume,
        "input": status.input,
        "output": status.output,
        "problem": status.output_problem,
    })
}

/// The events that tell of a change of the status from `old` to `new`.
pub(crate) fn voice_events(old: &VoiceStatus, new: &VoiceStatus) -> Vec<Value> {
    let mut events = Vec::new();
    let [was_on, is_on] = [old, new].map(|status| status.microphone == Microphone::On);
    if was_on != is_on {
        events.push(json!({ "event": "microphone", "on": is_on }));
    }
    for (status, other, is_speaking) in [(old, new, false), (new, old, true)] {
        for peer in status.speaking.iter().filter(|peer| !other.speaking.contains(peer)) {
            events
                .push(json!({ "event": "speaking", "peer": peer.to_string(), "on": is_speaking }));
        }
    }
    events
}
