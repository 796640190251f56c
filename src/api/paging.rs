//! Page sizes and tokens. A token holds the key of the last item that the caller has.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::fields::InField;
use crate::failure::Failure;

const DEFAULT_SIZE: u32 = 50;
const MAX_SIZE: u32 = 500;
/// Tells a token from other text that happens to be base64.
const PREFIX: &str = "after:";

pub struct Page {
    pub size: u32,
    pub after: Option<String>,
}

impl Page {
    pub fn new(size: u32, token: &str) -> Result<Self, Failure> {
        let decode = || {
            let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            text.strip_prefix(PREFIX).map(str::to_owned)
        };
        let after = (!token.is_empty())
            .then(|| decode().ok_or("it is not a next_page_token from this service"));
        let size = if size == 0 { DEFAULT_SIZE } else { size.min(MAX_SIZE) };
        Ok(Self { size, after: after.transpose().in_field("page_token")? })
    }

    /// One more item than the page holds, which shows whether another page follows.
    pub fn items_to_read(&self) -> u32 {
        self.size + 1
    }

    /// Truncates `items` to the page size, and returns the next page's token.
    pub fn finish<T>(&self, items: &mut Vec<T>, key: impl Fn(&T) -> &str) -> String {
        let more = items.len() > self.size as usize;
        items.truncate(self.size as usize);
        let last = items.last().filter(|_| more);
        last.map(|item| Self::token_after(key(item))).unwrap_or_default()
    }

    /// Sorts a complete list by key, and returns this page of it with the next page's token.
    pub fn cut<T>(&self, all: Vec<T>, key: impl Fn(&T) -> String) -> (Vec<T>, String) {
        let mut keyed: Vec<_> = all.into_iter().map(|item| (key(&item), item)).collect();
        keyed.retain(|(key, _)| self.after.as_ref().is_none_or(|after| key > after));
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        let token = self.finish(&mut keyed, |(key, _)| key);
        (keyed.into_iter().map(|(_, item)| item).collect(), token)
    }

    pub fn token_after(key: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{PREFIX}{key}"))
    }
}
