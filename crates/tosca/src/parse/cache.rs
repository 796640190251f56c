//! Caches parsed imports, since parsing the same type files would dominate a translation's time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use formats::yaml;

use super::tree::Item;

const MAX_BYTES: usize = 16 << 20;

/// Recently parsed files, newest first.
static RECENT: Mutex<VecDeque<Arc<File>>> = Mutex::new(VecDeque::new());

pub struct File {
    pub root: Arc<Item>,
    /// The parser's error, if the file repeats a key.
    pub repetition: Option<yaml::Error>,
    pub weight: usize,
    name: String,
    bytes: Bytes,
}

impl File {
    pub fn read(name: &str, bytes: Bytes) -> Result<Arc<Self>, yaml::Error> {
        let (root, repetition) = Item::read(name, &bytes)?;
        let weight = size_of::<Self>() + name.len() + bytes.len() + root.weight();
        Ok(Arc::new(Self { root: root.into(), repetition, weight, name: name.to_owned(), bytes }))
    }

    /// Like `read`, but reuses the cached result for the same name and bytes.
    pub fn read_shared(name: &str, bytes: Bytes) -> Result<Arc<Self>, yaml::Error> {
        let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = recent().iter().find(|file| file.name == name && file.bytes == bytes) {
            return Ok(file.clone());
        }
        let file = Self::read(name, bytes)?;
        let (mut recent, mut total) = (recent(), 0);
        recent.push_front(file.clone());
        recent.retain(|cached| {
            total += cached.weight;
            total <= MAX_BYTES
        });
        Ok(file)
    }
}
