//! Keeps SQLite from filling its disk.
//!
//! A commit goes to the write-ahead log, and is copied into the database later. If there is no room
//! for that copy, the log never empties and nothing can be written again, not even a deletion. So
//! writes are refused while there is still room for it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::task::spawn_blocking;

use super::{Error, Store, Timed};

/// Room to copy a full log into the database, and for the log to go on meanwhile.
const HEADROOM: u64 = 6 << 20;
/// Small writes are let through unmeasured until they add up to this.
const UNMEASURED_BYTES: u64 = 256 << 10;
/// A write changes a few whole pages, however small it is.
const OVERHEAD_BYTES: u64 = 8 << 10;
/// Rewriting a larger database would hold up all other writes for too long.
const LARGEST_VACUUM: u64 = 32 << 20;

pub struct Disk {
    folder: PathBuf,
    unmeasured: AtomicU64,
}

/// The bytes of the database file.
struct Pages {
    used: u64,
    free: u64,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, unmeasured: AtomicU64::new(0) }
    }

    /// A file system that reports no size counts as large enough.
    async fn available(&self) -> Result<u64, Error> {
        let folder = self.folder.clone();
        let sizes = spawn_blocking(|| rustix::fs::statvfs(folder)).await?;
        let sizes = sizes.ok().filter(|sizes| sizes.f_blocks > 0);
        Ok(sizes.map_or(u64::MAX, |sizes| sizes.f_bavail.saturating_mul(sizes.f_frsize)))
    }
}

impl Store {
    /// Refuses a write of `bytes` that would leave too little room. Call it outside a transaction.
    pub(super) async fn require_room(&self, bytes: usize) -> Result<(), Error> {
        let Some(disk) = &self.disk else { return Ok(()) };
        let bytes = bytes as u64;
        // The bytes are in the log and in the database at once.
        if disk.available().await? >= HEADROOM + 2 * bytes {
            return Ok(());
        }
        self.reclaim_space().await?;
        let reusable = self.pages().await?.free.min(HEADROOM / 2 + bytes);
        let (available, needed) = (disk.available().await?, HEADROOM + 2 * bytes - reusable);
        if available < needed { Err(Error::Full { available, needed }) } else { Ok(()) }
    }

    /// Like `require_room`, for frequent writes, most of which it lets through at no cost.
    pub(super) async fn require_room_now_and_then(&self, bytes: usize) -> Result<(), Error> {
        let Some(Disk { unmeasured, .. }) = self.disk.as_deref() else { return Ok(()) };
        let written = bytes as u64 + OVERHEAD_BYTES;
        if unmeasured.load(Ordering::Relaxed) + written < UNMEASURED_BYTES {
            unmeasured.fetch_add(written, Ordering::Relaxed);
            return Ok(());
        }
        self.require_room(bytes).await?;
        unmeasured.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// Empties the log, and shrinks a small database that is mostly free pages. A larger one keeps
    /// its free pages for later writes.
    pub(super) async fn reclaim_space(&self) -> Result<(), Error> {
        let Some(disk) = &self.disk else { return Ok(()) };
        let run = |sql: &'static str| sqlx::raw_sql(sql).execute(&self.writer).timed();
        run("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        let Pages { used, free } = self.pages().await?;
        if free > used && used <= LARGEST_VACUUM && disk.available().await? > 2 * used {
            run("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(())
    }

    async fn pages(&self) -> Result<Pages, Error> {
        let sizes = sqlx::query_as(
            "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        );
        let (used, free): (i64, i64) = sizes.fetch_one(&self.writer).timed().await?;
        Ok(Pages { used: used.unsigned_abs(), free: free.unsigned_abs() })
    }
}
