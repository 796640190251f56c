//! Page sizes and tokens. A token holds the key of the last item that the caller has.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::fields::InField;
use crate::failure::Failure;

const DEFAULT_SIZE: u32 = 50;
const MAX_SIZE: u32 = 500;
/// Tells a token from other text that happens to be base64.
const PREFIX: &str = "after:";

pub struct Page {
    size: u32,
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

    /// One more than the page holds, which shows whether another follows.
    pub fn items_to_read(&self) -> u32 {
        self.size + 1
    }

    /// Cuts `items` down to the page, and gives the token for the next.
    pub fn finish<T>(&self, items: &mut Vec<T>, key: impl Fn(&T) -> &str) -> String {
        let more = items.len() > self.size as usize;
        items.truncate(self.size as usize);
        let last = items.last().filter(|_| more);
        last.map(|item| BASE64_URL_SAFE_NO_PAD.encode(format!("{PREFIX}{}", key(item))))
            .unwrap_or_default()
    }
}
