//! Refuses a model or a scan that would not fit in memory. An allocation that fails would end the process, and
//! the session with it.

use madake_module::Result;
use std::path::Path;

/// Smaller needs are not worth a look at the system.
const MIN_CHECKED_BYTES: usize = 16 << 20;
/// What a triangle, a line or a point takes while a model is built, with its share of the vertices.
const BYTES_PER_ELEMENT: usize = 100;

/// Fails unless `count` more triangles, lines or points can be built.
pub fn check_room_for_elements(count: usize) -> Result<()> {
    check_room(count.saturating_mul(BYTES_PER_ELEMENT))
}

/// Fails unless this many more bytes can be had.
pub fn check_room(bytes: usize) -> Result<()> {
    if bytes < MIN_CHECKED_BYTES {
        return Ok(());
    }
    // A reservation meets the process's own limits. But Linux grants more than it has, and kills later.
    let mut probe = Vec::<u8>::new();
    let is_granted = probe.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(&probe);
    if is_granted
        && [free_in_system(), free_in_cgroup()].into_iter().flatten().all(|free| bytes <= free)
    {
        return Ok(());
    }
    Err(format!(
        "it needs about {} MB more memory, which is not free; close other programs, or make it smaller",
        bytes / 1_000_000
    )
    .into())
}

/// The number after `name` in a file of such lines. None except on Linux.
fn read_field(path: &str, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

fn free_in_system() -> Option<usize> {
    let kibibytes = |name| read_field("/proc/meminfo", name);
    (kibibytes("MemAvailable:")? + kibibytes("SwapFree:")?).checked_mul(1024)
}

/// What the limits of this process's control group and of its ancestors leave, if any has a limit.
fn free_in_cgroup() -> Option<usize> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::"))?);
    let free = |group: &Path| {
        let folder = format!("/sys/fs/cgroup{}", group.display());
        let limit = read_field(&format!("{folder}/memory.max"), "")?;
        Some(limit.saturating_sub(read_field(&format!("{folder}/memory.stat"), "anon ")?))
    };
    own.ancestors().filter_map(free).min()
}
