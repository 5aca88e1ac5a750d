//! The web pages, which are built into the binary. They hold no data, so anyone may load them: all that they
//! show comes from the API, with the user's token.

use std::sync::LazyLock;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::get};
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

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'self'; form-action 'none'; frame-ancestors 'none'";

#[derive(Embed)]
#[folder = "../web/dist"]
struct Files;

static SCHEMA: LazyLock<serde_json::Value> = LazyLock::new(workflow::json_schema);

/// Links to the scripts that a page would otherwise ask for only once `main.js` has come.
fn preloads(uri: &Uri) -> String {
    let is_chart = uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "tab=durations"));
    let own: &[_] = match uri.path().split('/').nth(1) {
        Some("editor") => &["editor-", "codemirror.js"],
        Some("workflows") if is_chart => &["uplot.js"],
        _ => &[],
    };
    let files =
        Files::iter().filter(|file| own.iter().chain(&["chunk-"]).any(|start| file.starts_with(start)));
    files.map(|file| format!(r#"<link rel="modulepreload" href="static/{file}" />"#)).collect()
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
    let body = body.replacen("</head>", &format!("{}</head>", preloads(&uri)), 1);
    respond(&request, "text/html; charset=utf-8", Digest::of(body.as_bytes()), body)
}

async fn asset(uri: Uri, request: HeaderMap) -> Result<Response, StatusCode> {
    let path = uri.path().trim_start_matches("/static/");
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("txt") => "text/plain; charset=utf-8",
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let file = Files::get(path).ok_or(StatusCode::NOT_FOUND)?;
    Ok(respond(&request, media_type, Digest(file.metadata.sha256_hash()), file.data))
}

/// A browser asks again each time, so that it never mixes the files of two versions.
fn respond(request: &HeaderMap, media_type: &str, digest: Digest, body: impl IntoResponse) -> Response {
    let tag = &*format!("\"{digest:.16}\"");
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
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
