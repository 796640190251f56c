//! The parts of the manual that are written from the code.

use std::{env, fs};

const END: &str = "<!-- End of generated text -->";
const REWRITE: &str = "CHARMLINE_REWRITE_MANUAL";

/// Checks that a page has `text` after its mark `<!-- Generated: NAME -->`. With the variable set,
/// it writes the text there instead.
pub fn assert_generated(page: &str, name: &str, text: &str) {
    let (content, mark) =
        (fs::read_to_string(page).unwrap(), format!("<!-- Generated: {name} -->"));
    let (before, rest) = content.split_once(&mark).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let current = format!("{before}{mark}\n\n{text}\n{END}{after}");
    if env::var_os(REWRITE).is_some() {
        return fs::write(page, current).unwrap();
    }
    assert!(content == current, "{page} is stale; run this test with {REWRITE}=1");
}
