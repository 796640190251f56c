//! A real PostgreSQL on loopback, from `scripts/postgres-rig`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::prerequisites::has_program;

const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres-rig");
/// A script that starts PostgreSQL and stops it once the script's input closes, which happens
/// however the tests end.
const KEEPER: &str =
    r#"trap '' INT; "$0" start "$@" && echo && read -r _; "$0" stop "$@"; rm -rf "$1""#;

pub struct Postgres {
    folder: PathBuf,
    port: String,
    keeper: Child,
}

impl Postgres {
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::launch);
        has_program("pg_ctl").then(|| &*SHARED)
    }

    /// A separate server, for a test that stops PostgreSQL.
    pub fn private() -> Option<Self> {
        has_program("pg_ctl").then(Self::launch)
    }

    fn launch() -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let port =
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut keeper = Command::new("bash");
        keeper.args(["-c", KEEPER, RIG]).arg(&folder).arg(&port);
        let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let announced = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let postgres = Self { folder, port, keeper };
        assert!(announced.is_some(), "PostgreSQL did not start");
        postgres
    }

    /// Creates a database, and returns its URL.
    pub fn new_database(&self) -> String {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let mut create = Command::new("createdb");
        create.args(["-h", "127.0.0.1", "-p", &self.port, "-U", "charmline", &name]);
        assert!(create.status().unwrap().success());
        format!("postgres://charmline@127.0.0.1:{}/{name}", self.port)
    }

    /// `command` is `start`, or `stop`, which simulates a crash.
    pub async fn control(&self, command: &str) {
        let mut rig = tokio::process::Command::new(RIG);
        assert!(
            rig.arg(command).arg(&self.folder).arg(&self.port).status().await.unwrap().success()
        );
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        self.keeper.wait().unwrap();
    }
}
