//! More starts at once than a gateway has room for.

use std::io::Write;
use std::net::TcpStream;

use porpoise_schema::api::{Problem, Run};
use reqwest::Method;

use crate::harness::{Gateway, Site, wait_for, wait_until};

const BODY_BYTES: usize = 256 << 10;
/// More of the largest starts than fit in 32 MiB.
const STARTS: usize = 130;

/// A start that has sent all but its body.
fn begin_start(gateway: &Gateway) -> TcpStream {
    let mut connection = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    let headers =
        format!("host: a\r\nauthorization: Bearer {}\r\ncontent-length: {BODY_BYTES}", gateway.token);
    write!(connection, "POST /v1/workflows/w/runs?wait=10m HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    connection
}

#[test]
fn starts_past_the_room_get_429_and_one_that_only_waits_takes_no_room() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let api = gateway.api();
    api.apply("name: w\ntasks: { a: { noop: {} } }");
    let (blank, mut taken) = (" ".repeat(BODY_BYTES), 0);
    let mut start = || {
        let reply = api.send(api.request(Method::POST, "/v1/workflows/w/runs").body(blank.clone()));
        taken += usize::from(reply.status == 201);
        reply
    };

    let mut unfinished = Vec::from_iter((0..STARTS).map(|_| begin_start(&gateway)));
    let refusal = wait_for("a refusal", || {
        // An earlier try may have had the last place while the rest were refused.
        unfinished.push(begin_start(&gateway));
        Some(start()).filter(|reply| reply.status != 201)
    });
    assert_eq!((refusal.status, &*refusal.json::<Problem>().code), (429, "busy"));
    assert_eq!(refusal.headers["retry-after"], "1");
    drop(unfinished);
    wait_until("room", || start().status == 201);

    let mut waiting = Vec::new();
    for count in 1..=STARTS {
        waiting.push_mut(begin_start(&gateway)).write_all(blank.as_bytes()).unwrap();
        if count % 10 == 0 {
            wait_until("the runs", || api.list::<Run>("/v1/runs").len() == taken + count);
        }
    }
}
