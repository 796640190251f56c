//! Keeps the directory as the configuration file, the files that it names and the issuers have it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use futures::future::join_all;
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::{Config, Directory, Flags};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const KEYS_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// Anybody can send a token with an unknown key, so that earns a fetch only this often.
const LEAST_KEYS_INTERVAL: Duration = Duration::from_secs(5);

/// The configuration file, and a blocking function that reads its `access` section.
#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    pub read: fn(&std::path::Path) -> anyhow::Result<Config>,
}

pub struct Reloader {
    pub(super) flags: Flags,
    pub(super) source: Option<Source>,
    /// The files that the latest version of the section names, whether or not it was usable.
    pub(super) files: Vec<PathBuf>,
    /// How the files were when they were last read.
    pub(super) read: Stamps,
    pub(super) hangups: Option<Signal>,
    pub(super) directory: watch::Sender<Arc<Directory>>,
}

pub(super) type Stamps = Vec<Option<(SystemTime, u64)>>;

impl Reloader {
    /// Runs until it is dropped.
    pub async fn run(self, on_change: impl Fn(&Directory)) {
        let directory = self.directory.clone();
        tokio::join!(self.follow_files(on_change), follow_keys(&directory));
    }

    async fn follow_files(mut self, on_change: impl Fn(&Directory)) {
        let mut before = self.read.clone();
        loop {
            let is_asked = match &mut self.hangups {
                Some(hangups) => tokio::time::timeout(POLL_INTERVAL, hangups.recv()).await.is_ok(),
                None => return,
            };
            let files = self.files.clone();
            let now = spawn_blocking(move || stamps(&files)).await.unwrap_or_default();
            // A file that is still being written may lack a caller's limits, and parse even so.
            let is_settled = std::mem::replace(&mut before, now.clone()) == now;
            if is_asked || is_settled && now != self.read {
                self.read = now;
                match self.reload().await {
                    Ok(()) => on_change(&self.directory.borrow()),
                    Err(error) => tracing::error!("keeping the earlier callers: {error:#}"),
                }
            }
        }
    }

    async fn reload(&mut self) -> anyhow::Result<()> {
        let Some(Source { path, read }) = self.source.clone() else { return Ok(()) };
        let mut files = vec![path.clone()];
        let mut config = spawn_blocking(move || read(&path)).await??;
        files.extend(config.paths().map(|path| path.clone()));
        self.files = files;
        let warnings = self.flags.judge(&config)?;
        let mut new = spawn_blocking(|| Directory::new(config)).await??;
        let old = self.directory.borrow().clone();
        ensure!(
            old.is_open() || !new.is_open(),
            "the file lists no caller, which would let everybody in"
        );
        new.issuers.iter_mut().for_each(|issuer| issuer.inherit_keys(&old.issuers));
        self.directory.send_replace(new.into());
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        tracing::info!("the callers have been read again");
        Ok(())
    }
}

async fn follow_keys(directory: &watch::Sender<Arc<Directory>>) {
    let mut due = Instant::now() + KEYS_INTERVAL;
    loop {
        sleep(LEAST_KEYS_INTERVAL).await;
        let (current, is_due) = (directory.borrow().clone(), Instant::now() >= due);
        if is_due {
            due = Instant::now() + KEYS_INTERVAL;
        }
        if fetch_keys(&current, is_due).await {
            // Open streams are checked again, as their key may have been withdrawn.
            directory.send_modify(|_| {});
        }
    }
}

/// Tells whether any keys have changed.
pub(super) async fn fetch_keys(directory: &Directory, of_all: bool) -> bool {
    let issuers = directory.issuers.iter().filter(|issuer| of_all || issuer.wants_keys());
    let fetches = issuers.map(|issuer| async move {
        let warn = |error: &anyhow::Error| {
            tracing::warn!("cannot fetch the keys of issuer {}: {error:#}", issuer.name)
        };
        issuer.fetch_keys().await.inspect_err(warn).unwrap_or(false)
    });
    join_all(Vec::from_iter(fetches)).await.contains(&true)
}

/// This blocks.
pub(super) fn stamps(files: &[PathBuf]) -> Stamps {
    let stamp = |path: &PathBuf| path.metadata().and_then(|it| Ok((it.modified()?, it.len()))).ok();
    files.iter().map(stamp).collect()
}
