//! Content that may be too large to hold in memory, such as a charm.
//!
//! What a [`Spool`] is given beyond a mebibyte goes to a nameless file in `TMPDIR`, which the
//! system removes however the process ends. Reading and writing may block.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;

const IN_MEMORY_BYTES: usize = 1 << 20;
const HEAD_BYTES: usize = 4;

/// Bytes that never change. Clones share them.
#[derive(Clone)]
pub struct Blob(Arc<Shared>);

struct Shared {
    source: Mutex<Box<dyn Source>>,
    size: u64,
    head: Vec<u8>,
    sha256: OnceLock<String>,
}

trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// Reads a blob from a position of its own.
#[derive(Clone)]
pub struct Reader {
    blob: Blob,
    position: u64,
}

/// A blob that is being written.
pub struct Spool(SpooledTempFile);

/// Tells a fault of this machine's from one in the content.
#[derive(Debug, thiserror::Error)]
#[error("cannot write a scratch file ({0}); make room in TMPDIR, or name another folder there")]
pub struct ScratchError(io::Error);

impl Blob {
    pub fn new(mut source: impl Read + Seek + Send + 'static) -> io::Result<Self> {
        let size = source.seek(SeekFrom::End(0))?;
        let mut head = Vec::new();
        source.rewind()?;
        source.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(Self::of(Box::new(source), size, head))
    }

    pub fn copy_of(mut content: impl Read) -> io::Result<Self> {
        let mut spool = Spool::default();
        io::copy(&mut content, &mut spool)?;
        spool.finish()
    }

    fn of(source: Box<dyn Source>, size: u64, head: Vec<u8>) -> Self {
        Self(Arc::new(Shared { source: Mutex::new(source), size, head, sha256: OnceLock::new() }))
    }

    /// Saves reading a blob whose digest is known.
    pub fn with_sha256(self, sha256: &str) -> Self {
        self.0.sha256.get_or_init(|| sha256.to_owned());
        self
    }

    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// The first few bytes, which tell a file's format. This never blocks.
    pub fn head(&self) -> &[u8] {
        &self.0.head
    }

    pub fn reader(&self) -> Reader {
        Reader { blob: self.clone(), position: 0 }
    }

    /// Up to `length` bytes from `start`.
    pub fn slice(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let length = length.min(self.size().saturating_sub(start));
        let mut content = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        Reader { blob: self.clone(), position: start }.read_exact(&mut content)?;
        Ok(content.into())
    }

    pub fn sha256(&self) -> io::Result<String> {
        if let Some(known) = self.0.sha256.get() {
            return Ok(known.clone());
        }
        let sha256 = sha256_of(self.reader())?;
        Ok(self.0.sha256.get_or_init(|| sha256).clone())
    }
}

pub(crate) fn sha256_of(content: impl Read) -> io::Result<String> {
    let (mut content, mut hash) = (BufReader::with_capacity(64 << 10, content), Sha256::new());
    loop {
        let part = content.fill_buf()?;
        if part.is_empty() {
            return Ok(hex::encode(hash.finalize()));
        }
        hash.update(part);
        let length = part.len();
        content.consume(length);
    }
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        let (size, head) = (bytes.len() as u64, bytes.iter().copied().take(HEAD_BYTES).collect());
        Self::of(Box::new(Cursor::new(bytes)), size, head)
    }
}

impl Reader {
    pub fn blob(&self) -> &Blob {
        &self.blob
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut source = self.blob.0.source.lock();
        source.seek(SeekFrom::Start(self.position))?;
        let count = source.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.blob.size().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Default for Spool {
    fn default() -> Self {
        Self(SpooledTempFile::new(IN_MEMORY_BYTES))
    }
}

impl Spool {
    pub fn finish(self) -> io::Result<Blob> {
        Blob::new(self.0)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| io::Error::other(ScratchError(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_reads_the_same_from_memory_and_from_a_scratch_file() {
        for size in [0, 3, IN_MEMORY_BYTES + 5] {
            let content = Bytes::from_iter((0..size).map(|n| n as u8));
            for blob in [Blob::copy_of(&*content).unwrap(), content.clone().into()] {
                assert_eq!((blob.size(), blob.head()), (size as u64, &content[..size.min(4)]));
                assert_eq!(blob.slice(2, u64::MAX).unwrap(), content[size.min(2)..]);
                assert_eq!(blob.sha256().unwrap(), hex::encode(Sha256::digest(&content)));
            }
        }
    }
}
