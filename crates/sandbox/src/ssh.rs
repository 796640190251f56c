//! One SSH server on loopback, which stands for every machine's. It runs commands, and no shells.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use russh::server::{Auth, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId};
use sha2::{Digest, Sha256};
use tokio::io::copy;
use tokio::net::TcpListener;

use crate::agent::Host;
use crate::controller::Controller;

const USER: &str = "ubuntu";
const STDERR: u32 = 1;

struct Connection {
    controller: Arc<Controller>,
    /// The channel that has been opened, until it names its command.
    channel: Option<Channel<Msg>>,
}

pub fn host_key(host: &Host) -> PrivateKey {
    Ed25519Keypair::from_seed(&Sha256::digest(host.secret).into()).into()
}

/// Returns the port.
pub async fn serve(controller: &Arc<Controller>) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (port, owner) = (listener.local_addr()?.port(), controller.clone());
    let config = Arc::new(Config {
        keys: vec![host_key(&controller.host)],
        nodelay: true,
        ..Config::default()
    });
    controller.host.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (config, connection) =
                (config.clone(), Connection { controller: owner.clone(), channel: None });
            owner.host.spawn(async {
                russh::server::run_stream(config, stream, connection).await?.await
            });
        }
    });
    Ok(port)
}

impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_publickey(
        &mut self,
        user: &str,
        key: russh::server::VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        let is_it = |line: &String| {
            PublicKey::from_openssh(line).is_ok_and(|it| it.key_data() == key.public_key.key_data())
        };
        let is_known =
            self.controller.models().iter().any(|model| model.read().ssh_keys.iter().any(is_it));
        Ok(if is_known && user == USER { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: russh::server::ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channel = Some(channel);
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        script: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let Some(channel) = self.channel.take_if(|channel| channel.id() == id) else {
            return session.channel_failure(id);
        };
        let (host, script) =
            (self.controller.host.clone(), String::from_utf8_lossy(script).into_owned());
        self.controller.host.spawn(async move { run(&host, &script, channel).await });
        session.channel_success(id)
    }
}

async fn run(host: &Host, script: &str, channel: Channel<Msg>) -> anyhow::Result<()> {
    let mut command = host.machine_command(script);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    let (Some(mut stdin), Some(mut stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        anyhow::bail!("the command has no pipes");
    };
    let (mut reader, writer) = channel.split();
    let feed = async {
        copy(&mut reader.make_reader(), &mut stdin).await.ok();
        drop(stdin);
        while reader.wait().await.is_some() {}
        std::future::pending().await
    };
    let (mut out, mut err) = (writer.make_writer(), writer.make_writer_ext(Some(STDERR)));
    let drain = async {
        tokio::try_join!(copy(&mut stdout, &mut out), copy(&mut stderr, &mut err), child.wait())
    };
    let (.., status) = tokio::select! {
        ended = drain => ended?,
        never = feed => never,
    };
    writer.exit_status(status.code().map_or(255, i32::cast_unsigned)).await?;
    writer.eof().await?;
    Ok(writer.close().await?)
}
