use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::EntryType;
use testing::{confined, for_each_seed, mutate};

use crate::archive::Archive;
use crate::archive::tests::archive_of;
use crate::charm::Charm;

pub const CHARM: [(&str, &str); 6] = [
    (
        "metadata.yaml",
        "name: db\nprovides: {out: sql}\nrequires: {in: {interface: sql, scope: global}}\n\
         resources: {image: {type: oci-image}}\nstorage: {data: {type: filesystem}}",
    ),
    ("config.yaml", "options: {motto: {type: string}, port: {type: int, default: 80}}"),
    ("actions.yaml", "run: {params: {script: {type: string}}, required: [script]}"),
    ("manifest.yaml", "bases: [{name: ubuntu, channel: '24.04', architectures: [amd64]}]"),
    ("dispatch", "#!/bin/sh"),
    ("hooks/start", "-> ../dispatch"),
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn header(kind: EntryType, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_path("entry").unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_cksum();
    header
}

fn tar_of(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut file = header(EntryType::Regular, content.len() as u64);
        match content.strip_prefix("-> ") {
            Some(target) => tar.append_link(&mut header(EntryType::Symlink, 0), path, target),
            None => tar.append_data(&mut file, path, content.as_bytes()),
        }
        .unwrap();
    }
    // Omit the two empty blocks that end a tar, so that the result can be repeated.
    tar.get_ref().clone()
}

/// Also asserts that an accepted archive's zip, which is what Juju gets, passes the same checks.
fn is_a_charm(opened: Result<Archive, impl Sized>) -> bool {
    let Ok(archive) = opened else { return false };
    Archive::open(archive.blob()).unwrap();
    archive.read("hooks/start", 1 << 20).ok();
    archive.subtree("hooks").ok();
    archive.unwrapped().is_ok_and(|archive| Charm::read(&archive).is_ok())
}

#[test]
fn damaged_bytes() {
    let (zip, tar) =
        (archive_of(&CHARM).unwrap().blob().slice(0, u64::MAX).unwrap(), tar_of(&CHARM));
    for_each_seed(600, |dice| {
        let damaged = match dice.below(5) {
            0 => mutate::bytes(dice, &gzip(&tar)),
            1 | 2 => gzip(&mutate::bytes(dice, &tar)),
            _ => mutate::bytes(dice, &zip),
        };
        is_a_charm(Archive::open(Bytes::from(damaged).into()))
    });
}

#[test]
fn odd_names_links_and_files_in_a_sound_archive() {
    for_each_seed(300, |dice| {
        let mut files = CHARM.map(|(path, content)| [path.to_owned(), content.to_owned()]);
        let changed = &mut files[dice.below(CHARM.len())][dice.below(2)];
        *changed = mutate::text(dice, changed);
        let files = files.each_ref().map(|[path, content]| (path.as_str(), content.as_str()));
        is_a_charm(archive_of(&files))
    });
}

/// A zip of one file, whose directory lists it `times` times, each with this size.
fn zip_claiming(times: u64, size: u32) -> Vec<u8> {
    let zip = archive_of(&[("0000000", "")]).unwrap().blob().slice(0, u64::MAX).unwrap();
    let find = |signature: &[u8]| zip.windows(4).position(|window| window == signature).unwrap();
    let (start, end) = (find(b"PK\x01\x02"), find(b"PK\x05\x06"));
    let (mut bomb, mut entry) = (zip[..start].to_vec(), zip[start..end].to_vec());
    entry[24..28].copy_from_slice(&size.to_le_bytes());
    for number in 0..times {
        entry[46..53].copy_from_slice(format!("{number:07}").as_bytes());
        bomb.extend_from_slice(&entry);
    }
    let (start, end) = (start as u64, bomb.len() as u64);
    let numbers = [times, times, end - start, start].map(u64::to_le_bytes).concat();
    let record = [&b"PK\x06\x06"[..], &44_u64.to_le_bytes(), b"\x2d\0\x2d\0", &[0; 8], &numbers];
    let locator = [&b"PK\x06\x07\0\0\0\0"[..], &end.to_le_bytes(), &1_u32.to_le_bytes()];
    let last = [&b"PK\x05\x06\0\0\0\0"[..], &[0xff; 12], &[0; 2]];
    bomb.extend([record.concat(), locator.concat(), last.concat()].concat());
    bomb
}

#[test]
fn a_bomb_is_refused_by_the_limit_that_it_passes() {
    confined(|| {
        // Gzip streams can be joined, so gigabytes cost nothing to make.
        let zeros = |kind, mebibytes: usize| {
            let header = gzip(header(kind, (mebibytes as u64) << 20).as_bytes());
            [header, gzip(&vec![0; 1 << 20]).repeat(mebibytes)].concat()
        };
        let many =
            |path: &str, thousands| gzip(&tar_of(&[(path, "")]).repeat(1000)).repeat(thousands);
        let long = "x".repeat(5000);
        let refuses = |bomb: Vec<u8>, limit: &str| {
            let refusal = Archive::open(Bytes::from(bomb).into()).err().unwrap().to_string();
            assert!(refusal.contains(&format!("limit of {limit}")), "{limit}: {refusal}");
        };
        refuses(zeros(EntryType::Regular, 3000), "2 GiB");
        refuses(
            [zeros(EntryType::Regular, 2), zeros(EntryType::Directory, 2047)].concat(),
            "2 GiB",
        );
        refuses(zeros(EntryType::GNULongName, 1000), "1 MiB");
        refuses(zeros(EntryType::XHeader, 1000), "1 MiB");
        refuses(many("a", 101), "100000 entries");
        refuses(many(&long[..4000], 99), "16 MiB");
        refuses(gzip(&tar_of(&[(&long, "")])), "4096 bytes");
        refuses(zip_claiming(1_000_000, 0), "100000 entries");
        refuses(zip_claiming(3, 1 << 30), "2 GiB");
        for file in [(long.as_str(), ""), ("link", &format!("-> {long}"))] {
            assert!(archive_of(&[file]).err().unwrap().to_string().contains("4096 bytes"));
        }
    });
}
