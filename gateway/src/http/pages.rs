//! The web pages, which are built into the binary. They hold no data, so anyone may load them: all that they
//! show comes from the API, with the user's token.

use std::sync::LazyLock;

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use porpoise_schema::Digest;

const INDEX: &str = include_str!("../../../web/src/index.html");
const VIEWS: [&str; 7] =
    ["/", "/workflows", "/workflows/{name}", "/runs", "/runs/{id}", "/approvals", "/workers"];

macro_rules! assets {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!("../../../web/", $path)))),*]
    };
}

const ASSETS: &[(&str, &str)] = assets!(
    "src/api.js" "src/format.js" "src/icon.svg" "src/live.js" "src/main.js" "src/parts.js" "src/place.js"
    "src/run.css" "src/shape.js" "src/style.css"
    "src/views/actions.js" "src/views/approvals.js" "src/views/graph.js" "src/views/grid.js" "src/views/log.js"
    "src/views/run.js" "src/views/runs.js" "src/views/sign-in.js" "src/views/start.js" "src/views/task.js"
    "src/views/timeline.js" "src/views/workers.js" "src/views/workflow.js" "src/views/workflows.js"
    "vendor/dagre.js" "vendor/dagre.LICENSE" "vendor/htm.js" "vendor/htm.LICENSE"
    "vendor/preact.js" "vendor/preact-hooks.js" "vendor/preact.LICENSE"
);

/// The one inline script is the import map, which cannot be a file.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let map = INDEX.split_once(r#""importmap">"#).and_then(|(_, rest)| rest.split_once("</script>"));
    let hash = BASE64_STANDARD.encode(Digest::of(map.expect("the page has an import map").0.as_bytes()).0);
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'self'; form-action 'none'; frame-ancestors 'none'"
    )
});

/// Worked out once, since anyone may ask for an asset any number of times.
static TAGS: LazyLock<Vec<String>> = LazyLock::new(|| ASSETS.iter().map(|(_, body)| tag(body)).collect());

fn tag(body: &str) -> String {
    format!("\"{:.16}\"", Digest::of(body.as_bytes()))
}

pub(super) fn router() -> Router {
    VIEWS
        .iter()
        .fold(Router::new(), |router, path| router.route(path, get(view)))
        .route("/assets/{*path}", get(asset))
}

/// Its base is relative, so that the pages work behind a proxy that adds a prefix.
async fn view(uri: Uri, request: HeaderMap) -> Response {
    let base = if uri.path().matches('/').count() > 1 { r#"href="../""# } else { r#"href="./""# };
    let body = INDEX.replacen(r#"href="./""#, base, 1);
    answer(&request, "text/html; charset=utf-8", &tag(&body), body)
}

async fn asset(Path(path): Path<String>, request: HeaderMap) -> Response {
    let Some(((_, body), tag)) = ASSETS.iter().zip(&*TAGS).find(|((name, _), _)| *name == path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    answer(&request, media_type, tag, *body)
}

/// A browser asks again each time, so that it never mixes the files of two versions.
fn answer(request: &HeaderMap, media_type: &str, tag: &str, body: impl IntoResponse) -> Response {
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
