//! Pure parsing and planning. Nothing here does I/O but for the scratch files of `blob`, and large
//! inputs belong on a blocking thread.

pub mod archive;
pub mod blob;
pub mod bundle;
pub mod channel;
pub mod charm;
pub mod chart;
pub mod complaints;
pub mod constraints;
pub mod controller;
pub mod directives;
pub mod fit;
pub mod host;
pub mod kubeconfig;
pub mod labels;
pub mod location;
pub mod names;
pub mod offer_url;
pub mod paths;
pub mod secret;
pub mod series;
pub mod values;
pub mod yaml;

#[cfg(test)]
mod properties;

/// Lists names for an error message that says what would have been accepted.
pub fn listing<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 40;
    let names: Vec<T> = names.into_iter().collect();
    let shown: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        all => format!("{} and {} more", shown.join(", "), all - SHOWN),
    }
}

/// Cuts text that is longer than `limit` bytes, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit)])
    }
}
