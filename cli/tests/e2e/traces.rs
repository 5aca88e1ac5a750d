//! Traces, as a receiver built on the official protobuf definitions gets them.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;

use porpoise_schema::api::Run;
use porpoise_schema::{RunState, TaskState};
use porpoise_testbed::{Collector, Mode, MutualTls, Span, attribute};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Mock, Process, Site, answer, assert_contains, wait_for, wait_until};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn start_under_caller(api: &Api, tasks: Value, flags: &str) -> Run {
    api.apply(&json!({"name": "w", "tasks": tasks}).to_string());
    let request = api.request(Method::POST, "/v1/workflows/w/runs").header("tracestate", "team=ops");
    api.send(request.header("traceparent", format!("00-{TRACE}-{CALLER}-{flags}"))).ok().json()
}

/// The spans of a run's trace, once its own has come and none lacks its parent.
fn whole_trace(collector: &Collector, run: &Run) -> Vec<Span> {
    wait_for("a whole trace", || {
        let mut spans = collector.spans();
        spans.retain(|span| Some(hex::encode(&span.trace_id)) == run.trace_id);
        let is_known = |id: &Vec<u8>| {
            id.is_empty() || hex::encode(id) == CALLER || spans.iter().any(|it| it.span_id == *id)
        };
        let has_ended = spans.iter().any(|span| span.name == format!("RUN {}", run.workflow));
        (has_ended && spans.iter().all(|span| is_known(&span.parent_span_id))).then_some(spans)
    })
}

/// Each span as `parent > name=result`, sorted.
fn outline(spans: &[Span]) -> Vec<String> {
    let line = |span: &Span| {
        let parent = spans.iter().find(|it| it.span_id == span.parent_span_id).map_or("", |it| &it.name);
        let results = ["cicd.pipeline.result", "cicd.pipeline.task.run.result", "http.response.status_code"];
        let result = results.iter().find_map(|name| attribute(&span.attributes, name));
        format!("{parent} > {}{}", span.name, result.map(|it| format!("={it}")).unwrap_or_default())
    };
    let mut lines = Vec::from_iter(spans.iter().map(line));
    lines.sort();
    lines
}

fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    spans
        .iter()
        .find(|span| span.name == name)
        .unwrap_or_else(|| panic!("no {name} in {:#?}", outline(spans)))
}

