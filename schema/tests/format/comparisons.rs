//! Where text meets a number.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{assert_mentions, evaluate, expressions::assert_values};

#[track_caller]
fn assert_hold(value: Value, conditions: &[&str]) {
    for condition in conditions {
        assert_eq!(evaluate(condition, value.clone()).as_deref(), Ok("true"), "{condition}");
    }
}

#[track_caller]
fn assert_fail(value: Value, expressions: &[&str], why: &str) {
    for expression in expressions {
        assert_mentions(evaluate(expression, value.clone()).expect_err(expression), why);
    }
}

#[test]
fn a_text_that_spells_a_number_is_compared_with_one_by_value() {
    assert_hold(
        json!("59010.0"),
        &[
            "params.v < 1000000 and 1000000 > params.v and params.v > 9",
            "params.v == 59010 and params.v <= 59010.0 and params.v >= 59010 and not params.v != 59010",
            "not '0.00' > 0 and '-0.0' == 0 and '0.1' == 0.1 and '-10' < -9.5",
            "'007' == 7 and '+7' == 7 and '7.' == 7 and '.5' == 0.5 and '1E3' == 1000 and '25e-1' == 2.5",
            "params.v in [1, 59010] and 59010 in [params.v] and params.v not in range(3)",
            "params.v is gt 9 and params.v is eq 59010 and params.v is in [59010] and params.v is le 59010",
            "[params.v, 1] == [59010, '1'] and {'a': params.v} == {'a': 59010} and ['10', 1] > [9, 2]",
            "['1'] != [1, 2] and ['1'] < [1, 2] and {'a': '1'} != {'b': 1}",
            "200 in {'200': 'ok'} and {'200': 'ok'}[200] == 'ok' and {200: 'ok'}['200'] == 'ok'",
            "2.5 in {'2.50': 1} and '-2.50' in {-2.5: 1} and '2.50000000000000000001' not in {2.5: 1}",
            "['a', 'b']['1'] == 'b' and ['a', 'b'][-1] == 'b' and ['a', 'b']['x'] is undefined",
            "params.v is even and '7' is odd and params.v is divisibleby 10 and '7.5' is not odd",
        ],
    );
}

#[test]
fn a_chain_compares_by_value_and_stops_at_its_first_false_link() {
    assert_hold(
        json!("10"),
        &[
            "9 < params.v <= 10 < '11' != 12 not in ['13']",
            "'9' < params.v < '100' and not 1 < params.v < 9",
            "1 < (5 if 7 < params.v < 20 else 0) < 6",
            "not params.v < 5 < 1 / 0",
        ],
    );
}

#[test]
fn no_digit_is_lost() {
    assert_hold(
        json!("9007199254740993"),
        &[
            "params.v > 9007199254740992 and params.v != 9007199254740992.0 and params.v > '9007199254740992'",
            "'0.30000000000000000001' > 0.3 and '1e-400' > 0",
            "'123456789012345678901234567890123456789012345.1' < '123456789012345678901234567890123456789012345.2'",
            "'12345678901234567.89' == 12345678901234567.89 and '-12345678901234567.89' < -12345678901234567.88",
            "'12345678901234567.89' in [12345678901234567.89] and 0.1 == 0.100000000000000000001",
            "(params.v ~ '.00') | int == 9007199254740993 and '-2.9' | int == -2 and '1.5e3' | int == 1500",
            "'ff' | int(base=16) == 255 and 'NaN' | int(7) == 7 and 'x' | int(default=7) == 7",
        ],
    );
    assert_fail(json!(1), &["'NaN' | int", "'inf' | int", "'1e40' | int"], "cannot be made an integer");
}

#[test]
fn decimals_are_ordered_as_their_values_are_however_they_are_spelled() {
    let mut random = StdRng::seed_from_u64(1);
    let mut draw = || {
        let thousandths = random.random_range(-30_i64..30) * 10_i64.pow(random.random_range(0..5));
        let (sign, size) = (if thousandths < 0 { "-" } else { "" }, thousandths.abs());
        let text = match random.random_range(0..3) {
            0 => format!("{thousandths}e-3"),
            1 => format!("{sign}0{}.{:03}0", size / 1000, size % 1000),
            _ => (thousandths as f64 / 1000.0).to_string(),
        };
        (thousandths, text)
    };
    for _ in 0..200 {
        let ((a, a_text), (b, b_text)) = (draw(), draw());
        let values = json!({ "a": a_text, "b": b_text, "n": b as f64 / 1000.0 });
        let found = "[params.v.a < params.v.b, params.v.a > params.v.n, params.v.n == params.v.a]";
        assert_eq!(
            evaluate(found, values.clone()),
            Ok(json!([a < b, a > b, a == b]).to_string()),
            "{values}"
        );
    }
}

