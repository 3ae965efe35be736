//! Reads the sounds that objects play, keeps them in memory, and limits how many play at once.

use madake_kit::LeakyBucket;
use madake_module::abi::RString;
use madake_module::{Host, NodeId, Result, Ticket, Time};
use madake_sound::{Clip, Gains, MixerCommand};
use madake_world::{bundles::Digest, sounds::Sound};
use std::collections::BTreeMap;
use std::time::Duration;

const MAX_PLAYING: usize = 8;
const MAX_LOADING: usize = 4;
/// Past either limit, all the clips are dropped, and read again when they are needed.
const MAX_CACHED_BYTES: usize = 64 << 20;
const MAX_CACHED_CLIPS: usize = 1024;
/// Clips that do not fit in the cache together must not keep the machine reading them. So a megabyte
/// may be read each second, and a cache's worth in advance.
const READ_COST_PER_BYTE: Duration = Duration::from_micros(1);
const MIN_READ_COST: Duration = Duration::from_millis(100);
const READ_BURST: Duration = Duration::from_secs(64);

type ClipKey = (Digest, RString);

#[derive(Default)]
pub(crate) struct Clips {
    /// `None` for a file that cannot be played, of which the user has been told.
    cached: BTreeMap<ClipKey, Option<Clip>>,
    /// Each clip that is being read, with the gains at which it is then played.
    loading: BTreeMap<ClipKey, (Ticket<Clip>, Gains)>,
    /// When each of the playing clips ends.
    ends: Vec<Time>,
    read_limit: LeakyBucket,
}

impl Clips {
    /// Returns the command that plays `sound`. If its file must first be read, `node` is woken after that.
    pub(crate) fn play<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        sound: Sound,
        gains: Gains,
    ) -> Result<Option<MixerCommand>> {
        let key = (sound.bundle, sound.path.clone());
        if !self.cached.contains_key(&key)
            && !self.loading.contains_key(&key)
            && self.loading.len() < MAX_LOADING
            && self.read_limit.admit(host.now(), MIN_READ_COST, READ_BURST)
        {
            let read = move || Ok(Clip::from_wav(&sound.files.read(&sound.path)?)?);
            self.loading.insert(key, (madake_kit::in_background(host, node, read)?, gains));
            return Ok(None);
        }
        Ok(self.start(host.now(), &key, gains))
    }

    /// Returns the commands that play the clips which have been read since the last call.
    pub(crate) fn poll<M: 'static>(&mut self, host: &Host<M>) -> Vec<MixerCommand> {
        let mut commands = Vec::new();
        for (key, (ticket, gains)) in std::mem::take(&mut self.loading) {
            let Some(clip) = ticket.redeem() else {
                self.loading.insert(key, (ticket, gains));
                continue;
            };
            match &clip {
                Ok(clip) => {
                    self.read_limit.charge(host.now(), READ_COST_PER_BYTE * clip.bytes() as u32)
                }
                Err(why) => host
                    .warn(format!("an object's sound {:?} is not played: {why}", key.1.as_str())),
            }
            let bytes: usize = self.cached.values().flatten().map(Clip::bytes).sum();
            if bytes > MAX_CACHED_BYTES || self.cached.len() >= MAX_CACHED_CLIPS {
                self.cached.clear();
            }
            self.cached.insert(key.clone(), clip.ok());
            commands.extend(self.start(host.now(), &key, gains));
        }
        commands
    }

    fn start(&mut self, now: Time, key: &ClipKey, gains: Gains) -> Option<MixerCommand> {
        self.ends.retain(|end| *end > now);
        let clip = self.cached.get(key)?.as_ref().filter(|_| self.ends.len() < MAX_PLAYING)?;
        self.ends.push(now + clip.duration());
        Some(MixerCommand::Clip(clip.clone(), gains))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_sounds_play_at_once_and_a_ninth_only_after_they_end() {
        let spec = hound::WavSpec {
            channels: 1,
            sample_rate: 8000,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut one_second = spec.into_header_for_infinite_file();
        one_second.extend([0; 16_000]);
        let key: ClipKey = (Digest::default(), "bell.wav".into());
        let mut clips = Clips::default();
        clips.cached.insert(key.clone(), Some(Clip::from_wav(&one_second).unwrap()));
        let mut count_started =
            |now: Time| (0..9).filter_map(|_| clips.start(now, &key, [1.0; 2])).count();
        let started = [0, 999, 1000].map(|milliseconds| {
            count_started(Time::default() + Duration::from_millis(milliseconds))
        });
        assert_eq!(started, [8, 0, 8]);
    }
}
