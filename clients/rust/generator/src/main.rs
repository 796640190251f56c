//! Usage: `generator PROTO_FOLDER OUTPUT_FOLDER`

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [protos, output] = arguments.as_slice() else {
        return Err("usage: generator PROTO_FOLDER OUTPUT_FOLDER".into());
    };

    let mut files = Vec::new();
    for entry in fs::read_dir(protos.join("charmline/v1"))? {
        files.push(entry?.path());
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();
    let descriptors = protox::compile(files, [protos])?;

    fs::create_dir_all(output)?;

    let mut config = tonic_prost_build::Config::new();
    config.btree_map(["."]).bytes(["."]);
    tonic_prost_build::configure()
        .build_server(false)
        .build_transport(false)
        .out_dir(output)
        .compile_fds_with_config(descriptors, config)?;
    Ok(())
}
