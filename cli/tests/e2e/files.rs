//! A workflow's `files`, from the author's folder to the attempt's.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use porpoise_schema::api::{MAX_BLOB_BYTES, MAX_FILES, Run};

use crate::harness::{Site, assert_contains};

#[test]
fn files_reach_the_task_and_a_change_to_one_is_a_new_version() {
    let site = Site::new();
    let server = site.server(&[]);
    let cli = |line: &[&str]| site.client(&server, line).exits(0);
    site.write("job/w.yaml", "name: w\nfiles: [bin/, data]\ntasks: { a: { shell: bin/show } }");
    let script =
        site.write("job/bin/show", "#!/bin/sh\ncat data/deep/* data/link data/empty; wc -c < data/big");
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    site.write("job/data/deep/销售 1.txt", "one\n");
    site.write("job/data/empty", "");
    site.write("job/data/big", vec![0xfe; 3 << 20]);
    site.write("job/beside.txt", "linked\n");
    symlink("../beside.txt", site.path("job/data/link")).unwrap();
    let printed = || server.api().logs(&cli(&["start", "w", "--wait", "--json"]).json::<Run>().id, "a");

    cli(&["apply", "job/w.yaml"]);
    assert_eq!(printed(), "one\nlinked\n3145728\n");
    assert_contains(&cli(&["apply", "job/w.yaml"]).stdout, "unchanged");
    site.write("job/data/deep/销售 1.txt", "two\n");
    assert_contains(&cli(&["apply", "job/w.yaml"]).stdout, "version 2");
    assert_eq!(printed(), "two\nlinked\n3145728\n");
}

#[test]
fn check_names_a_file_that_cannot_be_uploaded() {
    let site = Site::new();
    site.write("outside.txt", "not the workflow's");
    for number in 0..=MAX_FILES {
        site.write(&format!("job/many/{number}"), "");
    }
    site.write("job/looped/file", "");
    symlink("../outside.txt", site.path("job/escape")).unwrap();
    symlink(".", site.path("job/looped/again")).unwrap();
    File::create(site.path("job/large")).unwrap().set_len(MAX_BLOB_BYTES + 1).unwrap();
    let cases = [
        ("absent", "does not exist"),
        ("escape", "outside"),
        ("looped", "a folder that holds it"),
        ("large", "limit"),
        ("many", "limit of 2000 files"),
    ];
    for (entry, part) in cases {
        site.write("job/w.yaml", format!("name: w\nfiles: [{entry}]\ntasks: {{ a: {{ noop: {{}} }} }}"));
        let said = site.cli(&["check", "job/w.yaml"]).exits(2).stderr;
        assert_contains(&said, "job/w.yaml:2:9: error:");
        assert_contains(&said, part);
    }
}

#[test]
fn apply_and_check_name_files_that_git_ignores_or_that_hold_credentials() {
    let site = Site::new();
    let server = site.server(&[]);
    site.write("repo/job/w.yaml", "name: w\nfiles: [lib/]\ntasks: { a: { noop: {} } }");
    for file in ["main.py", ".env", ".env.example", "local/配置 1.ini", "kept.ini"] {
        site.write(&format!("repo/job/lib/{file}"), "");
    }
    symlink("local", site.path("repo/job/lib/linked")).unwrap();
    let said = site.cli(&["check", "repo/job/w.yaml"]).exits(0).stderr;
    assert_contains(&said, "holds credentials, and any viewer can download that: `lib/.env`\n");

    site.write("repo/.gitignore", ".env\r\n*.ini\r\n!kept.ini\r\n");
    if Command::new("git").args(["init", "-q"]).current_dir(site.path("repo")).status().is_err() {
        return eprintln!("NOT RUN: git is not installed");
    }
    let said = site.client(&server, &["apply", "repo/job/w.yaml"]).exits(0).stderr;
    assert_contains(&said, "`lib/.env`\n");
    assert_contains(
        &said,
        "ignores, and any viewer can download that: `lib/linked/配置 1.ini`, `lib/local/配置 1.ini`\n",
    );
}

#[test]
fn check_names_a_module_or_a_requirements_file_that_would_not_reach_the_worker() {
    let site = Site::new();
    for file in ["listed.py", "pkg/etl.py", "forgotten.py"] {
        site.write(file, "");
    }
    let source = "name: w
files: [listed.py, pkg]
tasks:
  a: { function: 'listed:f' }
  b: { function: 'pkg.etl:f' }
  c: { function: 'forgotten:f', requirements: [six] }
  d: { function: 'six:f', requirements: [six] }
  e: { function: 'lsited:f' }
";
    site.write("w.yaml", source);
    let said = site.cli(&["check", "w.yaml"]).exits(0).stderr;
    assert_contains(&said, "`forgotten` of a `function` is not among `files`: add `forgotten.py`");
    assert_contains(&said, "`lsited` of a `function` is not among `files`: it must be installed");
    assert_eq!(said.lines().count(), 2, "{said}");

    site.write("w.yaml", "name: w\ntasks:\n  a: { python: pass, requirements: deps.txt }");
    assert_contains(
        &site.cli(&["check", "w.yaml"]).exits(2).stderr,
        "3:36: error: `deps.txt` does not exist",
    );
}
