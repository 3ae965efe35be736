//! Network impairment (delay, jitter, loss and so on), as `--impair` and the simulator specify it.

use std::{fmt, str::FromStr, time::Duration};

const TIME_UNITS: &[(&str, f64)] = &[("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];
const FRACTION_UNITS: &[(&str, f64)] = &[("%", 0.01)];
const RATE_UNITS: &[(&str, f64)] = &[("kbit", 1e3), ("Mbit", 1e6), ("Gbit", 1e9), ("bit", 1.0)];
const MAX_SECONDS: f64 = 60.0;

/// The impairment that is applied to each datagram. It parses from and prints as
/// `delay=50ms,jitter=10ms,loss=2%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The mean delay that is added.
    pub delay: Duration,
    /// The most by which a datagram's delay differs from the mean, uniformly distributed.
    pub jitter: Duration,
    /// The fraction of datagrams that are dropped, from 0 to 1.
    pub loss: f64,
    /// The fraction of datagrams that are delivered twice, from 0 to 1.
    pub duplicate: f64,
    /// The fraction of datagrams that are held back so that later ones overtake them, from 0 to 1.
    pub reorder: f64,
    /// The bandwidth in bits per second, if it is limited.
    pub rate: Option<f64>,
    /// The seed of the random choices. The same seed impairs the same datagrams.
    pub seed: Option<u64>,
}

/// Parses a number followed by one of `units`, and multiplies it by that unit's size.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    units.iter().find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size))
}

/// Parses a duration of up to a minute, such as `50ms`, into seconds.
pub(crate) fn parse_seconds(text: &str) -> Option<f64> {
    parse_quantity(text, TIME_UNITS).filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds))
}

impl FromStr for Impairment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut impairment = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            let wrong = |what| format!("{name} must be {what}");
            let time = parse_seconds(value)
                .map(Duration::from_secs_f64)
                .ok_or(wrong("a time up to 60s, such as 50ms"));
            let fraction = parse_quantity(value, FRACTION_UNITS)
                .filter(|fraction| (0.0..=1.0).contains(fraction))
                .ok_or(wrong("from 0% to 100%"));
            let rate = parse_quantity(value, RATE_UNITS).filter(|rate| (1e3..=1e12).contains(rate));
            match name {
                "delay" => impairment.delay = time?,
                "jitter" => impairment.jitter = time?,
                "loss" => impairment.loss = fraction?,
                "duplicate" => impairment.duplicate = fraction?,
                "reorder" => impairment.reorder = fraction?,
                "rate" => {
                    impairment.rate = Some(rate.ok_or(wrong("1kbit or more, such as 10Mbit"))?)
                }
                "seed" => impairment.seed = Some(value.parse().or(Err(wrong("a whole number")))?),
                _ => {
                    return Err(format!(
                        "{name:?} is none of delay, jitter, loss, duplicate, reorder, rate and seed"
                    ));
                }
            }
        }
        Ok(impairment)
    }
}

impl fmt::Display for Impairment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [delay, jitter] = [self.delay, self.jitter].map(|time| time.as_micros() as f64 / 1e3);
        let [loss, duplicate, reorder] =
            [self.loss, self.duplicate, self.reorder].map(|fraction| (fraction * 100.0) as f32);
        write!(
            f,
            "delay={delay}ms,jitter={jitter}ms,loss={loss}%,duplicate={duplicate}%,reorder={reorder}%"
        )?;
        if let Some(rate) = self.rate {
            write!(f, ",rate={}kbit", rate / 1e3)?;
        }
        if let Some(seed) = self.seed {
            write!(f, ",seed={seed}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impairment_parses_from_its_display_form() {
        let impairment: Impairment =
            "delay=0.5s, jitter=250us,loss=2%,rate=1.5Mbit,seed=7".parse().unwrap();
        assert_eq!(
            (
                impairment.delay.as_millis(),
                impairment.jitter.as_micros(),
                impairment.loss,
                impairment.rate
            ),
            (500, 250, 0.02, Some(1.5e6))
        );
        assert_eq!(impairment.to_string().parse(), Ok(impairment));
    }

    #[test]
    fn a_mistake_is_named() {
        for text in
            ["delay=50", "delay=-1s", "delay=NaNs", "loss=0.02", "loss=101%", "rate=0bit", "lag=1s"]
        {
            let name = text.split('=').next().unwrap();
            assert!(text.parse::<Impairment>().unwrap_err().contains(name), "{text}");
        }
    }

    #[test]
    fn a_damaged_impairment_is_refused_or_in_range() {
        let sample = "delay=0.5s,jitter=250us,loss=2%,duplicate=1%,reorder=3%,rate=1.5Mbit,seed=7";
        madake_fuzz::text(&[sample], 5000, |text| {
            let Ok(impairment) = text.parse::<Impairment>() else { return false };
            assert!(impairment.delay.as_secs_f64() <= MAX_SECONDS);
            assert!((0.0..=1.0).contains(&impairment.loss));
            true
        });
    }
}