#[test]
fn other_text_is_unequal_to_a_number_and_cannot_be_ordered_with_one() {
    for text in ["many", "", " 5", "1,000", "0x5", "NaN", "inf", "5e", ".", "-", "٥"] {
        assert_hold(json!(text), &["params.v != 5 and not params.v == 0 and params.v not in [5, 0]"]);
        let orders = [
            "params.v < 5",
            "5 >= params.v",
            "0 < 1 < params.v",
            "params.v is gt 5",
            "[params.v] | select('>', 5) | list",
            "[params.v] < [5]",
            "[params.v, 5] | max",
            "[5, params.v] | sort",
        ];
        assert_fail(json!(text), &orders, "is not a number, and cannot be ordered with one");
    }
    assert_fail(json!("5\n"), &["params.v > 1"], "`| trim`");
    assert_fail(json!("NaN"), &["params.v | float > 1", "'many' < 1"], "cannot be ordered");
}

#[test]
fn two_texts_are_equal_only_if_they_are_the_same() {
    assert_hold(
        json!("1.0"),
        &[
            "params.v != '1' and params.v not in ['1', '01'] and params.v is not eq '1' and '1' not in {'1.0': 1}",
            "params.v <= '1' and params.v >= '1' and '9' < '10'",
            "'10' < '9a' and 'B' < 'a' and '2030-01-09' < '2030-01-10'",
            "'.' in params.v and 1 in params.v and params.v is string and params.v != true",
        ],
    );
}

#[test]
fn filters_that_choose_and_order_go_by_value_and_keep_the_items_as_they_are() {
    assert_values(
        json!([{ "k": "b", "n": "10.0" }, { "k": "a", "n": "100" }, { "k": "B", "n": "9" }]),
        &[
            ("params.v | map(attribute='n') | sort", r#"["9","10.0","100"]"#),
            ("params.v | map(attribute='n') | max", "100"),
            ("params.v | map(attribute='n') | reject('lessthan', 10) | join(' ')", "10.0 100"),
            ("(params.v | min(attribute='n')).k", "B"),
            ("params.v | selectattr('n', 'ge', 10) | map(attribute='k') | join", "ba"),
            ("params.v | rejectattr('n', 'in', [10, 9]) | map(attribute='k') | join", "a"),
            ("params.v | sort(attribute='n', reverse=true) | map(attribute='k') | join", "abB"),
            ("params.v | sort(attribute='k, n') | map(attribute='n') | join(' ')", "100 9 10.0"),
            ("['10', 9.5, '-1', 11, '1e1'] | sort", r#"["-1",9.5,"10","1e1",11]"#),
            ("['n/a', '10', '', '9', 'A'] | sort", r#"["","9","10","A","n/a"]"#),
            ("['b', 'A', 'C'] | sort(case_sensitive=true) | join", "ACb"),
            ("['10', '', '9'] | max", "10"),
            ("[] | max | default('none')", "none"),
            ("{'a': '10', 'b': '9'} | dictsort(by='value')", r#"[["b","9"],["a","10"]]"#),
            ("{'10': 'x', '9': 1} | items | sort", r#"[["9",1],["10","x"]]"#),
            ("['1', 1, '1.0', 2, '2'] | unique", r#"["1","1.0",2]"#),
            ("range(50000) | max", "49999"),
        ],
    );
}

#[test]
fn arithmetic_on_text_is_never_a_wrong_number() {
    let five = || json!("5");
    assert_fail(five(), &["'5' * 2", "2 * ('2' ~ '.5')", "params.v * 2"], "convert a string");
    assert_fail(
        five(),
        &["params.v + 1", "params.v - 1", "params.v / 2", "[params.v] | sum"],
        "cannot evaluate",
    );
    assert_fail(five(), &["params.v + params.v > 20", "55 == '5' + '5'"], "has joined two texts");
    assert_hold(five(), &["params.v + '1' == '51' and '-' * 3 == '---' and (params.v | int) + 1 == '6'"]);
}

#[test]
fn looking_for_keys_costs_no_more_because_they_are_digits() {
    let known = Value::from_iter((0..1000).map(|id| (id.to_string(), true)));
    assert_values(
        known,
        &[
            ("range(2000) | map('string') | reject('in', params.v) | length", "1000"),
            ("range(1000) | select('in', params.v) | length", "1000"),
        ],
    );
}

#[test]
fn a_list_or_a_mapping_cannot_be_ordered_with_a_number() {
    assert_fail(json!(0), &["[1, 2] > 0", "1 <= {'a': 1}"], "cannot be ordered with a number");
}
