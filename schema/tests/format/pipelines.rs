//! What is refused of groups, assets, state and the keys of `sql` and `email`.

use crate::{accept, assert_mentions, refuse};

#[test]
fn each_fault_is_named() {
    for (keys, expected) in [
        ("triggered_by: a, tasks: {t: {noop: {}, produces: a}}", "each run would trigger the next"),
        ("triggered_by: {all: [a], any: [b]}, tasks: {t: {noop: {}}}", "`all` or `any`"),
        ("outputs: {run_id: 1}, tasks: {t: {noop: {}}}", "reserved"),
        ("outputs: {n: '${{ tasks.absent.outputs.n }}'}, tasks: {t: {noop: {}}}", "absent"),
        ("tasks: {t: {shell: 'echo ${{ state.n }}'}}", "state"),
        ("tasks: {t: {noop: {}, poll: 0s}}", "must wait"),
        ("tasks: {o: {noop: {}}, g: {tasks: {t: {shell: 'echo ${{ tasks.o.outputs.n }}'}}}}", "o"),
        ("tasks: {g: {tasks: {t: {noop: {}}}}, u: {needs: [t], noop: {}}}", "t"),
        ("tasks: {g: {tasks: {t: {shell: 'echo ${{ item }}'}}}}", "item"),
        ("tasks: {t: {sql: {connection: c, query: select 1, file: a.sql}}}", "`query` or a `file`"),
        (
            "tasks: {g: {for_each: [1], workdir: '/${{ item }}', tasks: {t: {for_each: [2], shell: x}}}}",
            "groups.NAME.item",
        ),
        (
            "tasks: {a: {noop: {}}, g: {needs: [a], env: {V: '${{ tasks.a.state }}'}, tasks: {a: {noop: {}}, b: {needs: [a], shell: x}}}}",
            "the task `a` within the group",
        ),
        ("tasks: {t: {sql: {connection: c, load: a.csv}}}", "table"),
        ("tasks: {t: {email: {connection: c, subject: s}}}", "to"),
        ("schedule: {cron: '@daily', business_day: 0}, tasks: {t: {noop: {}}}", "business"),
    ] {
        assert_mentions(refuse(&format!("{{name: w, {keys}}}")), expected);
    }
}

#[test]
fn groups_nest_eight_deep() {
    let nested = |depth| {
        let tasks = (0..depth)
            .fold("{t: {noop: {}}}".to_owned(), |inner, at| format!("{{g{at}: {{tasks: {inner}}}}}"));
        format!("{{name: w, tasks: {tasks}}}")
    };
    accept(&nested(8));
    assert_mentions(refuse(&nested(9)), "8");
}
