//! What people who come from `juju`, and their scripts, expect of the command line.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::support::{Proxy, Rig, assert_mentions, charmline, in_time};

/// A command that keeps printing.
struct Following(Lines<BufReader<ChildStdout>>, Child);

impl Following {
    fn start(server: &str, arguments: &[&str]) -> Self {
        let mut command = charmline();
        command.args(arguments).args(["--server", server]).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        Self(BufReader::new(child.stdout.take().unwrap()).lines(), child)
    }

    /// All that it prints up to and with a line that has `part`.
    async fn until(&mut self, part: &str) -> String {
        let mut text = String::new();
        while !text.contains(part) {
            let line = in_time(part, self.0.next_line()).await.unwrap();
            text +=
                &line.unwrap_or_else(|| panic!("it ended as {:?} after {text}", self.1.try_wait()));
        }
        text
    }
}

#[tokio::test]
async fn jujus_spellings_work_and_a_script_gets_bare_values() {
    let rig = Rig::new("3.6").await;
    let shop = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");
    let id = rig.cli_ok(&["install", "shop", shop, "--settle", "0s", "--detach", "-o", "id"]).await;
    assert_eq!(id.trim().parse::<uuid::Uuid>().map(|id| format!("{id}\n")).as_ref(), Ok(&id));
    rig.cli_ok(&["operations", "watch", id.trim()]).await;

    for (unit, ran_on) in
        [("ledger/1", "ledger/1: completed"), ("ledger/leader", "ledger/0: completed")]
    {
        assert_mentions(&rig.cli_ok(&["run", "shop", unit, "backup"]).await, &[ran_on]);
    }
    assert_eq!(rig.cli_ok(&["config", "shop", "ledger", "orders"]).await, "60000\n");
    assert_mentions(&rig.cli_error(&["config", "shop", "ledger", "order"]).await, &["orders"]);
    let inspected = rig.cli_ok(&["inspect", &format!("{shop}/ledger")]).await;
    assert_mentions(&inspected, &["orders  int   100", "parts      integer  1"]);

    let mut status = Following::start(&rig.address, &["status", "shop", "--watch"]);
    status.until("storefront/0").await;
    rig.cli_ok(&["scale", "shop", "storefront", "2", "--settle", "0s"]).await;
    status.until("storefront/1").await;
}

#[tokio::test]
async fn a_followed_log_outlasts_a_cut_and_repeats_nothing() {
    let mut rig = Rig::with_shop("3.6").await;
    let say = async |rig: &Rig, text: &str| {
        rig.cli_ok(&["exec", "shop", "db/0", "--", "juju-log", text]).await
    };
    say(&rig, "first words").await;
    let proxy = Proxy::to(&rig.address).await;
    let mut log = Following::start(&proxy.address, &["logs", "shop", "--follow", "--since", "1h"]);
    log.until("first words").await;
    rig.fault("drop-sockets", json!({})).await;
    say(&rig, "second words").await;
    assert!(!log.until("second words").await.contains("first words"));
    rig.server.crash_and_restart().await;
    proxy.redirect(&rig.address);
    say(&rig, "third words").await;
    assert!(!log.until("third words").await.contains("second words"));
    assert_eq!(rig.cli_ok(&["logs", "shop", "--since", "2999-01-01T00:00:00Z"]).await, "");
}
