use porpoise_proto::{AppendLogsRequest, FetchBlobRequest, dispatch_service_client::DispatchServiceClient};
use porpoise_store::{Direction, Store};
use serde_json::json;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_client::ServerReflectionClient};

use crate::site::{ADMIN, Site, answer, hello, with_token};

const READERS: &[&str] = &["viewer", "runner", "operator", "admin"];

/// The roles that may call an operation. One that is not named here fails the tests.
pub fn allowed(operation: &str) -> Option<&'static [&'static str]> {
    match operation {
        "live" | "ready" | "get_login" | "begin_login" | "finish_login" => None,
        "logout" => Some(READERS),
        "list_grants" | "set_grant" | "revoke_grant" => Some(&["admin"]),
        "list_all_grants"
        | "set_grant_on_all"
        | "revoke_grant_on_all"
        | "list_people"
        | "forget_person"
        | "revoke_sign_ins"
        | "list_sign_ins"
        | "revoke_sign_in" => Some(&["admin"]),
        "deliver" | "allow_sender" | "deliver_in_project" | "allow_sender_in_project" => None,
        "list_workflows" | "get_workflow" | "list_runs" | "get_run" | "list_tasks" | "get_task"
        | "list_attempts" | "get_logs" | "list_workers" | "get_store_stats" | "list_artifacts"
        | "get_blob" | "list_secrets" | "list_schedules" | "get_schedule" | "list_deliveries"
        | "list_actions" | "list_backfills" | "get_backfill" | "list_pools" | "get_pool" | "get_me"
        | "list_overviews" | "get_overview" | "get_graph" | "list_queues" | "list_approvals"
        | "get_metrics" | "list_projects" | "get_project" => Some(READERS),
        "list_versions" | "list_vars" | "get_var" | "list_channels" | "get_channel" | "list_alert_rules"
        | "get_alert_rule" | "search_logs" | "list_waiting" | "list_outlines" | "get_outline" => {
            Some(READERS)
        }
        "check_workflow" => Some(&READERS[2..]),
        "apply_workflows" | "roll_back_workflow" | "put_var" | "delete_var" | "test_channel"
        | "put_alert_rule" | "delete_alert_rule" => Some(&READERS[2..]),
        "get_state" | "get_trigger" | "list_calendars" | "get_calendar" | "list_assets" | "get_asset"
        | "list_asset_updates" => Some(READERS),
        "touch_asset" => Some(&READERS[1..]),
        "set_state" | "put_calendar" | "delete_calendar" | "delete_asset" => Some(&READERS[2..]),
        "put_channel" | "delete_channel" | "drain_worker" | "resume_worker" => Some(&["admin"]),
        "start_run" | "cancel_run" | "approve_task" | "reject_task" | "pause_run" | "resume_run"
        | "retry_run" | "mark_task" | "start_backfill" | "cancel_backfill" => Some(&READERS[1..]),
        "apply_workflow" | "delete_workflow" | "put_blob" | "has_blob" | "put_secret" | "delete_secret"
        | "enable_schedule" | "disable_schedule" | "set_pool" | "delete_pool" => Some(&READERS[2..]),
        "create_token" | "list_tokens" | "revoke_token" | "backup" | "restore" | "rekey" | "get_upgrade"
        | "finish_upgrade" | "set_project" | "delete_project" | "list_audit" => Some(&["admin"]),
        other => panic!("{other} has no access rule"),
    }
}

/// Tokens that no route may accept: none, another install's, and a revoked one.
async fn worthless_tokens(site: &Site) -> [String; 3] {
    let revoked = site.token("gone", "admin", &[]).await;
    assert_eq!(answer(site.anonymous("DELETE", "/v1/tokens/gone").bearer_auth(&revoked)).await.0, 204);
    [String::new(), Site::new().await.token("admin", "admin", &[]).await, revoked]
}

