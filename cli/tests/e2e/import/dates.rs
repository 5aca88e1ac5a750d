//! Dates, and the windows of dependents.

use jiff::{Timestamp, ToSpan};
use porpoise_schema::{RunState, TaskState};
use serde_json::json;

use super::exports::{Flow, Shape, code, flow, shell, task};
use super::{move_in, play, start};
use crate::harness::Scene;

const DATES: &[(&str, &str)] = &[
    ("$[yyyyMMdd]", "20220826"),
    ("$[yyyy-MM-dd HH:mm:ss]", "2022-08-26 14:05:09"),
    ("$[yyyy-MM-dd-1]", "2022-08-25"),
    ("$[yyyyMMdd+7*1]", "20220902"),
    ("$[yyyyMMdd-7*2]", "20220812"),
    ("$[HHmmss+1/24]", "150509"),
    ("$[HHmmss-25/24/60]", "134009"),
    ("$[yyyyMMddHH-15/24]", "2022082523"),
    ("$[yyyyMM01]", "20220801"),
    ("$[yyyy-MM-01]", "2022-08"),
    ("$[yyyyMMdd-1-1]", "20220825-1"),
    ("$[add_months(yyyyMMdd,-1)]", "20220726"),
    ("$[add_months(yyyy-MM,12*1)]", "2023-08"),
    ("$[add_months(yyyyMMdd,-1+2)]", "20220526"),
    ("$[month_begin(yyyyMMdd,1)]", "20220802"),
    ("$[month_end(yyyyMMdd, -1)]", "20220830"),
    ("$[week_begin(yyyyMMdd,0)]", "20220822"),
    ("$[week_end(yyyyMMdd,-1)]", "20220827"),
    ("$[timestamp(yyyyMMddHHmmss)]", "1661493909"),
    ("$[timestamp(yyyyMMdd000000)]", "1661443200"),
    ("$[this_day(yyyy-MM-dd)]", "2022-08-26"),
    ("$[last_day(yyyyMMdd)]", "20220825"),
    ("$[year_week(yyyy-MM-dd)]", "2022-34"),
    ("$[year_week(yyyyMMdd,5)]", "202235"),
    ("$[month_first_day(yyyy-MM-dd,-1)]", "2022-07-01"),
    ("$[month_last_day(yyyyMMdd,-1)]", "20220731"),
    ("$[week_first_day(yyyy-MM-dd,-1)]", "2022-08-15"),
    ("$[week_last_day(yyyyMMdd,0)]", "20220828"),
    ("$[timestamp(month_begin(yyyyMMdd000000,0))]", "1659283200"),
    (
        "$[week_end(HHmm,0)] $[yy/M/d] $[yyyy年MM月] $[dd%] $[EEE, MMM d]",
        "1405 22/8/26 2022年08月 26% Fri, Aug 26",
    ),
    ("${system.biz.date} ${system.biz.curdate} ${system.datetime}", "20220825 20220826 20220826140509"),
    (
        "$[i+1] $[0] $[month_begin(yyyyMMdd)] $[yyyy-1/0] $[",
        "$[i+1] $[0] $[month_begin(yyyyMMdd)] $[yyyy-1/0] $[",
    ),
];

fn printing<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    format!("cat <<'END'\n{}\nEND", Vec::from_iter(lines).join("\n"))
}

#[test]
fn every_form_of_date_has_its_value() {
    let scene = Scene::new();
    for shape in Shape::ALL {
        let run = play(&scene, flow(shape, "w", [shell("t", &printing(DATES.iter().map(|row| row.0)))]));
        assert_eq!(
            Vec::from_iter(run.log("t").lines()),
            Vec::from_iter(DATES.iter().map(|row| row.1)),
            "{shape:?}"
        );
    }
}

#[test]
fn an_offset_is_exact_across_a_change_of_the_clocks_and_months_are_clamped() {
    let (scene, script) =
        (Scene::new(), "echo $[yyyy-MM-dd HH:mm-1] $[add_months(MMdd,-1)] $[year_week(yyyy-MM,7)]");
    let schedule = json!({"crontab": "0 0 2 * * ? *", "timezoneId": "Europe/Berlin"});
    move_in(&scene, &[Flow { schedule, ..flow(Shape::V3_2, "w", [shell("t", script)]) }], &[]);
    let api = scene.server.api();
    let run = api.wait(&api.start("w", json!({"time": "2030-03-31T08:00:00+02:00"})).id);
    assert_eq!(api.logs(&run.id, "t"), "2030-03-30 07:00 0228 2030-14\n");
}

