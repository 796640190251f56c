//! Checks an archive's declared names and sizes against the limits, before anything is built.

use std::cell::Cell;
use std::io::{self, Cursor, Read};

use bytes::Bytes;
use zip::ZipArchive;

use super::{
    Error, MAX_ALL_PATHS_BYTES, MAX_ENTRIES, MAX_HEADER_BYTES, MAX_PATH_BYTES, MAX_UNPACKED_BYTES,
};

const ZIP_ENTRY: &[u8] = b"PK\x01\x02";
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
/// The locator, the end record and the longest comment, with room to spare.
const ZIP_TAIL_BYTES: usize = 65 << 10;

/// Checks a zip's declared sizes. They may be understated, so unpacking must count them again.
pub fn zip(bytes: Bytes) -> Result<ZipArchive<Cursor<Bytes>>, Error> {
    // Opening a zip loads all its entries into memory. Only zip64 can have more than 65,535.
    let tail = &bytes[bytes.len().saturating_sub(ZIP_TAIL_BYTES)..];
    if occurs_more_than(0, ZIP64_LOCATOR, tail) && occurs_more_than(MAX_ENTRIES, ZIP_ENTRY, &bytes)
    {
        return Err(Error::TooManyEntries);
    }
    let mut zip = ZipArchive::new(Cursor::new(bytes))?;
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index)?;
        if entry.name_raw().len() > MAX_PATH_BYTES {
            return Err(Error::PathTooLong);
        }
        room = room.checked_sub(entry.size()).ok_or(Error::TooLarge)?;
    }
    Ok(zip)
}

fn occurs_more_than(times: usize, signature: &[u8], bytes: &[u8]) -> bool {
    bytes.windows(signature.len()).filter(|window| *window == signature).nth(times).is_some()
}

/// Checks a whole tar against the limits, without keeping its content.
pub fn tar(unpacked: impl Read) -> Result<(), Error> {
    // The library holds a long name or an extended header in memory, however large it is.
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(LimitedReader(unpacked.take(MAX_UNPACKED_BYTES), &allowance));
    let outcome = tar_entries(&mut tar, &allowance);
    match (tar.into_inner().0.limit(), allowance.get()) {
        (0, _) => Err(Error::TooLarge),
        (_, 0) => Err(Error::HeaderTooLarge),
        _ => outcome,
    }
}

fn tar_entries(tar: &mut tar::Archive<impl Read>, allowance: &Cell<u64>) -> Result<(), Error> {
    let (mut room, mut room_for_paths) = (MAX_UNPACKED_BYTES, MAX_ALL_PATHS_BYTES);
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
        room = room.checked_sub(entry.size()).ok_or(Error::TooLarge)?;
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
