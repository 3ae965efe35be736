//! Says how long ago something was.

/// Describes an age in seconds in its largest whole unit, as in `3 days ago`.
pub fn describe_age(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    match units.into_iter().find(|(length, _)| seconds >= *length) {
        None => "less than a minute ago".into(),
        Some((length, unit)) if seconds < 2 * length => format!("1 {unit} ago"),
        Some((length, unit)) => format!("{} {unit}s ago", seconds / length),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_age_is_rounded_down_to_one_unit() {
        let expected = ["less than a minute ago", "1 minute ago", "23 hours ago", "3 days ago"];
        assert_eq!([59, 119, 86_399, 300_000].map(super::describe_age), expected);
    }
}
