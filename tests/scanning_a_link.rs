//! The link as a QR code, read by zbar as a phone's camera would.

use crate::support::{FinishedCommand, User, pictures};
use image::{GrayImage, Luma};

#[test]
#[ignore = "needs zbarimg and script"]
fn the_code_in_the_terminal_is_the_link() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let host = format!("{} host jaw.stl --headless --for 1s", env!("CARGO_BIN_EXE_madake"));
    let shown =
        FinishedCommand::of(&mut user.program("script", &["-qec", &host, "/dev/null"])).success();
    let drawn = shown.lines().filter_map(|line| line.split_once("107m")?.1.split_once('\x1b'));
    let rows = Vec::from_iter(drawn.map(|(row, _)| Vec::from_iter(row.chars())));
    let pixel = |x: u32, y: u32| {
        let dark = if y % 8 < 4 { ['█', '▀'] } else { ['█', '▄'] };
        Luma([if dark.contains(&rows[y as usize / 8][x as usize / 4]) { 0 } else { 255 }])
    };
    let picture = GrayImage::from_fn(4 * rows[0].len() as u32, 8 * rows.len() as u32, pixel);
    picture.save(user.path("code.png")).unwrap();
    let link = shown.lines().find(|line| line.starts_with("http"));
    assert_eq!(pictures::scan(&user, "code.png").unwrap(), link.unwrap());
}
