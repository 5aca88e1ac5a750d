//! Secrets: where they go, where they never show, and their key.

use std::fs;

use porpoise_gateway::Keyring;
use porpoise_schema::TaskState;
use serde_json::{Value, json};

use crate::harness::{Mock, Process, Scene, Site, answer, assert_contains, wait_until};

const MARKER: &str = "marlin/4471 reef";

#[test]
fn a_secret_reaches_its_task_and_shows_nowhere() {
    let (scene, mock) = (
        Scene::new(),
        Mock::new(|path, it| answer(it, if path.contains("bad") { "400 No" } else { "200 OK" }, path)),
    );
    scene.secret("key", MARKER);
    scene.secret("unused", "another-marlin");
    let env =
        json!({"KEY": "${{ secrets.key }}", "LOUD": "${{ secrets.key | upper | replace('4471', '5582') }}"});
    let leaky = r#"
        test "${#KEY}" = 16
        printf %s "${KEY:0:4}"; sleep 0.3; printf '%s\n' "${KEY:4}"
        echo "$KEY" | fold -w 5; echo "x$KEY" | base64; echo "$LOUD"; env
        echo "out=<$KEY>" >> "$PORPOISE_OUTPUT""#;
    let request = |path: &str| json!({"http": {"url": format!("{}/{path}", mock.url), "query": {"key": "${{ secrets.key }}"}}});
    let run = scene.play(json!({
        "passing": {"shell": leaky, "env": env},
        "failing": {"shell": "true", "workdir": "/${{ secrets.key }}"},
        "spliced": {"shell": "echo ${{ secrets.key }}"},
        "missing": {"shell": "true", "env": {"KEY": "${{ secrets.absent }}"}},
        "good": request("good"), "bad": request("bad"),
        "stranger": {"needs": ["passing"], "shell": "env; cat \"$PORPOISE_INPUT\""},
    }));
    assert_eq!(run.outputs("passing"), json!({"out": "<***>"}));
    assert!(run.log("passing").starts_with("***\n***\n***\n***\n***\n"), "{}", run.log("passing"));
    assert_eq!(run.outputs("good")["body"], "/good?key=***");
    assert_contains(&mock.requests("GET /good")[0], "key=marlin%2F4471%20reef");
    run.assert_failed("failing", "workdir /***");
    run.assert_failed("missing", "porpoise secret set");

    scene.site.client(&scene.server, &["backup", "saved"]).exits(0);
    let mut shown = vec![
        String::from_utf8_lossy(&fs::read(scene.site.path("saved")).unwrap()).into_owned(),
        scene.server.stderr(),
    ];
    shown.extend(
        ["secrets".into(), format!("runs/{}", run.id), format!("runs/{}/tasks", run.id)]
            .map(|path| run.api.get(&format!("/v1/{path}")).ok().text),
    );
    shown.extend(run.api.tasks(&run.id).iter().map(|task| run.log(&task.name)));
    for text in shown {
        assert!(
            ["marlin", "MARLIN", "bWFybGlu", "hcmxpbi", "1hcmxpb"].iter().all(|it| !text.contains(it)),
            "{text}"
        );
    }
}

#[test]
fn the_key_can_be_rotated_and_a_wrong_one_is_named() {
    let (site, [old, new]) = (Site::new(), [(); 2].map(|()| Keyring::generate()));
    let scene = |site: Site, keys: &str| Scene { server: site.server(&["--secret-key", keys]), site };
    let restart = |Scene { server, site }, keys: &str| (drop(server), scene(site, keys)).1;
    let tasks =
        json!({"t": {"shell": format!("test \"$KEY\" = '{MARKER}'"), "env": {"KEY": "${{ secrets.key }}"}}});

    let first = scene(site, &old);
    first.secret("key", MARKER);
    let wrong = restart(first, &new);
    wrong.play(tasks.clone()).assert_failed("t", "not in this gateway's PORPOISE_SECRET_KEY");
    let both = restart(wrong, &format!("{new},{old}"));
    both.play(tasks.clone()).outputs("t");
    assert_eq!(
        both.site.client(&both.server, &["secret", "rekey", "--json"]).exits(0).json::<Value>()["secrets"],
        1
    );
    let last = restart(both, &new);
    last.play(tasks.clone()).outputs("t");
    last.site.client(&last.server, &["secret", "delete", "key"]).exits(0);
    last.play(tasks).assert_failed("t", "key");

    let said = last.site.cli(&["gateway", "--secret-key", "short-and-private"]).exits(2).stderr;
    assert!(said.contains("32 bytes") && !said.contains("private"), "{said}");
}

