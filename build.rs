//! Compiles `proto/` with protox, so that the build needs no protoc.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");

    let mut files = Vec::new();
    for entry in fs::read_dir("proto/charmline/v1")? {
        files.push(entry?.path());
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    let (out, commented) = (PathBuf::from(env::var("OUT_DIR")?), compiler.file_descriptor_set());
    fs::write(out.join("commented.bin"), compiler.encode_file_descriptor_set())?;
    compiler.include_source_info(false);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut config = tonic_prost_build::Config::new();
    // Ordered maps make equal requests encode equally, which request ids rely on.
    config.btree_map(["."]).bytes(["."]).enable_type_names();
    // Revisions store it as it is, so a field that it gains must have a default.
    config.type_attribute(
        ".charmline.v1.ResolvedCharm",
        "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]",
    );
    for detail in ["unit", "task", "object", "machine"] {
        config.boxed(format!(".charmline.v1.Progress.detail.{detail}"));
    }
    config
        .boxed(".charmline.v1.OperationError.diagnosis")
        .boxed(".charmline.v1.Outcome.result.add_cloud")
        .boxed(".charmline.v1.Outcome.result.add_cluster")
        .boxed(".charmline.v1.Outcome.result.register_controller")
        .boxed(".charmline.v1.Outcome.result.bootstrap_controller")
        .boxed(".charmline.v1.Outcome.result.create_model")
        .boxed(".charmline.v1.Outcome.result.create_machine")
        .boxed(".charmline.v1.Outcome.result.enrol_machine")
        .boxed(".charmline.v1.Outcome.result.install")
        .boxed(".charmline.v1.Outcome.result.upgrade")
        .boxed(".charmline.v1.Outcome.result.rollback")
        .boxed(".charmline.v1.Outcome.result.adopt")
        .boxed(".charmline.v1.Outcome.result.deploy_topology")
        .boxed(".charmline.v1.Outcome.result.update_topology");
    tonic_prost_build::configure()
        .codec_path("crate::api::Codec")
        .compile_fds_with_config(commented, config)?;
    Ok(())
}
