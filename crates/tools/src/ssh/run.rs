//! One script, running on a host.
//!
//! The script never appears in a process list, and none of it runs unless all of it arrives.

use std::fmt;

use russh::{ChannelMsg, ChannelReadHalf, Sig};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Session, in_time};
use crate::lines::Lines;

pub struct Run {
    channel: ChannelReadHalf,
    stdout: Lines,
    stderr: Lines,
    exit: Exit,
    _feeder: AbortOnDropHandle<()>,
}

pub enum Output {
    Lines(Vec<String>),
    Ended(Exit),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u32),
    Signal(String),
    /// The connection ended first. The script may have ended in any way, or still be running.
    Unknown,
}

impl Session {
    /// The command is fixed and the script goes to its input, so no list of processes shows it.
    pub async fn run_as_root(&self, script: &str) -> Result<Run, Error> {
        let command = if self.is_root { "exec bash -s" } else { "exec sudo -n bash -s" };
        let (channel, writer) = in_time(async {
            let channel = self.handle.channel_open_session().await?;
            channel.exec(true, command).await?;
            Ok(channel.split())
        })
        .await?;
        // Bash reads a group whole before it runs it, so a script that is cut short does nothing,
        // and none of its commands can swallow the rest.
        let input = format!("{{\n{script}\n}} </dev/null\n");
        // A failure to send shows in how the script ends.
        let feeder = tokio::spawn(async move {
            if writer.data_bytes(input).await.is_ok() {
                writer.eof().await.ok();
            }
        });
        Ok(Run {
            channel,
            stdout: Lines::default(),
            stderr: Lines::default(),
            exit: Exit::Unknown,
            _feeder: AbortOnDropHandle::new(feeder),
        })
    }
}

impl Run {
    /// Waits for as long as the script takes. Keep-alives end the wait if the host goes away.
    pub async fn next(&mut self) -> Output {
        loop {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => return Output::Lines(self.stdout.add(&data)),
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    return Output::Lines(self.stderr.add(&data));
                }
                Some(ChannelMsg::ExitStatus { exit_status }) => self.exit = Exit::Code(exit_status),
                Some(ChannelMsg::ExitSignal { signal_name, .. }) => {
                    self.exit = Exit::Signal(match signal_name {
                        Sig::Custom(name) => name,
                        known => format!("{known:?}"),
                    });
                }
                None | Some(ChannelMsg::Close | ChannelMsg::Failure) => {
                    let rest = [self.stdout.add(b"\n"), self.stderr.add(b"\n")].concat();
                    if rest.is_empty() {
                        return Output::Ended(self.exit.clone());
                    }
                    return Output::Lines(rest);
                }
                Some(_) => {}
            }
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "ended with status {code}"),
            Self::Signal(name) => write!(f, "was killed by signal {name:.20}"),
            Self::Unknown => f.write_str("was not seen to end, as the connection was lost"),
        }
    }
}

/// Makes any text one word for a shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_stays_text() {
        let text = "it's $(echo no) `echo no`; \"\\\n*";
        let script = format!("printf %s {}", quote(text));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, text.as_bytes());
    }
}
