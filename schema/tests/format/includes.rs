use porpoise_schema::workflow::{self, Workflow};

use crate::{accept, assert_mentions, refuse};

/// The first file with those that it includes, or else its first problem, as `file:line: message`.
fn merged(files: &[(&str, &str)]) -> Result<Workflow, String> {
    let mut source = files[0].1.as_bytes().to_vec();
    let read =
        |path: &str| files.iter().find(|it| it.0 == path).map(|it| it.1.into()).ok_or(format!("no {path}"));
    let parsed = workflow::add_included(&mut source, read).and_then(|()| workflow::parse(&source));
    parsed.map_err(|problems| {
        let first = &problems.0[0];
        let (file, line) =
            workflow::locate_included(&source, first.line).unwrap_or((files[0].0.into(), first.line));
        format!("{file}:{line}: {}", first.message)
    })
}

#[test]
fn a_workflows_own_keys_win_and_then_those_of_the_later_file() {
    let own = "name: w\ninclude: [../common/a.yaml, b.yaml]\ntags: [own]\ntimeout:\ntasks: {t: {shell: x, retry: 1}}";
    let a = "include: [base.yaml]\npriority: low\ntimeout: 1h\ntags: [a]\nfiles: [lib]\ntasks: {t: {retry: 5, pool: db}}";
    let files = [
        ("w.yaml", own),
        ("../common/a.yaml", a),
        ("../common/base.yaml", "priority: lowest\ntimezone: Asia/Tokyo"),
        ("b.yaml", "priority: high"),
    ];
    let whole = "{name: w, priority: high, timezone: Asia/Tokyo, tags: [a, own], files: [../common/lib], \
        tasks: {t: {shell: x, retry: 1, pool: db}}}";
    assert_eq!(merged(&files), Ok(accept(whole)));

    let saved = files.map(|(path, text)| (path, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))));
    assert_eq!(merged(&saved.each_ref().map(|(path, text)| (*path, text.as_str()))), Ok(accept(whole)));
}

#[test]
fn a_problem_is_placed_in_the_file_that_has_it() {
    let own = ("w.yaml", "name: w\ninclude: [a.yaml]\ntasks: {t: {noop: }}");
    for (included, problem) in [
        ("\n\npriority: urgent", "a.yaml:3: "),
        ("include: [b.yaml]", "b.yaml:1: the includes form a circle: a.yaml -> b.yaml -> a.yaml"),
        ("name: other", "a.yaml:1: an included file cannot have a `name`"),
        ("[1]", "a.yaml:1: an included file must be a mapping"),
        ("\ninclude: [c.yaml]", "a.yaml:2: no c.yaml"),
        ("include: [/etc/passwd]", "a.yaml:1: bad path"),
    ] {
        assert_mentions(
            merged(&[own, ("a.yaml", included), ("b.yaml", "include: [a.yaml]")]).unwrap_err(),
            problem,
        );
    }
    assert_mentions(refuse(own.1), "the included file `a.yaml` is missing");
}
