use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=porpoise");
    let descriptors = protox::compile(["porpoise/v1/dispatch.proto"], ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    // An assignment is moved often, and most are of the small types.
    let large = ["process", "body.http", "body.spark", "body.flink", "body.mr", "body.email", "body.dbt"];
    let boxed = large.iter().fold(tonic_prost_build::configure(), |builder, field| {
        builder.boxed(format!(".porpoise.v1.Assignment.{field}"))
    });
    // Boxing `Hello` would break the code that makes one.
    let allowed = "#[allow(clippy::large_enum_variant)]";
    let builder = boxed.enum_attribute(".porpoise.v1.AttachRequest.message", allowed);
    builder.boxed(".porpoise.v1.Sql.load").compile_fds(descriptors)?;
    Ok(())
}
