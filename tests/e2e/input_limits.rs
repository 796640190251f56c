//! An input that is too large, too deep or too many is refused by the name of its limit.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Server, zip_of};

/// A tar.gz of headers alone, each of which claims a file of this size.
fn tar_claiming(thousands: usize, size: u64) -> Value {
    let mut header = tar::Header::new_gnu();
    header.set_path("file").unwrap();
    header.set_size(size);
    header.set_cksum();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&header.as_bytes().repeat(1000)).unwrap();
    json!({"archive": BASE64_STANDARD.encode(gzip.finish().unwrap().repeat(thousands))})
}

#[tokio::test]
async fn each_refusal_names_its_limit_and_the_server_goes_on() {
    let server = Server::start(&[]).await;
    let inspect = async |source| server.refusal("Inspect", json!({"source": source})).await;
    let bundle = |options: String| json!({"bundle_yaml": format!("applications: {{db: {{charm: db, options: {{{options}}}}}}}")});
    let level = |n: usize| format!("l{n}: &l{n} [{}], ", format!("*l{}, ", n - 1).repeat(9));
    let laughs = format!("l0: &l0 x, {}", (1..20).map(level).collect::<String>());
    let deep = format!("a: {}{}", "[".repeat(100), "]".repeat(100));
    let charm = [
        ("metadata.yaml", "name: a"),
        ("dispatch", ""),
        ("actions.yaml", &format!("run: {{{deep}}}")),
    ];

    for (source, limit) in [
        (json!({"archive": zip_of(&charm)}), "limit of 64 levels"),
        (bundle(deep), "limit of 64 levels"),
        (bundle(laughs), "limit of 250000 values"),
        (tar_claiming(101, 0), "limit of 100000 entries"),
        (tar_claiming(1, 3 << 30), "limit of 2 GiB"),
    ] {
        inspect(source).await.is(Code::InvalidArgument, "INVALID_SOURCE").mentions(&[limit]);
    }
    let oversized = inspect(json!({"bundle_yaml": "#".repeat(64 << 20)})).await;
    oversized.is(Code::OutOfRange, "").mentions(&["the limit is: 67108864 bytes"]);

    server.call("Inspect", json!({"source": bundle("a: 1".to_owned())})).await;
}
