//! Clients and workers over TLS.

use rcgen::{BasicConstraints, IsCa, date_time_ymd};
use serde_json::json;

use crate::harness::{Scene, Site, assert_contains};
use crate::sql::certificates::{HOST, Holder, authority, listing, named};

const TLS: [&str; 4] = ["--tls-cert", "own.pem", "--tls-key", "own.key"];

fn site_with_certificates() -> Site {
    let site = Site::new();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        site.write(&format!("{name}.pem"), made.cert.pem());
        site.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    site.write("w.yaml", "name: w\nfiles: [own.pem]\ntasks: { a: { shell: test -s own.pem } }");
    site
}

#[test]
fn a_client_and_a_worker_that_trust_the_certificate_run_a_workflow() {
    let site = site_with_certificates();
    let gateway = site.gateway(&TLS);
    assert!(gateway.url.starts_with("https://"), "{}", gateway.url);
    let _worker = site.worker(&gateway, &["--ca-cert", "own.pem"]);
    site.client(&gateway, &["apply", "w.yaml", "--ca-cert", "own.pem"]).exits(0);
    site.client(&gateway, &["start", "w", "--wait", "--ca-cert", "own.pem"]).exits(0);
}

#[test]
fn a_servers_own_worker_needs_no_certificate() {
    let site = site_with_certificates();
    let server = site.server(&TLS);
    site.client(&server, &["apply", "w.yaml", "--ca-cert", "own.pem"]).exits(0);
    site.client(&server, &["start", "w", "--wait", "--ca-cert", "own.pem"]).exits(0);
}

#[test]
fn an_untrusted_certificate_and_plain_http_get_nowhere() {
    let site = site_with_certificates();
    let gateway = site.gateway(&TLS);
    assert_contains(
        &site.client(&gateway, &["runs", "--ca-cert", "other.pem"]).exits(1).stderr,
        "certificate",
    );
    site.client(&gateway, &["runs"]).exits(1);
    let plain = site.client(&gateway, &["runs", "--url", &gateway.url.replace("https", "http")]).exits(1);
    assert_contains(&plain.stderr, "use https://");
    site.worker(&gateway, &["--ca-cert", "other.pem"]).wait_for_line("certificate");
    assert_eq!(site.client(&gateway, &["workers", "--json", "--ca-cert", "own.pem"]).exits(0).stdout, "[]\n");
    assert_contains(
        &site.client(&gateway, &["runs", "--ca-cert", "w.yaml"]).exits(2).stderr,
        "no PEM certificate",
    );
}

#[test]
fn bad_certificate_flags_are_refused() {
    let site = site_with_certificates();
    let cases: [(&[&str], &str); 4] = [
        (&["--tls-cert", "own.pem"], "--tls-key"),
        (&["--tls-cert", "absent.pem", "--tls-key", "own.key"], "absent.pem"),
        (&["--tls-cert", "own.pem", "--tls-key", "other.key"], "is not the key of the first certificate"),
        (&["--tls-cert", "own.pem", "--tls-key", "own.pem"], "without a passphrase"),
    ];
    for (flags, part) in cases {
        assert_contains(
            &site.cli(&[&["gateway", "--listen", "127.0.0.1:0"], flags].concat()).exits(2).stderr,
            part,
        );
    }
}

#[test]
fn a_client_a_worker_and_a_request_accept_a_certificate_alike_or_say_what_to_do() {
    let (root, scene) = (Holder::self_signed(authority("root")), Scene::new());
    let own_authority = |host: &str, last_year: i32| {
        let mut params = listing(host);
        (params.is_ca, params.not_after) =
            (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(last_year, 1, 1));
        Holder::self_signed(params)
    };
    let (own, twin) = (own_authority(HOST, 4000), own_authority(HOST, 4000));
    let (expired, elsewhere) = (own_authority(HOST, 2001), own_authority("other.example", 4000));
    for (served, trusted, complaint) in [
        (&own, &own, None),
        (&root.issue_version_1(named(HOST)), &root, None),
        (&own, &root, Some("name the authority's PEM file in")),
        (&twin, &own, Some("is not signed by the key")),
        (&expired, &expired, Some("has expired")),
        (&elsewhere, &elsewhere, Some("is not for 127.0.0.1, but for other.example")),
        (&root.issue_version_1(named("other.example")), &root, Some("with this one in its subjectAltName")),
    ] {
        let site = Site::embedded();
        site.write("own.pem", served.pem());
        site.write("own.key", served.key_pem());
        let file = site.write("trusted.pem", trusted.pem().replace('\n', "\r\n"));
        let (gateway, flags) = (site.gateway(&TLS), ["--ca-cert", "trusted.pem"]);
        let client = site.client(&gateway, &[&["runs"][..], &flags].concat());
        site.worker(&gateway, &flags).wait_for_line(complaint.unwrap_or("the worker is attached"));
        let request =
            json!({"http": {"url": format!("{}/healthz", gateway.url)}, "env": {"SSL_CERT_FILE": file}});
        let run = scene.play(json!({"t": request}));
        match complaint {
            Some(words) => {
                assert_contains(&client.exits(1).stderr, words);
                run.assert_failed("t", words);
            }
            None => {
                client.exits(0);
                assert_eq!(run.outputs("t")["status"], 200);
            }
        }
    }
}
