//! The differences that are known, as `known.txt` lists them.

use super::transcript::Difference;

pub fn is_known(difference: &Difference) -> bool {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/sandbox/comparison/known.txt");
    let (list, report) = (std::fs::read_to_string(path).unwrap(), difference.to_string());
    let mut patterns = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    patterns.any(|pattern| matches(pattern, &report))
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|skipped| text.get(skipped..)).any(|end| matches(rest, end))
    })
}
