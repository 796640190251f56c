//! Checks an archive's declared names and sizes against the limits, before anything is built.

use std::cell::Cell;
use std::io::{self, Read};

use zip::ZipArchive;

use super::{Error, MAX_ALL_PATHS_BYTES, MAX_ENTRIES, MAX_HEADER_BYTES, MAX_PATH_BYTES};
use crate::blob::{Blob, Reader};

const ZIP_ENTRY: &[u8] = b"PK\x01\x02";
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
/// The locator, the end record and the longest comment, with room to spare.
const ZIP_TAIL_BYTES: u64 = 65 << 10;
const SCANNED_AT_ONCE: u64 = 1 << 20;

/// Checks a zip's declared sizes. They may be understated, so unpacking must count them again.
pub fn zip(blob: &Blob, limit: u64) -> Result<ZipArchive<Reader>, Error> {
    // Opening a zip loads all its entries into memory. Only zip64 can have more than 65,535.
    let tail = blob.size().saturating_sub(ZIP_TAIL_BYTES);
    if count(ZIP64_LOCATOR, blob, tail)? > 0 && count(ZIP_ENTRY, blob, 0)? > MAX_ENTRIES {
        return Err(Error::TooManyEntries);
    }
    let mut zip = ZipArchive::new(blob.reader())?;
    let mut room = limit;
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index)?;
        if entry.name_raw().len() > MAX_PATH_BYTES {
            return Err(Error::PathTooLong);
        }
        room = room.checked_sub(entry.size()).ok_or(Error::TooLarge(limit))?;
    }
    Ok(zip)
}

/// How often `signature` occurs from `start` on.
fn count(signature: &[u8], blob: &Blob, start: u64) -> io::Result<usize> {
    let mut count = 0;
    for start in (start..blob.size()).step_by(SCANNED_AT_ONCE as usize) {
        let part = blob.slice(start, SCANNED_AT_ONCE + signature.len() as u64 - 1)?;
        count += part.windows(signature.len()).filter(|window| *window == signature).count();
    }
    Ok(count)
}

/// Checks a whole tar against the limits, without keeping its content.
pub fn tar(unpacked: impl Read, limit: u64) -> Result<(), Error> {
    // The library holds a long name or an extended header in memory, however large it is.
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(LimitedReader(unpacked.take(limit), &allowance));
    let outcome = tar_entries(&mut tar, &allowance, limit);
    match (tar.into_inner().0.limit(), allowance.get()) {
        (0, _) => Err(Error::TooLarge(limit)),
        (_, 0) => Err(Error::HeaderTooLarge),
        _ => outcome,
    }
}

fn tar_entries(
    tar: &mut tar::Archive<impl Read>,
    allowance: &Cell<u64>,
    limit: u64,
) -> Result<(), Error> {
    let (mut room, mut room_for_paths) = (limit, MAX_ALL_PATHS_BYTES);
    for (count, entry) in tar.entries()?.enumerate() {
        if count == MAX_ENTRIES {
            return Err(Error::TooManyEntries);
        }
        let mut entry = entry?;
        for path in [entry.path_bytes(), entry.link_name_bytes().unwrap_or_default()] {
            if path.len() > MAX_PATH_BYTES {
                return Err(Error::PathTooLong);
            }
            room_for_paths = room_for_paths.checked_sub(path.len()).ok_or(Error::PathsTooLong)?;
        }
        room = room.checked_sub(entry.size()).ok_or(Error::TooLarge(limit))?;
        allowance.set(u64::MAX);
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

/// Like [`io::Take`], with a limit that can be changed while the tar library owns the reader.
struct LimitedReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(reader, allowance) = self;
        let count = reader.take(allowance.get()).read(buffer)?;
        allowance.set(allowance.get() - count as u64);
        Ok(count)
    }
}
