//! Clients and workers over TLS.

use crate::harness::{Site, assert_contains};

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
    site.client(&gateway, &["runs", "--url", &gateway.url.replace("https", "http")]).exits(1);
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
    let cases: [(&[&str], &str); 3] = [
        (&["--tls-cert", "own.pem"], "--tls-key"),
        (&["--tls-cert", "absent.pem", "--tls-key", "own.key"], "absent.pem"),
        (&["--tls-cert", "own.pem", "--tls-key", "other.key"], "key"),
    ];
    for (flags, part) in cases {
        assert_contains(
            &site.cli(&[&["gateway", "--listen", "127.0.0.1:0"], flags].concat()).exits(2).stderr,
            part,
        );
    }
}
