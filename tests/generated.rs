//! The committed copies of generated files are what the code generates.

use std::path::Path;
use std::process::Command;

fn assert_current(file: &str, args: &[&str]) {
    let generated = Command::new(env!("CARGO_BIN_EXE_toolyard")).args(args).output().unwrap().stdout;
    let committed = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    assert!(generated == committed, "{file} is out of date: run `cargo run -- {} > {file}`", args.join(" "));
}

#[test]
fn the_openapi_document_is_current() {
    assert_current("openapi/openapi.json", &["openapi", "--no-tools"]);
}

#[test]
fn the_config_schema_is_current() {
    assert_current("config/toolyard.schema.json", &["schema"]);
}
