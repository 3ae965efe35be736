pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) =
        values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    sum / count
}

/// Zero if there are none.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

pub(crate) fn maximum(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// An option in millimetres or degrees.
pub(crate) fn parse_millimetres_or_degrees(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0..=1000.0).contains(it))
        .ok_or("give a number from 0 to 1,000")
}
