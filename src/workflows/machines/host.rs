//! Runs scripts on a host that is being enrolled, and logs their output with secrets redacted.

use std::collections::VecDeque;
use std::time::Duration;

use formats::host::{HostFacts, SURVEY_SCRIPT};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;
use tools::ssh::{Error, Exit, Login, Output, Session};

use crate::engine::{Operation, Outage, Update};
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::LogLine;
use crate::redaction::Redactor;

const SURVEY_LIMIT: Duration = Duration::from_secs(30);
const LINES_KEPT: usize = 64;
const LINES_QUOTED: usize = 3;
/// Every streamed line is stored, so this limit keeps endless output from filling the store.
const LINES_STREAMED: usize = 5000;
/// Juju's passwords have 24 characters of base64, and its nonces end in a UUID.
const SHORTEST_CREDENTIAL: usize = 20;

pub struct Host<'a> {
    login: &'a Login,
    pub session: Session,
}

/// How a script ended, with its last lines.
pub struct Ending {
    pub exit: Exit,
    lines: VecDeque<String>,
}

impl<'a> Host<'a> {
    pub async fn connect(login: &'a Login) -> Result<Self, Failure> {
        Ok(Self { login, session: login.connect().await.map_err(|error| failure(login, error))? })
    }

    /// Like `connect`, but waits out an outage.
    pub async fn reconnect(operation: &Operation, login: &'a Login) -> Result<Self, Failure> {
        let mut outage = Outage::of(operation, "host");
        loop {
            match Self::connect(login).await {
                Err(failure) if failure.reason == Reason::HostUnreachable => {
                    outage.report_and_pause(&failure).await;
                }
                answer => {
                    outage.end().await;
                    return answer;
                }
            }
        }
    }

    /// Collects facts about the host. The script runs as root, which also shows that sudo works.
    pub async fn survey(&self) -> Result<HostFacts, Failure> {
        let unsuitable = |why: String| {
            Reason::HostUnsuitable
                .because(format!("host {} cannot be used: {why}", self.login.host))
        };
        let ending = timeout(SURVEY_LIMIT, self.run(None, SURVEY_SCRIPT)).await;
        let mut ending = ending
            .map_err(|_| unsuitable(format!("it told nothing of itself in {SURVEY_LIMIT:?}")))??;
        if ending.exit != Exit::Code(0) {
            let remedy = "The user must be root, or able to run sudo without a password";
            return Err(unsuitable(ending.describe("a look at it")).noting(remedy));
        }
        HostFacts::parse(ending.lines.make_contiguous()).map_err(unsuitable)
    }

    /// Runs a script as root, and streams its output to the operation if there is one.
    pub async fn run(
        &self,
        operation: Option<&Operation>,
        script: &str,
    ) -> Result<Ending, Failure> {
        let redactor = credentials_in(script);
        let run = self.session.run_as_root(script).await;
        let mut run = run.map_err(|error| failure(self.login, error))?;
        let (mut last, mut streamed) = (VecDeque::new(), 0);
        loop {
            let lines: Vec<String> = match run.next().await {
                Output::Ended(exit) => return Ok(Ending { exit, lines: last }),
                // When Juju's script fails it prints a trace of its commands, arguments and all.
                Output::Lines(lines) => {
                    let untraced = lines.iter().filter(|line| !line.starts_with('+'));
                    untraced.map(|line| redactor.scrub(line)).collect()
                }
            };
            if let Some(operation) = operation {
                operation.note_activity();
                let room = LINES_STREAMED.saturating_sub(streamed);
                let mut update =
                    Update::new().log(lines.iter().take(room).map(|line| self.said(line)));
                if streamed <= LINES_STREAMED && lines.len() > room {
                    update = update.warn("the rest of the script's output is left out");
                }
                streamed += lines.len();
                operation.commit(update).await;
            }
            last.extend(lines);
            last.drain(..last.len().saturating_sub(LINES_KEPT));
        }
    }

    fn said(&self, text: &str) -> LogLine {
        let time = Some(proto::timestamp(Timestamp::now()));
        LogLine { source: self.login.host.clone(), text: text.to_owned(), time }
    }
}

impl Ending {
    /// Only a status of zero is success.
    pub fn check(&self, script: &str) -> Result<(), Failure> {
        match self.exit {
            Exit::Code(0) => Ok(()),
            Exit::Unknown => Err(Reason::OutcomeUnknown.because(self.describe(script))),
            _ => Err(Reason::MachineFailed.because(self.describe(script))),
        }
    }

    fn describe(&self, script: &str) -> String {
        let last = self.lines.range(self.lines.len().saturating_sub(LINES_QUOTED)..);
        match last.map(|line| format!("{line:.200}")).collect::<Vec<_>>().join(" | ").as_str() {
            "" => format!("{script} {}", self.exit),
            last => format!("{script} {}, after: {last}", self.exit),
        }
    }
}

/// Juju does not say where in its script the credentials are, so this takes all that could be one:
/// every long run of base64 or hexadecimal, and the value of every password.
fn credentials_in(script: &str) -> Redactor {
    let runs = script.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-".contains(c));
    let is_random = |run: &&str| {
        let is_hexadecimal = run.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        run.len() >= SHORTEST_CREDENTIAL && (is_hexadecimal || run.contains(char::is_uppercase))
    };
    let passwords = script.lines().filter_map(|line| line.split_once("password:"));
    let passwords = passwords.map(|(_, value)| value.trim_matches([' ', '"', '\'']));
    let values: Vec<Value> = runs.filter(is_random).chain(passwords).map(Value::from).collect();
    Redactor::among(&values)
}

fn failure(login: &Login, error: Error) -> Failure {
    let message = format!("cannot log in to {} on port {}: {error}", login.host, login.port);
    match error {
        Error::PrivateKey => Failure::invalid_field("private_key", error),
        Error::Unreachable(_) => Reason::HostUnreachable.because(message),
        Error::Denied(_) => Reason::HostLoginFailed.because(message).in_field("private_key"),
        Error::WrongHostKey(_) | Error::WrongKindOfHostKey => {
            Reason::HostKeyMismatch.because(message).in_field("host_key")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_configuration_loses_its_credentials_and_keeps_its_paths() {
        let script = "cat > '/var/lib/juju/agents/machine-0/agent.conf' << 'EOF'\n\
                      nonce: manual:h:0b8f6f0e-6a51-4c8e-9a55-3f1d2c4b5a69\n\
                      apipassword: short\n\
                      sharedsecret: Zm9vYmFyYmF6cXV4/Zm9v+YmFy\nEOF";
        assert_eq!(
            credentials_in(script).scrub(script),
            "cat > '/var/lib/juju/agents/machine-0/agent.conf' << 'EOF'\n\
             nonce: manual:h:[redacted]\napipassword: [redacted]\nsharedsecret: [redacted]\nEOF"
        );
    }
}
