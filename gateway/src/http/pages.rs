//! The web pages, which are built into the binary. They hold no data, so anyone may load them: all that they
//! show comes from the API, with the user's token.

mod modules;

use std::{collections::BTreeMap, sync::LazyLock};

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::get};
use base64::{Engine, prelude::BASE64_STANDARD};
use porpoise_schema::{Digest, workflow};
use rust_embed::Embed;

const INDEX: &str = include_str!("../../../web/src/index.html");
const SECTIONS: [&str; 10] = [
    "workflows",
    "editor",
    "runs",
    "approvals",
    "schedules",
    "backfills",
    "assets",
    "workers",
    "settings",
    "audit",
];

#[derive(Embed)]
#[folder = "../web/src"]
#[prefix = "src/"]
struct Sources;

#[derive(Embed)]
#[folder = "../web/vendor"]
#[prefix = "vendor/"]
struct Vendored;

/// The one inline script is the import map, which cannot be a file.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(Digest::of(import_map().as_bytes()).0);
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'self'; form-action 'none'; frame-ancestors 'none'"
    )
});

static SCHEMA: LazyLock<serde_json::Value> = LazyLock::new(workflow::json_schema);

fn import_map() -> &'static str {
    let map = INDEX.split_once(r#""importmap">"#).and_then(|(_, rest)| rest.split_once("</script>"));
    map.expect("the page has an import map").0
}

/// Links to all the scripts that a path's page starts with. `viewOf` in main.js chooses the same view.
fn preloads(path: &str) -> String {
    let mut steps = path.split('/').filter(|step| !step.is_empty());
    let view = match (steps.next(), steps.next()) {
        (Some("workflows"), Some(_)) => "workflow",
        (Some("runs"), Some(_)) => "run",
        (Some(section), _) if SECTIONS.contains(&section) => section,
        _ => "home",
    };
    let map: BTreeMap<String, _> = serde_json::from_str(import_map()).expect("the import map is JSON");
    let entries = ["./static/src/main.js".into(), format!("./static/src/views/{view}.js")];
    let source = |file: &str| {
        let embedded = Sources::get(file.strip_prefix("./static/")?)?;
        Some(String::from_utf8_lossy(&embedded.data).into_owned())
    };
    let files = modules::imported(&entries, &map["imports"], source);
    files.iter().map(|file| format!("<link rel=\"modulepreload\" href=\"{file}\" />")).collect()
}

pub(super) fn router() -> Router {
    let files = Router::new()
        .route("/static/{*path}", get(asset))
        .route("/workflow.schema.json", get(async || Json(&*SCHEMA)));
    let views = SECTIONS
        .iter()
        .flat_map(|name| ["", "/", "/{name}", "/{name}/"].map(|rest| format!("/{name}{rest}")));
    views.fold(files.route("/", get(view)), |router, path| router.route(&path, get(view)))
}

/// Its base is relative, so that the pages work behind a proxy that adds a prefix.
pub(super) async fn view(uri: Uri, request: HeaderMap) -> Response {
    let up = "../".repeat(uri.path().matches('/').count() - 1);
    let body = INDEX.replacen(r#"href="./""#, &format!(r#"href="./{up}""#), 1);
    let body = body.replacen("</head>", &format!("{}</head>", preloads(uri.path())), 1);
    respond(&request, "text/html; charset=utf-8", Digest::of(body.as_bytes()), body)
}

async fn asset(uri: Uri, request: HeaderMap) -> Result<Response, StatusCode> {
    let path = uri.path().trim_start_matches("/static/");
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("LICENSE") => "text/plain; charset=utf-8",
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let file = Sources::get(path).or_else(|| Vendored::get(path)).ok_or(StatusCode::NOT_FOUND)?;
    Ok(respond(&request, media_type, Digest(file.metadata.sha256_hash()), file.data))
}

/// A browser asks again each time, so that it never mixes the files of two versions.
fn respond(request: &HeaderMap, media_type: &str, digest: Digest, body: impl IntoResponse) -> Response {
    let tag = &*format!("\"{digest:.16}\"");
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, &POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, tag),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, body).into_response()
}
