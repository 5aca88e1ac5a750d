//! rust-embed notices a change to a page's file, but not a new file.

fn main() {
    println!("cargo::rerun-if-changed=../web/dist");
}