/// Each with the start of its first period, the hours in one, and their number.
const WINDOWS: &[(&str, &str, i64, i64)] = &[
    ("currentHour", "08-26T14", 1, 1),
    ("last1Hour", "08-26T13", 1, 1),
    ("last2Hours", "08-26T12", 1, 2),
    ("last3Hours", "08-26T11", 1, 3),
    ("last24Hours", "08-25T01", 1, 24),
    ("today", "08-26T00", 24, 1),
    ("last1Days", "08-25T00", 24, 1),
    ("last2Days", "08-24T00", 24, 2),
    ("last3Days", "08-23T00", 24, 3),
    ("last7Days", "08-19T00", 24, 7),
    ("thisWeek", "08-22T00", 24, 5),
    ("lastWeek", "08-15T00", 24, 7),
    ("lastMonday", "08-15T00", 24, 1),
    ("lastTuesday", "08-16T00", 24, 1),
    ("lastWednesday", "08-17T00", 24, 1),
    ("lastThursday", "08-18T00", 24, 1),
    ("lastFriday", "08-19T00", 24, 1),
    ("lastSaturday", "08-20T00", 24, 1),
    ("lastSunday", "08-21T00", 24, 1),
    ("thisMonth", "08-01T00", 24, 26),
    ("thisMonthBegin", "08-01T00", 24, 1),
    ("thisMonthEnd", "08-01T00", 24, 1),
    ("lastMonth", "07-01T00", 24, 31),
    ("lastMonthBegin", "07-01T00", 24, 1),
    ("lastMonthEnd", "07-31T00", 24, 1),
];

fn waiting_for(shape: Shape, name: &str, upstream: &str, on: Option<&str>, window: &str) -> Flow {
    let item = match shape < Shape::V2_0 {
        true => {
            json!({"projectName": "p", "definitionName": upstream, "definitionId": 9, "depTasks": on.unwrap_or("ALL"), "dateValue": window})
        }
        false => {
            json!({"definitionCode": code(upstream), "depTaskCode": on.map_or(0, code), "dateValue": window})
        }
    };
    let dependence =
        json!({"relation": "AND", "dependTaskList": [{"relation": "OR", "dependItemList": [item]}]});
    flow(shape, name, [task("wait", "DEPENDENT", json!({"dependence": dependence}))])
}

#[test]
fn every_window_needs_its_first_and_its_last_period_and_no_other() {
    let scene = Scene::new();
    let (api, mut cases, mut flows) = (scene.server.api(), Vec::new(), Vec::new());
    for (&(window, first, hours, count), number) in WINDOWS.iter().zip(0..) {
        for (missing, side) in [(0, "first"), (count - 1, "last")] {
            let (name, shape) = (format!("{window}-{side}"), Shape::ALL[(number + flows.len() / 2) % 5]);
            let upstream = format!("{name}-upstream");
            flows.push(flow(shape, &upstream, [shell("t", "false").disabled()]));
            flows.push(waiting_for(shape, &name, &upstream, None, window));
            let first: Timestamp = format!("2022-{first}:30:00+08:00").parse().unwrap();
            cases.push((
                name,
                upstream,
                Vec::from_iter((0..count).map(|at| first + (at * hours).hours())),
                missing,
            ));
        }
    }
    move_in(&scene, &flows, &[]);
    for (name, upstream, mut times, missing) in cases {
        let succeed = |time: Timestamp| api.wait(&api.start(&upstream, json!({"time": time})).id);
        let missing = times.remove(missing as usize);
        times.into_iter().for_each(|time| _ = succeed(time));
        let run = start(&scene, &name, json!({}));
        assert_eq!(run.task("wait").state, TaskState::Waiting, "{name}");
        succeed(missing);
        assert_eq!(api.wait(&run.id).state, RunState::Succeeded, "{name}");
    }
}

#[test]
fn a_dependent_follows_a_named_task_and_fails_with_its_upstream() {
    let scene = Scene::new();
    for shape in Shape::ALL {
        let upstream = format!("up/{shape:?}");
        let tasks = [shell("good/one", "true"), shell("bad", "false")];
        let [on_task, on_run] = [("on-task", Some("good/one")), ("on-run", None)]
            .map(|(name, on)| waiting_for(shape, name, &upstream, on, "today"));
        move_in(&scene, &[on_task, on_run, flow(shape, &upstream, tasks)], &[]);
        let runs =
            ["on-task", "on-run", &upstream.replace('/', "_")].map(|name| start(&scene, name, json!({})));
        let states = runs.map(|run| run.api.wait(&run.id).state);
        assert_eq!(states, [RunState::Succeeded, RunState::Failed, RunState::Failed], "{shape:?}");
    }
}
