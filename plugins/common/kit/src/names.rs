//! Objects' names: making them unique, ordering them, and writing them to CSV.

use std::collections::{HashMap, HashSet};

/// Makes the names distinct: the second `jaw` becomes `jaw-2`. A name that is unique already stays.
pub fn number_namesakes<'a>(names: impl IntoIterator<Item = &'a mut String>) {
    let mut taken = HashSet::new();
    let repeated = Vec::from_iter(names.into_iter().filter(|name| !taken.insert((**name).clone())));
    let mut counts = HashMap::new();
    for name in repeated {
        let stem = name.clone();
        let count = counts.entry(stem.clone()).or_insert(1);
        while !taken.insert(name.clone()) {
            *count += 1;
            *name = format!("{stem}-{count}");
        }
    }
}

/// The key by which lists are sorted: `pin`, `pin-2`, `pin-10`.
pub fn name_order(name: &str) -> (String, u64) {
    let numbered = name.rsplit_once('-').and_then(|(stem, end)| Some((stem, end.parse().ok()?)));
    let (stem, number) = numbered.unwrap_or((name, 0));
    (stem.to_lowercase(), number)
}

/// Guards against CSV injection: any participant can name an object, and a spreadsheet would run a
/// name that looks like a formula.
pub fn escape_formula(name: &str) -> String {
    let name = name.replace(char::is_control, " ");
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}

#[cfg(test)]
mod tests {
    #[test]
    fn duplicate_names_get_unused_numbers() {
        let mut names = ["jaw", "jaw", "jaw-2", "jaw"].map(String::from);
        super::number_namesakes(&mut names);
        assert_eq!(names, ["jaw", "jaw-3", "jaw-2", "jaw-4"]);
    }
}