#[test]
fn a_kept_key_outlasts_a_restart() {
    let site = Site::embedded();
    let mut scene = Scene { server: site.server(&[]), site };
    scene.secret("key", MARKER);
    scene.server.restart();
    scene
        .play(json!({"t": {"shell": "test ${#KEY} = 16", "env": {"KEY": "${{ secrets.key }}"}}}))
        .outputs("t");
}

#[test]
fn a_file_gives_the_same_secret_however_it_was_saved() {
    let site = Site::embedded();
    site.write(
        "w.yaml",
        "name: w\ntasks: { t: { shell: 'test \"$K\" = é1', env: { K: '${{ secrets.k }}' } } }",
    );
    for saved in ["é1", "é1\n", "\u{feff}é1\r\n"] {
        site.write("k.txt", saved);
        site.cli(&["run", "w.yaml", "--secret", "k=@k.txt"]).exits(0);
    }
    site.write("k.txt", b"\xff\xfe\xe9\x001\x00");
    assert_contains(&site.cli(&["run", "w.yaml", "--secret", "k=@k.txt"]).exits(2).stderr, "not UTF-8");
}

#[test]
fn later_tasks_get_what_masking_hides_even_after_a_restore() {
    let key = Keyring::generate();
    let start = || {
        let site = Site::embedded();
        Scene { server: site.server(&["--secret-key", &key]), site }
    };
    let (scene, mock) = (start(), Mock::new(|_, it| answer(it, "200 OK", format!("mar{}_http", "lin"))));
    scene.secret("login", r#"{"user": "app", "password": "marlin"}"#);
    scene.secret("db", &format!("sqlite:///{}", scene.site.write("db", "").display()));
    let env = json!({"LOGIN": "${{ secrets.login }}"});
    let found = json!({
        "SHELL_": "${{ tasks.shell.outputs.table }}", "HTTP": "${{ tasks.http.outputs.body | upper }}",
        "SQL": "${{ tasks.sql.outputs.rows[0].name }}",
    });
    // Spelt in two pieces, or the workflow's own text would hold it.
    let check = r#"m=mar; test "$SHELL_ $HTTP $SQL" = "${m}lin_2026 ${m^^}LIN_HTTP ${m}lin_2026!"; echo "$SHELL_ $HTTP $SQL""#;
    let run = scene.start(json!({
        "shell": {"env": env, "shell": r#"echo "table=$(echo "$LOGIN" | cut -d'"' -f8)_2026" >> "$PORPOISE_OUTPUT""#},
        "http": {"http": {"url": mock.url, "headers": {"x-login": "${{ secrets.login }}"}}},
        "sql": {"needs": ["shell"], "sql": {
            "connection": "db", "query": "select :t || '!' as name", "bind": {"t": "${{ tasks.shell.outputs.table }}"},
        }},
        "gate": {"needs": ["sql", "http"], "approval": {"message": "Use ${{ tasks.sql.outputs.row.name }}?"}},
        "use": {"needs": ["gate"], "env": found, "shell": check},
    }));
    let waiting = run.api.wait_for_task(&run.id, "gate", TaskState::Waiting);
    assert_contains(&waiting.reason.unwrap(), "Use ***_2026!?");
    assert_eq!(run.outputs("sql")["row"], json!({"name": "***_2026!"}));
    let saved = scene.site.path("saved");
    scene.site.client(&scene.server, &["backup", "saved"]).exits(0);
    assert!(!String::from_utf8_lossy(&fs::read(&saved).unwrap()).to_lowercase().contains("marlin"));

    let other = start();
    other.site.client(&other.server, &["restore", saved.to_str().unwrap()]).exits(0);
    other.site.client(&other.server, &["approve", &run.id, "gate"]).exits(0);
    let run = crate::harness::Played { api: other.server.api(), id: run.id }.ended();
    run.outputs("use");
    assert_eq!(run.log("use"), "***_2026 ***_HTTP ***_2026!\n");
}

#[test]
fn pem_keeps_its_last_line_end_however_it_is_given() {
    const PEM: &str = "-----BEGIN TEST KEY-----\nbWFybGlu\n-----END TEST KEY-----\n";
    let scene = Scene::new();
    let site = &scene.site;
    let env = json!({"K": "${{ secrets.k }}"});
    let tasks = json!({"t": {"shell": "printf %s \"$K\" > got", "env": env, "workdir": site.path("")}});
    site.write("w.yaml", json!({"name": "w", "tasks": tasks}).to_string());
    let assert_got =
        || assert_eq!((site.read("got"), fs::remove_file(site.path("got")).is_ok()), (PEM.into(), true));
    let assert_stored = || {
        scene.play(tasks.clone()).outputs("t");
        assert_got();
        site.client(&scene.server, &["secret", "delete", "k"]).exits(0);
    };
    for saved in [PEM.to_owned(), format!("\u{feff}{}", PEM.replace('\n', "\r\n"))] {
        site.write("key", saved);
        site.cli(&["run", "w.yaml", "--secret", "k=@key"]).exits(0);
        assert_got();
        site.client(&scene.server, &["secret", "set", "k", "@key"]).exits(0);
        assert_stored();
        let mut piped =
            site.command_under(&["sh", "-c", r#"exec "$@" < key"#, "sh"], &["secret", "set", "k"]);
        Process::spawn(piped.env("PORPOISE_URL", &scene.server.url).env("PORPOISE_TOKEN", &site.token))
            .wait()
            .exits(0);
        assert_stored();
    }
    let api = scene.server.api();
    api.send(api.request(reqwest::Method::PUT, "/v1/secrets/k").json(&json!({"value": PEM}))).ok();
    assert_stored();
    let cut = site.client(&scene.server, &["secret", "set", "k", PEM.trim_end()]).exits(0);
    assert_contains(&cut.stderr, "without its last line end");
}

#[test]
fn a_progress_bar_shows_at_a_terminal_as_it_comes_and_a_split_secret_does_not() {
    let scene = Scene::new();
    let site = &scene.site;
    scene.secret("key", MARKER);
    let script = r#"
        printf '\r 10%% done!'; printf '\r 20%% done! %s' "${KEY:0:9}"
        until [ -e go ]; do sleep 0.05; done
        printf '%s\r\033]0;title\a\033[5A100%%\n' "${KEY:9}""#;
    let tasks =
        json!({"bar": {"shell": script, "env": {"KEY": "${{ secrets.key }}"}, "workdir": site.path("")}});
    site.write("w.yaml", json!({"name": "w", "tasks": tasks}).to_string());
    site.write("key", MARKER);
    let run = scene.start(tasks);
    let commands = [
        (format!("logs {} --follow", run.id), true),
        (format!("logs {} bar --follow", run.id), false),
        ("run w.yaml --secret key=@key".into(), true),
    ];
    let watchers = commands.map(|(line, has_name)| {
        // `script`, of util-linux, gives a command a terminal.
        let at_terminal = format!(r#"exec script -qefc "'$0' {line}" /dev/null"#);
        let mut command = site.command_under(&["sh", "-c", &at_terminal], &[]);
        command
            .env("PORPOISE_URL", &scene.server.url)
            .env("PORPOISE_TOKEN", &site.token)
            .env("TERM", "xterm");
        let (watcher, prefix) =
            (Process::spawn(command.env("NO_COLOR", "1")), if has_name { "bar | " } else { "" });
        wait_until(&line, || watcher.stdout().contains(&format!("{prefix} 20% done!")));
        (watcher, prefix)
    });
    site.write("go", "");
    for (mut watcher, prefix) in watchers {
        let shown = watcher.wait().exits(0).stdout;
        assert_contains(&shown, &format!("{prefix}100%\r\n"));
        assert!(
            ["marlin", "reef", "\\r", "\x1b]0", "\x1b[5A"].iter().all(|it| !shown.contains(it)),
            "{shown:?}"
        );
    }
    let saved = site.client(&scene.server, &["logs", &run.id]).exits(0).stdout;
    assert_eq!(saved, "bar |  10% done!\nbar |  20% done! ***\nbar | 100%\n");
}
