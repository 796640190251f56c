//! A database that fails over, and one that is not who it says.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::{Fleet, install_shop};
use crate::support::{Postgres, Probes, assert_mentions, charmline, eventually, in_time};

fn sql(url: &str, statements: &[&str]) -> String {
    let mut psql = Command::new("psql");
    psql.args([url, "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]);
    let output = psql.args(statements.iter().flat_map(|it| ["-c", it])).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn connections_that_became_read_only_fail_the_probe_and_are_replaced() {
    let Some(postgres) = Postgres::shared() else { return };
    let fleet = Fleet::new(postgres).await;
    let server = fleet.replica(&Probes::FLAGS).await;
    let probes = Probes::in_log(|| server.log()).await;
    let (name, elsewhere) = (fleet.url.rsplit('/').next().unwrap(), postgres.new_database());

    let demote = format!("ALTER DATABASE {name} SET default_transaction_read_only = on");
    let disconnect = format!(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
    );
    sql(&elsewhere, &[&demote, &disconnect]);
    eventually("the probe to fail", async || probes.status("/readyz").await == 503).await;
    server.call("ListOperations", json!({})).await;

    // The sessions that are open stay read-only, as those to a former primary do.
    sql(&elsewhere, &[&format!("ALTER DATABASE {name} RESET default_transaction_read_only")]);
    eventually("the probe to pass", async || probes.status("/readyz").await == 200).await;
    install_shop(&server, 1).await;
}

#[tokio::test]
async fn sslmode_require_verifies_the_ca_that_it_is_given() {
    let Some(postgres) = Postgres::private() else { return };
    let (mut fleet, folder) = (Fleet::new(&postgres).await, tempfile::tempdir().unwrap());
    let write = |name: &str, content: String| {
        let path = folder.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        path.display().to_string()
    };
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["db".to_owned()]).unwrap());
    let (certificate, key) =
        (write("own", own.cert.pem()), write("key", own.signing_key.serialize_pem()));
    let settings = [("ssl_cert_file", &*certificate), ("ssl_key_file", &key), ("ssl", "on")];
    for (setting, value) in settings {
        sql(&fleet.url, &[&format!("ALTER SYSTEM SET {setting} = '{value}'")]);
    }
    sql(&fleet.url, &["SELECT pg_reload_conf()"]);
    eventually("TLS", async || sql(&fleet.url, &["SHOW ssl"]) == "on\n").await;

    let plain = fleet.url.clone();
    fleet.url = format!("{plain}?sslmode=require&sslrootcert={}", write("other", other.cert.pem()));
    let mut serve = charmline();
    serve.args(["serve", "--listen", "127.0.0.1:0"]).args(fleet.store_flags());
    let refused = in_time("the refusal", serve.output()).await.unwrap();
    assert_mentions(&String::from_utf8_lossy(&refused.stderr), &["invalid peer certificate"]);

    fleet.url = format!("{plain}?sslmode=require&sslrootcert={certificate}");
    fleet.replica(&[]).await.call("ListOperations", json!({})).await;
}
