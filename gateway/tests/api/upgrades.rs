//! A gateway beside one of the next release.

use std::time::Duration;

use porpoise_engine::Engine;
use porpoise_schema::keys::FORMAT_VERSION;
use porpoise_store::Store;
use tokio::time::{sleep, timeout};

use crate::site::{ADMIN, PATIENCE, Site, answer};

#[tokio::test]
async fn a_gateway_holds_back_the_next_format_until_it_is_told_to_finish_and_then_exits() {
    let site = Site::new().await;
    let call = async |method, path| answer(site.anonymous(method, path).bearer_auth(ADMIN)).await.1;
    let listed = async {
        while call("GET", "/v1/upgrade").await["gateways"][0]["url"] != site.url {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, listed).await.unwrap();

    let formats = FORMAT_VERSION..=FORMAT_VERSION + 1;
    let next = Engine::open_serving(Store::new(site.memory.clone()), "", formats).await.unwrap();
    let mut registration = next.upgrades.registration(1, "next".into(), String::new()).unwrap();
    registration.renew().await.unwrap();
    assert_eq!(call("GET", "/v1/upgrade").await["state"], "waiting");
    assert_eq!(call("POST", "/v1/upgrade/finish").await["state"], "starting");
    registration.renew().await.unwrap();
    let ended = timeout(PATIENCE, site.serving).await.unwrap().unwrap();
    assert!(ended.unwrap_err().to_string().contains("use a newer Porpoise"));
}
