//! `porpoise import crontab`.

use serde_json::{Value, json};

use crate::harness::{Outcome, Site, assert_contains};

fn import(site: &Site, table: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    site.write("table", table);
    site.cli(&[&["import", "crontab", "table", "--out", "out", "--force"], flags].concat())
}

#[test]
fn a_command_has_the_variables_input_shell_and_folder_that_cron_gives_it() {
    let site = Site::new();
    let home = site.write("home/marker", "").with_file_name("");
    let table = format!(
        "HOME={}\nWORD = ' $PATH #${{{{ é }}}}'\n\
         @daily cat > input%one%50\\%\n\
         @daily sleep 0.2 && touch late &\n\
         5 4 * * sun false; printf '\\%s|\\%s' \"$WORD\" \"$SHELL\" > variables\n\
         WORD=later\n",
        home.display()
    );
    import(&site, &table, &[]).exits(0);
    site.cli(&["run", "out/cat.yaml"]).exits(0);
    site.cli(&["run", "out/false.yaml"]).exits(0);
    site.cli(&["run", "out/touch.yaml"]).exits(0);
    assert!(site.path("home/late").exists());
    assert_eq!(site.read("home/input"), "one\n50%\n");
    assert_eq!(site.read("home/variables"), " $PATH #${{ é }}|/bin/sh");

    let saved = format!("\u{feff}{table}").replace('\n', "\r\n");
    assert_eq!(import(&site, saved, &[]).exits(0).stdout.matches("unchanged").count(), 3);
}

#[test]
fn a_schedule_arrives_switched_off_with_its_zone_comment_and_user() {
    let site = Site::new();
    let table = "MAILTO=ops@example.com\nCRON_TZ=Asia/Tokyo\n# Keeps a copy.\n30 2 * * 1-5 www-data nice /opt/backup.sh -a\n";
    assert_contains(&import(&site, table, &["--system"]).exits(0).stdout, "ops@example.com");
    let written = site.read("out/backup.yaml");
    for part in ["Keeps a copy.", "Asia/Tokyo", "30 2 * * 1-5", "enabled: false", "group: www-data"] {
        assert_contains(&written, part);
    }
}

#[test]
fn a_line_that_cannot_be_read_is_named_and_the_others_are_kept() {
    let (site, table) = (Site::new(), "* * * * * date\n61 * * * * uptime\n* * date\n");
    let report: Value = import(&site, table, &["--json"]).exits(1).json();
    assert_eq!(report["workflows"].as_array().map(Vec::len), Some(1));
    let places = report["left_out"].as_array().unwrap().iter().map(|it| it["place"].clone());
    assert_eq!(Value::from_iter(places), json!(["table:3", "table:2"]));
    assert_contains(&import(&site, table.replace('\n', "\r"), &[]).exits(2).stderr, "carriage returns");
    assert_contains(
        &import(&site, b"\n* * * * * echo \xe9", &[]).exits(2).stderr,
        "table:2: this is not UTF-8",
    );
}

#[test]
fn a_comment_that_is_too_long_for_a_description_stays_whole() {
    let (site, comment) = (Site::new(), format!("{}end", "é ".repeat(2000)));
    import(&site, format!("# {comment}\n@daily date\n"), &[]).exits(0);
    assert_contains(&site.read("out/date.yaml"), &format!("# {comment}\n"));
    site.cli(&["check", "out/date.yaml"]).exits(0);
}
