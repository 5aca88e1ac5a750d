//! Compressed and encrypted backups.

use std::fs;
use std::process::Command;

use age::{pq::Identity, secrecy::ExposeSecret};
use porpoise_schema::api::Run;
use reqwest::Method;
use serde_json::Value;

use crate::harness::{Gateway, Process, Site, assert_contains};

/// A site whose store holds one run with a log of several of age's chunks.
struct Source {
    gateway: Gateway,
    site: Site,
    run: String,
}

impl Source {
    fn new() -> Self {
        let site = Site::new();
        let gateway = site.server(&[]);
        let run = gateway.api().submit("name: loud\ntasks: { a: { shell: seq 200000 } }").id;
        gateway.api().wait(&run);
        Self { gateway, site, run }
    }

    fn path(&self, name: &str) -> String {
        self.site.path(name).display().to_string()
    }

    /// Writes a post-quantum secret key as Windows would, and gives its public key.
    fn key(&self, name: &str) -> String {
        let key = Identity::generate();
        self.site.write(name, format!("\u{feff}# mine\r\n{}\r\n", key.to_string().expose_secret()));
        key.to_public().to_string()
    }

    fn backup(&self, args: &[&str]) -> Value {
        self.site.client(&self.gateway, &[&["backup", "--json"], args].concat()).exits(0).json()
    }

    #[track_caller]
    fn assert_restores(&self, file: &str, flags: &[&str]) {
        let target = Site::embedded();
        let gateway = target.gateway(&[]);
        target.client(&gateway, &[&["restore", &self.path(file)], flags].concat()).exits(0);
        assert!(gateway.api().logs(&self.run, "a") == self.gateway.api().logs(&self.run, "a"));
    }
}

#[test]
fn a_name_or_a_flag_compresses_and_any_one_recipient_can_restore() {
    let source = Source::new();
    let (first, second) = (source.key("first"), source.key("second"));
    source.site.write("team", format!("\u{feff}# The second\r\n\r\n{second}\r\n"));
    let plain = source.backup(&["plain"])["bytes"].as_u64().unwrap();
    for args in [
        &["a.zst"][..],
        &["b", "--compress"],
        &["c.zst.age", "--recipient", &first, "--recipients-file", "team"],
    ] {
        let (saved, bytes) = (source.backup(args), fs::metadata(source.path(args[0])).unwrap().len());
        assert!(saved["bytes"] == bytes && bytes < plain / 2, "{saved}");
        assert_eq!([&saved["compressed"], &saved["encrypted"]], [true, args[0].ends_with(".age")]);
    }
    source.assert_restores("b", &[]);
    for key in ["first", "second"] {
        source.assert_restores("c.zst.age", &["--identity", &source.path(key)]);
    }
}

#[test]
fn a_passphrase_comes_from_a_variable_or_a_file() {
    let source = Source::new();
    let mut backup = source.site.command(&["backup", "a.age", "--url", &source.gateway.url]);
    backup.env("PORPOISE_TOKEN", &source.site.token).env("PORPOISE_BACKUP_PASSPHRASE", "très secret");
    Process::spawn(&mut backup).wait().exits(0);
    source.site.write("right", "\u{feff}très secret\r\n");
    source.site.write("wrong", "tres secret\n");
    let refusal = |flags: &[&str]| source.site.cli(&[&["restore", "a.age"], flags].concat()).exits(2).stderr;
    assert_contains(&refusal(&[]), "is encrypted with a passphrase");
    assert_contains(&refusal(&["--passphrase-file", "wrong"]), "does not open with this passphrase");
    source.assert_restores("a.age", &["--passphrase-file", &source.path("right")]);
}

#[test]
fn no_backup_is_written_unless_its_keys_are_sound() {
    let site = Site::embedded();
    let (key, gateway) = (Identity::generate(), site.gateway(&[]));
    let (public, secret) = (key.to_public().to_string(), key.to_string());
    site.write("secret", secret.expose_secret());
    site.write("empty", "\n");
    for (flags, cause) in [
        (&[][..], "no key is given"),
        (&["--recipient", &public[..40]], "is not an age public key"),
        (&["--recipients-file", "secret"], "line 1 of secret is a secret key"),
        (&["--recipients-file", "empty"], "holds no public key"),
        (&["--passphrase-file", "empty"], "not empty"),
        (&["--passphrase-file", "secret", "--recipient", &public], "not both"),
    ] {
        let said = site.client(&gateway, &[&["backup", "a.age"], flags].concat()).exits(2).stderr;
        assert_contains(&said, cause);
        assert!(!said.contains(secret.expose_secret()) && !site.path("a.age").exists());
    }
}

#[test]
fn a_wrong_key_or_a_spoiled_file_leaves_the_store_as_it_was() {
    let (source, target) = (Source::new(), Site::embedded());
    let (gateway, public, key) = (target.gateway(&[]), source.key("key"), source.path("key"));
    source.key("other");
    source.backup(&["a.zst"]);
    source.backup(&["a.age", "--recipient", &public]);
    let refusal = |args: &[&str]| target.client(&gateway, &[&["restore"], args].concat()).exits(2).stderr;
    assert_contains(&refusal(&[&source.path("a.age")]), "give its secret key with --identity");
    assert_contains(&refusal(&[&source.path("a.age"), "--identity", &source.path("other")]), "does not open");

    for (name, cause) in [("a.zst", "compressed with zstd"), ("a.age", "encrypted with age")] {
        let whole = fs::read(source.path(name)).unwrap();
        for at in [30, whole.len() / 2, whole.len() - 1] {
            target.write("cut", &whole[..at]);
            assert_contains(&refusal(&["cut", "--identity", &key]), "cut off");
            let mut changed = whole.clone();
            changed[at] ^= 0x80;
            target.write("changed", changed);
            assert_contains(&refusal(&["changed", "--identity", &key]), "damaged");
        }
        let api = gateway.api();
        let posted = api.send(api.request(Method::POST, "/v1/restore").body(whole));
        assert_eq!(posted.status, 400);
        assert_contains(&posted.text, cause);
    }
    assert!(gateway.api().list::<Run>("/v1/runs").is_empty());
    target.client(&gateway, &["restore", &source.path("a.age"), "--identity", &key]).exits(0);
}

#[test]
fn the_zstd_and_age_programs_read_these_files_and_write_ones_that_restore() {
    let find = |program| porpoise_testbed::find(program, "backups with the real zstd and age");
    let (Some(zstd), Some(age)) = (find("zstd"), find("age")) else { return };
    let source = Source::new();
    let script = format!(
        r#""$age"-keygen -o key; "$age"-keygen -y key > public
        "{porpoise}" backup ours.zst.age --recipients-file public
        "$age" --decrypt -i key ours.zst.age | "$zstd" --decompress > plain
        "$zstd" -19 < plain | "$age" --armor -R public > theirs"#,
        porpoise = env!("CARGO_BIN_EXE_porpoise")
    );
    let mut shell = Command::new("bash");
    shell
        .args(["-eo", "pipefail", "-c", &script])
        .current_dir(source.site.path(""))
        .envs([("zstd", zstd), ("age", age)]);
    shell.env("PORPOISE_URL", &source.gateway.url).env("PORPOISE_TOKEN", &source.site.token);
    Process::spawn(&mut shell).wait().exits(0);
    source.assert_restores("theirs", &["--identity", &source.path("key")]);
}