#[tokio::test]
async fn every_route_admits_exactly_its_roles() {
    let site = Site::with_issuer(porpoise_store::Memory::new(0), None).await;
    let worthless = worthless_tokens(&site).await;
    let mut tokens = Vec::new();
    for role in ["worker", "viewer", "runner", "operator", "admin"] {
        tokens.push((role, site.token(role, role, &[]).await));
    }
    let (_, document) = answer(site.anonymous("GET", "/openapi.json")).await;
    let mut operations = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            operations += 1;
            let path = path.replace("{name}", "default").replace(['{', '}'], "");
            let request = || site.anonymous(&method.to_uppercase(), &path);
            let Some(roles) = allowed(operation["operationId"].as_str().unwrap()) else {
                // There is neither a webhook nor a provider.
                let is_absent = path.starts_with("/hooks/") || method == "post";
                assert_eq!(answer(request()).await.0, if is_absent { 404 } else { 200 });
                continue;
            };
            assert_eq!(answer(request()).await.0, 401, "{method} {path}");
            for token in &worthless {
                assert_eq!(answer(request().bearer_auth(token)).await.0, 401, "{method} {path}");
            }
            for (role, token) in &tokens {
                let status = answer(request().bearer_auth(token)).await.0;
                let expected: &[u16] = if roles.contains(role) { &[200, 201, 400, 404, 409] } else { &[403] };
                assert!(expected.contains(&status), "{method} {path} as {role}: {status}");
            }
        }
    }
    assert!(operations > 20);
}

#[tokio::test]
async fn grpc_admits_only_workers_and_administrators() {
    let site = Site::new().await;
    let mut refused = Vec::from(worthless_tokens(&site).await.map(|token| (token, Code::Unauthenticated)));
    for role in ["viewer", "runner", "operator"] {
        refused.push((site.token(role, role, &[]).await, Code::PermissionDenied));
    }
    let mut client = DispatchServiceClient::new(site.channel().await);
    for (token, code) in refused {
        assert_eq!(site.attach(&token, hello(1, &["default"])).await.err().unwrap().code(), code);
        assert_eq!(
            client.append_logs(with_token(AppendLogsRequest::default(), &token)).await.unwrap_err().code(),
            code
        );
        assert_eq!(
            client.fetch_blob(with_token(FetchBlobRequest::default(), &token)).await.unwrap_err().code(),
            code
        );
    }
    assert_eq!(site.get("/v1/workers").await["items"], json!([]));

    assert!(HealthClient::new(site.channel().await).check(HealthCheckRequest::default()).await.is_ok());
    let mut reflection = ServerReflectionClient::new(site.channel().await);
    let mut ask = async |token| {
        let request = with_token(futures::stream::empty::<ServerReflectionRequest>(), token);
        reflection.server_reflection_info(request).await?.into_inner().message().await
    };
    assert!(ask("").await.is_err());
    assert_eq!(ask(ADMIN).await.unwrap(), None);
}

#[tokio::test]
async fn a_worker_token_serves_only_its_groups_until_it_is_revoked() {
    let site = Site::new().await;
    let token = site.token("etl", "worker", &["etl"]).await;
    for groups in [&["default"][..], &["etl", "gpu"]] {
        assert_eq!(site.attach(&token, hello(1, groups)).await.err().unwrap().code(), Code::PermissionDenied);
    }
    let mut worker = site.attach(&token, hello(1, &["default", "etl"])).await.unwrap();
    assert_eq!(site.get("/v1/workers").await["items"][0]["groups"], json!(["etl"]));

    answer(site.call("DELETE", "/v1/tokens/etl")).await;

    assert_eq!(worker.next().await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_secret_is_shown_once_and_never_stored() {
    let site = Site::new().await;
    let secret = site.token("ci", "operator", &[]).await;
    assert_eq!(
        answer(site.call("POST", "/v1/tokens").json(&json!({"name": "ci", "role": "admin"}))).await.0,
        409
    );
    let listed = site.get("/v1/tokens").await;
    assert_eq!((&listed["items"][0]["role"], listed["items"][0].get("token")), (&json!("operator"), None));

    let store = Store::new(site.memory.clone());
    let pairs = store
        .transact(|tx| async move { tx.range(vec![]..vec![0xff], 1000, Direction::Forward).await })
        .await
        .unwrap();
    let stored: Vec<u8> = pairs.into_iter().flat_map(|(key, value)| [key, value].concat()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("ci") && !stored.contains(&secret) && !stored.contains(ADMIN));
}