fn across_kills(protocol: &str) {
    let (site, collector) = (Site::new(), Collector::start(Mode::Hangs).unwrap());
    let mut gateway = site.observed("gateway", &collector, &[("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)]);
    let (api, mut worker) = (gateway.api(), site.worker(&gateway, &["--lease", "2s"]));
    let hangs_once = json!({"needs": ["first"], "shell": "echo $TRACEPARENT $TRACESTATE; [ $PORPOISE_ATTEMPT != 1 ] || sleep 600"});
    let run = start_under_caller(&api, json!({"first": {"noop": {}}, "second": hangs_once}), "01");
    wait_until("the second task's line", || api.logs(&run.id, "second").contains(TRACE));
    let printed = api.logs(&run.id, "second");

    // The first task's spans are committed, and no collector has taken them.
    worker.kill();
    gateway.kill();
    assert_eq!(collector.count(), 0);
    collector.set_mode(Mode::Keeps);
    gateway.restart();
    let _worker = site.worker(&gateway, &[]);
    let run = api.wait(&run.id);
    wait_until("the dead gateway's spans", || collector.spans().iter().any(|span| span.name == "first"));
    let spans = whole_trace(&collector, &run);
    let expected = [
        " > RUN w=success",
        "RUN w > QUEUED first",
        "RUN w > QUEUED second",
        "RUN w > QUEUED second",
        "RUN w > first=success",
        "RUN w > second=error",
        "RUN w > second=success",
        "first > WORKER first",
        "second > WORKER second",
    ];
    assert_eq!((outline(&spans), run.trace_id.unwrap()), (expected.map(String::from).into(), TRACE.into()));
    let lost = spans.iter().find(|span| attribute(&span.attributes, "error.type").is_some()).unwrap();
    assert_eq!(printed, format!("00-{TRACE}-{}-01 team=ops\n", hex::encode(&lost.span_id)));
    let root = named(&spans, "RUN w");
    assert_eq!(
        (hex::encode(&root.parent_span_id), attribute(&root.attributes, "cicd.pipeline.run.url.full")),
        (CALLER.into(), Some(run.url))
    );
    assert_eq!(Vec::from_iter(collector.services()), ["porpoise"]);
}

#[test]
fn a_trace_over_http_survives_a_killed_gateway_and_a_killed_worker() {
    across_kills("http/protobuf");
}

#[test]
fn a_trace_over_grpc_survives_a_killed_gateway_and_a_killed_worker() {
    across_kills("grpc");
}

#[test]
fn requests_queries_and_children_join_the_trace_and_no_secret_does() {
    let (site, collector) = (Site::new(), Collector::start(Mode::Keeps).unwrap());
    let server = site.observed("server", &collector, &[("OTEL_SERVICE_NAME", "scheduler")]);
    let (api, mock) = (
        server.api(),
        Mock::new(|path, to| answer(to, if path == "/open" { "200 OK" } else { "500 No" }, "")),
    );
    let secrets = [
        ("hook", format!("{}/marker-1", mock.url)),
        ("db", format!("sqlite://{}", site.path("marker-2").display())),
        ("word", "marker-3".into()),
    ];
    for (name, value) in &secrets {
        site.client(&server, &["secret", "set", name, value]).exits(0);
    }
    api.apply("name: child\ntasks: { inner: { noop: {} } }");
    let tasks = json!({
        "open": {"http": {"url": format!("{}/open", mock.url)}},
        "hidden": {"http": {"method": "POST", "url": "${{ secrets.hook }}"}},
        "query": {"sql": {"connection": "db", "query": "select * from \"${{ secrets.word }}\""}},
        "call": {"workflow": {"name": "child"}},
        "after": {"needs": ["hidden"], "noop": {}},
    });
    let spans = whole_trace(&collector, &api.wait(&start_under_caller(&api, tasks, "01").id));
    let lines = outline(&spans);
    for line in [
        "WORKER open > GET=200",
        "WORKER hidden > POST=500",
        "WORKER query > sqlite",
        "RUN w > query=failure",
        "call > RUN child=success",
        "RUN child > inner=success",
        "RUN w > after=skip",
    ] {
        assert!(lines.iter().any(|it| it == line), "no {line} in {lines:#?}");
    }
    let address = |name| attribute(&named(&spans, name).attributes, "server.address");
    assert_eq!((address("GET"), address("POST")), (Some("127.0.0.1".into()), None));
    assert!(!format!("{spans:?}").contains("marker"));
    assert_contains(
        &mock.requests("GET /open")[0],
        &format!("traceparent: 00-{TRACE}-{}-01", hex::encode(&named(&spans, "open").span_id)),
    );
    assert_eq!(Vec::from_iter(collector.services()), ["scheduler"]);
}

#[test]
fn a_dependent_links_to_its_upstream_and_a_retry_to_the_run_before_even_through_an_outage() {
    let (site, collector) = (Site::new(), Collector::start(Mode::Refuses).unwrap());
    let server = site.observed("server", &collector, &[]);
    let api = server.api();
    api.apply("name: down\ntasks: { wait: { dependent: { workflow: up } } }");
    api.apply("name: up\ntasks: { a: { shell: 'test $PORPOISE_ATTEMPT = 2' } }");
    let [down, up] = ["down", "up"].map(|name| api.start(name, json!({"time": "2026-01-01T12:00:00Z"})));
    assert_eq!(api.wait(&up.id).state, RunState::Failed);
    site.client(&server, &["retry", &up.id, "--wait"]).exits(0);
    wait_until("a word on the collector", || server.stderr().contains("cannot send spans"));
    collector.set_mode(Mode::Keeps);

    let [first, second, down] =
        [up.clone(), api.run(&up.id), api.wait(&down.id)].map(|run| whole_trace(&collector, &run));
    let links = |span: &Span| {
        Vec::from_iter(span.links.iter().map(|link| (link.trace_id.clone(), link.span_id.clone())))
    };
    let ids = |span: &Span| vec![(span.trace_id.clone(), span.span_id.clone())];
    assert_eq!(links(named(&second, "RUN up")), ids(named(&first, "RUN up")));
    assert_eq!(links(named(&down, "wait")), ids(named(&second, "RUN up")));
}

#[test]
fn a_run_that_is_not_sampled_or_not_traced_has_no_spans_and_passes_its_context_on() {
    let (collector, tasks) =
        (Collector::start(Mode::Keeps).unwrap(), json!({"a": {"shell": "echo $TRACEPARENT"}}));
    for (variable, flags, expected) in [
        (("OTEL_SDK_DISABLED", "TRUE"), "01", format!("{CALLER}-01\n")),
        (("OTEL_TRACES_EXPORTER", "none"), "01", format!("{CALLER}-01\n")),
        (("OTEL_TRACES_SAMPLER", "always_off"), "01", "-00\n".into()),
        (("OTEL_TRACES_SAMPLER", "parentbased_always_on"), "00", "-00\n".into()),
    ] {
        let site = Site::new();
        let mut server = site.observed("server", &collector, &[variable]);
        let run = start_under_caller(&server.api(), tasks.clone(), flags);
        server.api().wait_for_task(&run.id, "a", TaskState::Succeeded);
        let printed = server.api().logs(&run.id, "a");
        assert!(
            printed.starts_with(&format!("00-{TRACE}-")) && printed.ends_with(&expected),
            "{variable:?}: {printed}"
        );
        server.terminate().exits(0);
        assert_eq!((collector.count(), run.trace_id), (0, None));
    }
}

#[test]
fn a_local_run_sends_its_spans_before_it_exits_and_a_bad_setting_is_refused() {
    let (site, collector) = (Site::embedded(), Collector::start(Mode::Keeps).unwrap());
    site.write("w.yaml", "name: w\ntasks: { a: { noop: {} } }");
    let run = |name, value: &str| {
        let mut command = site.command(&["run", "w.yaml"]);
        Process::spawn(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env(name, value)).wait()
    };
    run("TRACEPARENT", &format!("00-{TRACE}-{CALLER}-01")).exits(0);
    assert_eq!(Vec::from_iter(collector.spans().iter().map(|span| hex::encode(&span.trace_id))), [TRACE; 4]);
    run("TRACEPARENT", "00-nonsense").exits(0);
    assert_eq!(collector.count(), 8);
    assert_contains(
        &run("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift").exits(2).stderr,
        "use http/protobuf or grpc",
    );
}

#[test]
fn spans_that_are_refused_for_good_are_dropped_and_counted() {
    for (protocol, mode, reason) in [
        ("grpc", Mode::RefusesForGood, "no such tenant"),
        ("http/protobuf", Mode::RefusesForGood, "400 Bad Request"),
        ("grpc", Mode::RejectsOne, "one is too old"),
        ("http/protobuf", Mode::RejectsOne, "one is too old"),
    ] {
        let (site, collector) = (Site::new(), Collector::start(mode).unwrap());
        let server = site.observed("server", &collector, &[("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)]);
        let api = server.api();
        api.wait(&start_under_caller(&api, json!({"a": {"noop": {}}}), "01").id);
        let metric = |name: &str| {
            let text = api.send(api.request(Method::GET, "/metrics")).ok().text;
            let line = text.lines().find(|line| line.starts_with(&format!("porpoise_spans_{name}")))?;
            line.rsplit(' ').next()?.parse::<f64>().ok()
        };
        let settled = || Some(metric("sent_total")? + metric("dropped_total")?);
        wait_until("every span to be settled", || {
            settled() == Some(4.0) && metric("unsent_bytes") == Some(0.0)
        });
        wait_until("the reason", || server.stderr().contains(reason));
        let sent = metric("sent_total").unwrap();
        match mode {
            Mode::RejectsOne => {
                assert!(sent > 0.0 && sent < 4.0 && collector.count() == 4, "{protocol}: {sent}")
            }
            _ => assert_eq!(sent, 0.0),
        }
    }
}

#[test]
fn both_signals_reach_a_collector_that_has_its_own_certificate_and_asks_for_ours() {
    let site = Site::embedded();
    site.write("w.yaml", "name: w\ntasks: { a: { noop: {} } }");
    let [theirs, ours] = ["theirs", "ours"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        site.write(&format!("{name}.pem"), made.cert.pem());
        site.write(&format!("{name}.key"), made.signing_key.serialize_pem());
        (made.cert.pem(), made.signing_key.serialize_pem())
    });
    let tls = MutualTls { chain: &theirs.0, key: &theirs.1, clients: &ours.0 };
    let run = |protocol: &str, variables: &[(&str, &str)]| {
        let collector = Collector::start_with(Mode::Keeps, Some(&tls)).unwrap();
        let mut command = site.command(&["run", "w.yaml"]);
        let own = [("ENDPOINT", &*collector.url), ("PROTOCOL", protocol)];
        command.envs(
            own.iter().chain(variables).map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value)),
        );
        (Process::spawn(&mut command).wait(), collector)
    };
    let general =
        [("CERTIFICATE", "theirs.pem"), ("CLIENT_CERTIFICATE", "ours.pem"), ("CLIENT_KEY", "ours.key")];
    for protocol in ["grpc", "http/protobuf"] {
        let arrivals = |variables: &[(&str, &str)]| {
            let (ended, collector) = run(protocol, variables);
            ended.exits(0);
            (collector.count(), !collector.metrics().is_empty())
        };
        assert_eq!(arrivals(&general), (4, true), "{protocol}");
        assert_eq!(
            arrivals(&[&general[..], &[("TRACES_CERTIFICATE", "ours.pem")]].concat()),
            (0, true),
            "{protocol}"
        );
        let of_traces = [("TRACES_CLIENT_CERTIFICATE", "ours.pem"), ("TRACES_CLIENT_KEY", "ours.key")];
        assert_eq!(arrivals(&[&general[..1], &of_traces].concat()), (4, false), "{protocol}");
    }
    for (variables, complaint) in [
        (&general[..2], "needs OTEL_EXPORTER_OTLP_CLIENT_KEY"),
        (&[("METRICS_CERTIFICATE", "w.yaml")], "METRICS_CERTIFICATE: w.yaml holds no PEM certificate"),
        (&[general[1], ("CLIENT_KEY", "theirs.key")], "is not the key of"),
    ] {
        assert_contains(&run("grpc", variables).0.exits(2).stderr, complaint);
    }
}

#[test]
fn spans_over_http_have_the_headers_and_the_compression_that_are_asked_for() {
    let (site, listener) = (Site::embedded(), TcpListener::bind("127.0.0.1:0").unwrap());
    site.write("w.yaml", "name: w\ntasks: { a: { noop: {} } }");
    let url = format!("http://{}/own", listener.local_addr().unwrap());
    let variables = [
        ("TRACES_ENDPOINT", &*url),
        ("HEADERS", "Authorization=Basic%20YQ==, b = c"),
        ("COMPRESSION", "gzip"),
    ];
    let mut command = site.command(&["run", "w.yaml"]);
    let _run = Process::spawn(
        command.envs(variables.map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value))),
    );
    listener.set_nonblocking(true).unwrap();
    let mut request = BufReader::new(wait_for("a request", || listener.accept().ok()).0);
    let head = Vec::from_iter((&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    for line in ["POST /own HTTP/1.1", "authorization: Basic YQ==", "b: c", "content-encoding: gzip"] {
        assert!(head.iter().any(|it| it == line), "{head:?}");
    }
    let mut body = Vec::new();
    flate2::bufread::GzDecoder::new(request).read_to_end(&mut body).unwrap();
    assert_contains(&String::from_utf8_lossy(&body), "service.name");
}
