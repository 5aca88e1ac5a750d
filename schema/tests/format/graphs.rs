use std::collections::BTreeSet;

use porpoise_schema::workflow;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::{accept, assert_mentions, refuse};

/// The line of the task `t{index}`, whose `if` names the tasks in `reads`.
pub fn task(
    index: usize,
    needs: impl IntoIterator<Item = usize>,
    reads: impl IntoIterator<Item = usize>,
) -> String {
    let needs: Vec<_> = needs.into_iter().map(|need| format!("t{need}")).collect();
    let reads: Vec<_> = reads.into_iter().map(|read| format!("tasks.t{read}.state == 'failed'")).collect();
    let condition = if reads.is_empty() { String::new() } else { format!(", if: {}", reads.join(" or ")) };
    format!("  t{index}: {{noop: {{}}, needs: [{}]{condition}}}\n", needs.join(","))
}

pub fn file(tasks: impl IntoIterator<Item = String>) -> String {
    format!("name: w\ntasks:\n{}", tasks.into_iter().collect::<String>())
}

#[test]
fn a_cycle_is_named_without_the_tasks_that_lead_to_it() {
    let problem = refuse(&file([task(0, [1], []), task(1, [2], []), task(2, [3], []), task(3, [1], [])]));
    assert_eq!((problem.line, problem.column), (4, 26));
    assert_eq!(problem.message, "the tasks form a cycle: t1 -> t2 -> t3 -> t1");
    assert_eq!(refuse(&file([task(0, [0], [])])).message, "the tasks form a cycle: t0 -> t0");
}

#[test]
fn a_cycle_through_100_000_tasks_is_named_briefly() {
    let problem = refuse(&file((0..100_000).map(|n| task(n, [(n + 1) % 100_000], []))));
    assert_mentions(problem.message, "t18 -> t19 -> (99980 more) -> t0");
}

#[test]
fn a_chain_of_100_000_tasks_may_read_far_back() {
    let workflow =
        accept(&file((0..100_000_usize).rev().map(|n| task(n, n.checked_sub(1), (n > 0).then_some(n / 2)))));
    assert_eq!(workflow.tasks[0].condition.as_ref().unwrap().reads(), [50_000]);
}

#[test]
fn a_fan_out_of_100_000_joins_in_one_task() {
    let middle = (1..=100_000).map(|n| task(n, [0], []));
    let workflow =
        accept(&file([task(0, [], [])].into_iter().chain(middle).chain([task(100_001, 1..=100_000, [0])])));
    assert_eq!(workflow.tasks[100_001].needs.len(), 100_000);
}

#[test]
fn an_unknown_default_need_is_not_looked_for_once_for_every_task() {
    let tasks = file((0..100_000).map(|n| format!("  t{n}: {{noop: {{}}}}\n")));
    assert_eq!(refuse(&(tasks + "defaults: {needs: [setup]}")).message, "unknown task `setup`");
}

#[test]
fn stacked_diamonds_may_read_both_sides_of_an_earlier_one() {
    let tasks = (0..30_001).map(|n| match n % 3 {
        _ if n == 0 => task(0, [], []),
        0 => task(n, [n - 2, n - 1], if n > 3 { vec![n - 5, n - 4] } else { vec![] }),
        side => task(n, [n - side], []),
    });
    assert_eq!(accept(&file(tasks)).tasks[30_000].condition.as_ref().unwrap().reads(), [29_995, 29_996]);
}

#[test]
fn exactly_the_ancestors_may_be_read_in_random_graphs() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = random.random_range(2..300);
        let (mut ancestors, mut lines, mut strangers) =
            (Vec::<BTreeSet<usize>>::new(), Vec::new(), BTreeSet::new());
        for index in 0..count {
            let needs: Vec<_> =
                (0..random.random_range(0..4).min(index)).map(|_| random.random_range(0..index)).collect();
            let own: BTreeSet<_> =
                needs.iter().flat_map(|&need| ancestors[need].iter().copied().chain([need])).collect();
            let mut reads: Vec<_> = own.iter().copied().collect();
            reads.shuffle(&mut random);
            reads.truncate(5);
            let other = random.random_range(0..count);
            if strangers.len() < 15 && random.random_bool(0.05) && !own.contains(&other) {
                reads.push(other);
                strangers.insert(format!("`t{other}` is not an ancestor of the task `t{index}`"));
            }
            lines.push(task(index, needs, reads));
            ancestors.push(own);
        }
        lines.shuffle(&mut random);
        let problems =
            workflow::parse(file(lines).as_bytes()).err().map_or(Vec::new(), |problems| problems.0);
        assert_eq!(
            problems.into_iter().map(|problem| problem.message).collect::<BTreeSet<_>>(),
            strangers,
            "seed {seed}"
        );
    }
}
