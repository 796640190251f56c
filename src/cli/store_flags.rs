//! The flags of `charmline serve` that say where state is kept, and how much of it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;

use super::flags::period;
use crate::server::{EngineSettings, StoreOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Storage and limits")]
pub struct StoreFlags {
    /// A PostgreSQL database for replicas to share, as postgres://USER@HOST/DATABASE [default: SQLite in the state folder]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// A file that holds that URL, which keeps its password off the command line
    #[arg(long, conflicts_with = "store", value_name = "FILE")]
    store_file: Option<PathBuf>,
    /// The keys that encrypt the store, one on each line with the current one first [default: one in the state folder]
    #[arg(long, value_name = "FILE")]
    store_key_file: Option<PathBuf>,
    /// How long a silent replica keeps its operations
    #[arg(long, default_value = "10s", value_parser = period, value_name = "DURATION")]
    lease: Duration,
    /// How long an operation, its events and its request id are kept after it ends
    #[arg(long, default_value = "720h", value_parser = period, value_name = "DURATION")]
    pub retention: Duration,
    /// How many operations this replica admits at a time
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..), value_name = "COUNT")]
    max_running_operations: u32,
    /// How many events one operation stores before its outcome
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1..), value_name = "COUNT")]
    max_events: u64,
}

impl StoreFlags {
    pub fn is_shared(&self) -> bool {
        self.store.is_some() || self.store_file.is_some()
    }

    pub fn options(&self) -> anyhow::Result<StoreOptions> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let url = self.store_file.as_ref().map(read).transpose()?.or_else(|| self.store.clone());
        Ok(StoreOptions {
            postgres_url: url.map(|url| url.trim().into()),
            key_file: self.store_key_file.clone(),
        })
    }

    pub fn engine(&self, heartbeat_interval: Duration) -> EngineSettings {
        EngineSettings {
            heartbeat_interval,
            lease: self.lease,
            max_running: self.max_running_operations as usize,
            has_many_callers: false,
            max_events: self.max_events,
        }
    }
}
