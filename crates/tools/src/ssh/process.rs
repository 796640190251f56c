//! One command on a host, with streams of bytes to and from it.

use bytes::Bytes;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};

use super::{Error, Session, in_time, quote};

const MAX_COMPLAINT_BYTES: usize = 1000;

pub struct Process {
    reader: ChannelReadHalf,
    writer: ChannelWriteHalf<Msg>,
    complaint: Vec<u8>,
    exit: Option<u32>,
    _session: Session,
}

impl Session {
    pub async fn spawn_as_root(self, arguments: &[&str]) -> Result<Process, Error> {
        let words = Vec::from_iter(arguments.iter().map(|word| quote(word))).join(" ");
        let command = format!("exec {}{words}", if self.is_root { "" } else { "sudo -n " });
        let (reader, writer) = in_time(async {
            let channel = self.handle.channel_open_session().await?;
            channel.exec(true, command).await?;
            Ok(channel.split())
        })
        .await?;
        Ok(Process { reader, writer, complaint: Vec::new(), exit: None, _session: self })
    }
}

impl Process {
    /// Tells whether the command is still there to take input.
    pub async fn write(&mut self, chunk: Bytes) -> bool {
        let Self { reader, writer, complaint, exit, .. } = self;
        // The connection stalls unless its other messages are taken meanwhile.
        let ended = async { while next(reader, complaint, exit).await.is_some() {} };
        tokio::select! {
            written = writer.data_bytes(chunk) => written.is_ok(),
            () = ended => false,
        }
    }

    /// The next output, or `None` at its end.
    pub async fn read(&mut self) -> Option<Bytes> {
        next(&mut self.reader, &mut self.complaint, &mut self.exit).await
    }

    /// Ends the input and waits. An error has the command's own complaint, if it made one.
    pub async fn finish(mut self) -> Result<(), String> {
        self.writer.eof().await.ok();
        while self.read().await.is_some() {}
        match self.exit {
            Some(0) => Ok(()),
            Some(_) => Err(String::from_utf8_lossy(&self.complaint).trim().to_owned()),
            None => Err("the connection was lost".to_owned()),
        }
    }
}

async fn next(
    reader: &mut ChannelReadHalf,
    complaint: &mut Vec<u8>,
    exit: &mut Option<u32>,
) -> Option<Bytes> {
    loop {
        match reader.wait().await? {
            ChannelMsg::Data { data } => return Some(data),
            ChannelMsg::ExtendedData { data, .. } => {
                complaint.extend(data);
                complaint.truncate(MAX_COMPLAINT_BYTES);
            }
            ChannelMsg::ExitStatus { exit_status } => *exit = Some(exit_status),
            ChannelMsg::Close | ChannelMsg::Failure => return None,
            _ => {}
        }
    }
}
