//! Clients that stall, beside those that do not.

use std::io::Write;
use std::net::TcpStream;

use porpoise_schema::{RunState, api::Run};
use reqwest::Method;

use crate::harness::{Gateway, Site, wait_until};

const BODY_BYTES: usize = 256 << 10;
/// More of the largest starts than fit in 32 MiB.
const STARTS: usize = 130;

fn send(gateway: &Gateway, text: &str) -> TcpStream {
    let mut connection = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    connection.write_all(text.as_bytes()).unwrap();
    connection
}

/// A start that has sent all but its body.
fn begin_start(gateway: &Gateway) -> TcpStream {
    let headers =
        format!("host: a\r\nauthorization: Bearer {}\r\ncontent-length: {BODY_BYTES}", gateway.token);
    send(gateway, &format!("POST /v1/workflows/w/runs?wait=10m HTTP/1.1\r\n{headers}\r\n\r\n"))
}

#[test]
fn starts_that_stall_or_only_wait_keep_no_other_out() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    api.apply("name: w\ntasks: { a: { noop: {} } }");
    let blank = " ".repeat(BODY_BYTES);
    let start = || api.send(api.request(Method::POST, "/v1/workflows/w/runs").body(blank.clone())).status;

    let mut stalled = Vec::from_iter((0..STARTS).map(|_| begin_start(&gateway)));
    assert_eq!(start(), 201);
    for (connection, count) in stalled.iter_mut().zip(1..) {
        connection.write_all(blank.as_bytes()).unwrap();
        if count % 10 == 0 {
            wait_until("the runs", || api.list::<Run>("/v1/runs").len() == 1 + count);
        }
    }
    assert_eq!(start(), 201);
}

#[test]
fn more_idle_connections_than_a_gateway_has_files_keep_out_no_client_and_no_worker() {
    let site = Site::new();
    let gateway =
        site.serve(site.command_under(&["sh", "-c", "ulimit -n 256 && exec \"$@\"", "sh"], &["gateway"]));
    let beginnings = ["", "GET /healthz HTTP/1.1\r\nhost", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"];
    let _idle = Vec::from_iter(beginnings.iter().cycle().take(600).map(|text| send(&gateway, text)));
    let (_worker, api) = (site.worker(&gateway, &[]), gateway.api());
    assert_eq!(
        api.wait(&api.submit("name: w\ntasks: { a: { shell: 'true' } }").id).state,
        RunState::Succeeded
    );
}
