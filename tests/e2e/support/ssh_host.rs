//! A real OpenSSH server on loopback, as a host to enrol.
//!
//! It runs as an ordinary user of a private user and mount namespace, whose `/etc` and `/home` are
//! temporary folders. `sudo`, `useradd`, `runuser`, `iptables` and `systemctl` are stand-ins on its
//! own `PATH`, which note their arguments. So an enrolment changes nothing on this machine.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::{has_program, has_user_namespaces};

const LAUNCH: &str = r#"
mount --bind "$1/etc" /etc
mount --bind "$1/home" /home
exec unshare --map-user=1000 --map-group=1000 "$(command -v sshd)" -i -f /etc/sshd_config -E /etc/sshd.log
"#;

const STAND_INS: [(&str, &str); 5] = [
    ("sudo", r#"shift; BASH_ENV=/etc/before-script exec "$@""#),
    ("useradd", "echo ubuntu:x:1001:1000::/home/ubuntu:/bin/sh >>/etc/passwd; mkdir /home/ubuntu"),
    ("runuser", r#"shift 3; HOME=/home/ubuntu exec "$@""#),
    ("iptables", r#"[ "$3" = -A ]"#),
    ("systemctl", ""),
];

pub struct SshHost {
    pub port: u16,
    _listener: AbortOnDropHandle<()>,
    root: TempDir,
}

impl SshHost {
    /// Gives nothing if the test must be skipped.
    pub async fn start() -> Option<Self> {
        if !(has_program("sshd") && has_program("ssh-keygen") && has_user_namespaces()) {
            return None;
        }
        let root = TempDir::new().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let serving = tokio::spawn(serve(listener, root.path().to_owned()));
        let host = Self { port, _listener: AbortOnDropHandle::new(serving), root };
        host.furnish().await;
        Some(host)
    }

    /// An `EnrolMachine` request that pins the host's key.
    pub fn request(&self, model: &str) -> Value {
        json!({
            "model": model, "host": "127.0.0.1", "port": self.port, "user": "guest",
            "private_key": self.read("etc/guest_key"), "host_key": self.read("etc/ed25519_key.pub"),
        })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    /// Empty if there is no such file.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    pub fn write(&self, file: &str, content: &str) {
        fs::write(self.path(file), content).unwrap();
    }

    /// Runs these commands in the middle of the sandbox's script for an agent.
    pub fn during_installation(&self, commands: &str) {
        let hook =
            format!(r#"echo() {{ builtin echo "$@"; case $1 in Fetching*) {commands};; esac; }}"#);
        self.write("etc/before-script", &hook);
    }

    pub async fn make_key(&self, name: &str, kind: &str, passphrase: &str) {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", kind, "-N", passphrase, "-C", "it's $(a) comment", "-f"]);
        assert!(
            keygen.arg(self.path(&format!("etc/{name}_key"))).status().await.unwrap().success()
        );
    }

    async fn furnish(&self) {
        for folder in ["etc/bin", "etc/sudoers.d", "etc/systemd/system", "home/guest"] {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        for (name, kind) in [("guest", "ed25519"), ("ed25519", "ed25519"), ("ecdsa", "ecdsa")] {
            self.make_key(name, kind, "").await;
        }
        self.write("etc/authorized_keys", &self.read("etc/guest_key.pub"));
        self.write("etc/passwd", "guest:*:1000:1000::/home/guest:/bin/sh\n");
        self.write("etc/group", "guest:x:1000:\n");
        self.write("etc/os-release", "ID=ubuntu\nVERSION_ID=\"22.04\"\n");
        self.write(
            "etc/sshd_config",
            "HostKey /etc/ed25519_key\nHostKey /etc/ecdsa_key\nAuthorizedKeysFile /etc/authorized_keys\n\
             StrictModes no\nPasswordAuthentication no\nSetEnv PATH=/etc/bin:/usr/bin:/bin\n",
        );
        for (name, body) in STAND_INS {
            let file = format!("etc/bin/{name}");
            self.write(&file, &format!("#!/bin/sh\necho \"{name} $*\" >>/etc/calls\n{body}\n"));
            fs::set_permissions(self.path(&file), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

/// Starts `sshd` for each connection, as inetd does, so that no port has to be guessed to be free.
async fn serve(listener: TcpListener, root: impl AsRef<Path>) {
    let mut servers = Vec::new();
    while let Ok((socket, _)) = listener.accept().await {
        let socket = socket.into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        let socket = OwnedFd::from(socket);
        let mut sshd = Command::new("unshare");
        sshd.args(["--map-root-user", "--mount", "sh", "-ec", LAUNCH, "sh"]).arg(root.as_ref());
        sshd.stdin(Stdio::from(socket.try_clone().unwrap())).stdout(Stdio::from(socket));
        servers.push(sshd.kill_on_drop(true).spawn().unwrap());
    }
}
