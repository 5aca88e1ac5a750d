//! Each limit of a file, met exactly and passed by one.

use porpoise_schema::expr;
use porpoise_schema::workflow::*;
use serde_json::{Map, json};

use crate::graphs::{file, task};
use crate::{accept, assert_mentions, file_with, printing, refuse};

const SMALL: &str = "name: w\ntasks: {a: {noop: {}}}\n";

#[track_caller]
fn assert_limit(limit: usize, message: &str, file_of: impl Fn(usize) -> String) {
    accept(&file_of(limit));
    assert_mentions(refuse(&file_of(limit + 1)), message);
}

#[test]
fn file_size() {
    let head = "name: w\ntasks:\n  a:\n    shell: |\n      ";
    assert_limit(MAX_SOURCE_BYTES, "limited to 16 MiB", |size| {
        head.to_owned() + &"x".repeat(size - head.len())
    });
}

#[test]
fn nesting() {
    let nested = |depth: usize, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    assert_limit(MAX_NESTING, "nest 32 deep", |depth| format!("{SMALL}x-a: {}", nested(depth - 1, "")));
    assert_limit(MAX_NESTING, "nest 32 deep", |depth| {
        format!("{SMALL}x-a: &a {}\nx-b: {}", nested(20, ""), nested(depth - 21, "*a"))
    });
    assert_mentions(refuse(&"[".repeat(1_000_000)), "nest 32 deep");
    assert_mentions(refuse(&"- ".repeat(1_000_000)), "nest 32 deep");
}

#[test]
fn keys_and_values_behind_aliases() {
    assert_limit(MAX_NODES, "4000000 keys and values", |nodes| {
        // SMALL has 9 nodes, `x-a` adds 1001, and `x-b` adds 2 and its items.
        let items = nodes - 1012;
        format!(
            "{SMALL}x-a: &a [{}]\nx-b: [{}{}]",
            "0,".repeat(999),
            "*a,".repeat(items / 1000),
            "0,".repeat(items % 1000)
        )
    });
    let doubling: String = (1..64).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_mentions(refuse(&format!("{SMALL}x-0: &a0 []\n{doubling}")), "aliases written out");
    assert_mentions(refuse(&format!("{SMALL}x-a: &a [*a]")), "inside its own anchor");
}

#[test]
fn text_behind_aliases() {
    assert_limit(MAX_EXPANDED_BYTES, "32 MiB with its aliases", |size| {
        let text = size - "namewtasksanoopx-ax-b".len();
        format!(
            "{SMALL}x-a: &a {}\nx-b: [{}'{}']",
            "x".repeat(1 << 16),
            "*a,".repeat((text >> 16) - 1),
            "x".repeat(text % (1 << 16))
        )
    });
}

#[test]
fn text_behind_defaults() {
    assert_limit(MAX_EXPANDED_BYTES >> 12, "32 MiB with its `defaults`", |tasks| {
        file((0..tasks).map(|n| task(n, [], []))) + "defaults:\n  description: " + &"x".repeat(1 << 12)
    });
}

#[test]
fn tasks_in_one_line_of_json() {
    assert_limit(MAX_TASKS, "limited to 200000 tasks", |tasks| {
        let tasks: Vec<_> = (0..tasks).map(|n| format!(r#""{n}":{{"noop":{{}}}}"#)).collect();
        format!(r#"{{"name":"w","tasks":{{{}}}}}"#, tasks.join(","))
    });
}

#[test]
fn needs() {
    assert_limit(MAX_NEEDS, "1000000 needs", |needs| {
        let sources = (0..1000).map(|n| task(n, [], []));
        let readers = (0..needs / 1000).map(|n| format!("  u{n}: {{noop: {{}}}}\n"));
        let all: Vec<_> = (0..1000).map(|n| format!("t{n}")).collect();
        file(sources.chain(readers).chain([task(1000, 0..needs % 1000, [])]))
            + &format!("defaults: {{needs: [{}]}}", all.join(","))
    });
}

#[test]
fn tasks_that_one_condition_names() {
    assert_limit(MAX_READS, "may name 64 tasks", |reads| {
        file((0..reads).map(|n| task(n, [], [])).chain([task(reads, 0..reads, 0..reads)]))
    });
}

#[test]
fn a_condition_with_its_padding() {
    assert_limit(expr::MAX_BYTES, "4096 bytes", |size| {
        file_with(json!({ "noop": {}, "if": format!("{:size$}", "${{ true }}") }))
    });
}

#[test]
fn params() {
    assert_limit(MAX_PARAMS, "256 params", |count| {
        let params: Map<_, _> = (0..count).map(|n| (format!("p{n}"), json!(n))).collect();
        format!("{SMALL}params: {}", json!(params))
    });
    assert_limit(MAX_PARAMS_BYTES, "64 KiB", |size| {
        format!("{SMALL}params:\n  p: {}", "x".repeat(size - r#"{"p":""}"#.len()))
    });
}

#[test]
fn a_description() {
    assert_limit(4096, "a description is over the limit of 4 KiB", |bytes| {
        format!("name: w\ndescription: {}\ntasks: {{a: {{noop: {{}}}}}}", "x".repeat(bytes))
    });
}

#[test]
fn retries() {
    assert_limit(MAX_RETRIES as usize, "1000000 retries", |times| {
        file_with(json!({ "noop": {}, "retry": times }))
    });
}

#[test]
fn a_literal_variable() {
    assert_limit(MAX_VARIABLE_BYTES, "128 KiB", |size| {
        file_with(json!({ "shell": "true", "env": { "A": "x".repeat(size - "A=\0".len()) } }))
    });
}

#[test]
fn expressions() {
    let script = |text: String| file_with(json!({ "shell": text }));
    assert_limit(MAX_EXPRESSIONS, "256 expressions", |count| script("${{ 1 }}".repeat(count)));
    assert_limit(expr::MAX_BYTES, "4096 bytes", |size| {
        script(format!("${{{{'{}'}}}}", "x".repeat(size - 2)))
    });
    assert_limit(expr::MAX_NESTING, "nest 16 deep", |depth| {
        script(format!("${{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth)))
    });
    assert_limit(expr::MAX_DEPTH, "chain 100 operations", |depth| {
        script(format!("${{{{ 1{} }}}}", "|abs".repeat(depth)))
    });
}

#[test]
fn the_longest_chains_that_fit_in_an_expression_are_refused_without_overflowing_the_stack() {
    for (before, after) in [
        ("-", ""),
        ("not ", ""),
        ("", "+1"),
        ("", ".a"),
        ("", "|abs"),
        ("", "**1"),
        ("1 if 1 else ", ""),
        ("", "[0]"),
    ] {
        let times = 4000 / (before.len() + after.len());
        let problem =
            refuse(&file_with(printing(&format!("{}params{}", before.repeat(times), after.repeat(times)))));
        assert_mentions(problem, "expression");
    }
}
