//! Tells a guest who has found nobody in the session that they are alone, and what they are seeing.

use madake_kit::describe_age;

/// `copy_age` is how many seconds ago the kept copy was last in touch with anyone, if there is a copy.
pub(crate) fn warning(copy_age: Option<u64>, has_cells: bool) -> String {
    let nobody = if has_cells {
        "nobody is in range, so you are alone here"
    } else {
        "nobody else answers, so you are alone"
    };
    let shown = match copy_age {
        Some(seconds) => format!("your own copy, which is from {}", describe_age(seconds)),
        None => "the session as it began".into(),
    };
    format!(
        "{nobody}, and see {shown}; whoever turns up will be joined, and your work merged with theirs"
    )
}
