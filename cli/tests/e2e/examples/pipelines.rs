//! The examples that are a team's whole job.

use porpoise_schema::api::Run;
use porpoise_schema::{RunState, TaskState};
use porpoise_testbed::Server;
use reqwest::Method;
use serde_json::{Value, json};

use super::{EXAMPLES, run, states};
use crate::email::Inbox;
use crate::harness::{Api, Mock, Played, Scene, answer, assert_contains, wait_for, wait_until};

#[test]
fn elt_pages_waits_and_loads_and_its_two_tables_start_the_marts() {
    let Some((postgres, inbox)) =
        Server::postgres("the ELT example", None).zip(Inbox::new("the ELT example"))
    else {
        return;
    };
    let shop = Mock::new(|path, connection| {
        let order = |id, currency, amount| json!({"id": id, "currency": currency, "amount": amount});
        let page = match path {
            "/orders?after=0" => {
                json!({"orders": [order(1, "USD", 10.5), order(2, "GBP", 4.0)], "next": "/orders?page=2"})
            }
            "/orders?page=2" => json!({"orders": [order(3, "USD", 1.5)], "next": null}),
            "/orders?after=3" => json!({"orders": [order(4, "CHF", 9.0)], "next": null}),
            _ => json!({"orders": [], "next": null}),
        };
        answer(connection, "200 OK", page.to_string());
    });
    let scene = inbox.scene();
    let (api, client) = (scene.server.api(), |line: &str| {
        scene.site.client(&scene.server, &Vec::from_iter(line.split(' '))).exits(0).stdout
    });
    scene.secret("warehouse", &postgres.url);
    client(&format!("apply {EXAMPLES}/elt"));
    client("schedule off elt");
    let start =
        || api.start("elt", json!({"params": {"api": shop.url, "inbox": scene.site.path("inbox")}})).id;
    let marts = |count| {
        let newest = || Some(api.list::<Run>("/v1/runs?workflow=marts")).filter(|all| all.len() == count);
        Played { id: wait_for("the marts", newest).remove(0).id, api: api.clone() }.ended()
    };

    let first = start();
    api.wait_for_task(&first, "load_orders", TaskState::Succeeded);
    wait_until("a try", || client(&format!("why {first}")).contains("not yet after"));
    assert_contains(&client("why marts"), "waiting for an update of rates (produced by elt)");
    scene.site.write("inbox/rates.csv", "\u{feff}Currency,TO_EUR\r\nUSD,0.5\r\nGBP,1.25\r\n");
    assert_eq!(api.wait(&first).state, RunState::Succeeded);
    let built = api.run(&marts(1).id);
    assert_eq!(
        (built.state, &*built.trigger, json!(built.outputs)),
        (RunState::Succeeded, "asset", json!({"currencies": 2}))
    );
    assert_eq!(inbox.latest()["Subject"], "Revenue in 2 currencies");
    assert_eq!(
        inbox.attachments(),
        [("revenue.csv".into(), "currency,orders,eur\nGBP,1,5.00\nUSD,2,6.00\n".into())]
    );
    assert_eq!(api.attempts(&first, "landed").len(), 1);

    // The next run asks only for what is new, and that has no rate.
    assert_eq!(api.wait(&start()).state, RunState::Succeeded);
    marts(2).assert_failed("check", r#"{"currency":"CHF","orders":1}"#);
    assert_eq!(api.wait(&start()).state, RunState::Succeeded);
    assert_eq!(shop.requests("GET /orders?after=4").len(), 1);
    assert_eq!(api.get("/v1/workflows/elt/state").json::<Value>()["values"], json!({"newest": 4}));
    assert_eq!(api.get("/v1/assets/revenue").json::<Value>()["updates"], 1);
}

#[test]
fn one_customers_failure_holds_up_no_other_and_the_scores_are_gathered() {
    let ended: Value = run("customers.py", &["--json"]).exits(0).json();
    assert_eq!(ended["outputs"], json!({"errors": {"north": 1.0, "new": null, "south": 0.0}}), "{ended:#}");
    assert_eq!(
        states(&ended, &["forecast[0]", "forecast[1]", "forecast[2]"]),
        json!(["succeeded", "failed", "succeeded"])
    );
    let shown = run("customers.py", &[]).exits(0).stdout;
    assert_contains(&shown, "forecast[1]/train");
    assert_contains(&shown, "1 month of history is too little");
}

#[test]
fn the_month_ends_on_its_last_business_day_once_two_agree() {
    let Scene { server, site } = &Scene::new();
    let (api, client) =
        (server.api(), |line: &str| site.client(server, &Vec::from_iter(line.split(' '))).exits(0));
    client(&format!("calendar set office {EXAMPLES}/month-end/holidays.csv"));
    client(&format!("apply {EXAMPLES}/month-end"));
    client("schedule off month-end");
    let preview =
        client(&format!("schedule preview {EXAMPLES}/month-end/month-end.yaml --after 2030-11-01 --count 3"));
    assert_eq!(preview.stdout, "Fri 2030-11-29T18:00:00+01:00\nMon 2030-12-30T18:00:00+01:00\n");
    assert_contains(&preview.stderr, "has run out");

    client("backfill month-end --from 2026-04-01 --to 2026-05-15");
    let run = wait_for("the run", || api.list::<Run>("/v1/runs?workflow=month-end").pop());
    assert_eq!(run.time.to_string(), "2026-04-30T16:00:00Z");
    api.wait_for_task(&run.id, "sign_off", TaskState::Waiting);
    for name in ["controller", "treasurer"] {
        assert_contains(&client(&format!("why {}", run.id)).stdout, "Close 2026-04 with a balance of 0.00?");
        let new = api.request(Method::POST, "/v1/tokens").json(&json!({"name": name, "role": "runner"}));
        let own = Api::new(&server.url, api.send(new).ok().json::<Value>()["token"].as_str().unwrap());
        own.send(own.request(Method::POST, &format!("/v1/runs/{}/tasks/sign_off/approve", run.id))).ok();
    }
    api.wait(&run.id);
    assert_eq!(json!(api.run(&run.id).outputs), json!({"approvers": ["controller", "treasurer"]}));
    assert_eq!(api.logs(&run.id, "close"), "2026-04 is closed, and is paid on 2026-05-05\n");
}
