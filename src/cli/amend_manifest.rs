//! The post-renderer that the server gives to Helm. It amends the manifest on its standard input.

use std::io::{self, Write};

use formats::chart::manifest::Amendments;
use tools::helm::AMENDMENTS_FILE;

pub fn run() -> anyhow::Result<()> {
    let amendments: Amendments = serde_json::from_slice(&std::fs::read(AMENDMENTS_FILE)?)?;
    let amended = amendments.apply(&io::read_to_string(io::stdin())?)?;
    Ok(io::stdout().write_all(amended.as_bytes())?)
}
