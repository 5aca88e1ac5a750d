//! `porpoise upgrade`.

use porpoise_schema::api::{Upgrade, UpgradeState};
use porpoise_schema::keys::FORMAT_VERSION;

use crate::harness::{Site, assert_contains, wait_until};

#[test]
fn an_embedded_store_has_nothing_to_finish() {
    let site = Site::embedded();
    let gateway = site.gateway(&[]);
    for args in [&["upgrade"][..], &["upgrade", "finish"]] {
        let shown = site.client(&gateway, args).exits(0);
        assert_contains(&shown.stdout, &format!("in format {FORMAT_VERSION}, and no gateway knows a newer"));
    }
    assert_contains(&site.client(&gateway, &["upgrade", "begin"]).exits(2).stderr, "finish");
}

#[test]
fn gateways_of_a_cluster_are_listed_until_they_stop() {
    let Some(site) = Site::on_cluster("registered gateways") else { return };
    let [mut first, second] = [(); 2].map(|()| site.gateway(&[]));
    let status = || -> Upgrade {
        serde_json::from_str(&site.client(&second, &["upgrade", "--json"]).exits(0).stdout).unwrap()
    };
    wait_until("both gateways", || status().gateways.len() == 2);
    assert_contains(&site.client(&second, &["upgrade"]).exits(0).stdout, &first.url);
    first.terminate().exits(0);
    let Upgrade { format, state, gateways } = status();
    assert_eq!((format, state), (FORMAT_VERSION, UpgradeState::Current));
    assert_eq!(Vec::from_iter(gateways.iter().map(|it| &it.url)), [&second.url]);
}
