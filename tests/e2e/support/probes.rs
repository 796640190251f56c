//! A server's probe port, read as a kubelet and Prometheus read it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{eventually, in_time};

pub struct Probes {
    pub address: String,
}

impl Probes {
    pub const FLAGS: [&str; 2] = ["--probe-listen", "127.0.0.1:0"];

    /// Finds the latest address in a log of level info or finer, as in `|| server.log()`.
    pub async fn in_log(log: impl Fn() -> String) -> Self {
        let address = || {
            let log = log();
            let (_, rest) = log.rsplit_once("probes and metrics are at http://")?;
            Some(rest.split_once('/')?.0.to_owned())
        };
        eventually("the probes' address", async || address().is_some()).await;
        Self { address: address().unwrap() }
    }

    /// The whole answer to these bytes.
    pub async fn send(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        in_time(request, stream.read_to_string(&mut answer)).await.unwrap();
        answer
    }

    pub async fn status(&self, path: &str) -> u16 {
        self.get(path).await.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// The whole metrics page.
    pub async fn metrics(&self) -> String {
        self.get("/metrics").await.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// Waits for a line of the metrics page, given without the prefix `charmline_`.
    pub async fn shows(&self, sample: &str) {
        let line = format!("\ncharmline_{sample}\n");
        eventually(sample, async || self.metrics().await.contains(&line)).await;
    }

    async fn get(&self, path: &str) -> String {
        self.send(&format!("GET {path} HTTP/1.1\r\nhost: {}\r\n\r\n", self.address)).await
    }
}
