//! `http`: one request, and the redirects that follow it. Nothing is ever sent twice.

mod answer;
mod client;

use porpoise_proto::{Call, Http, Variable};
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RANGE,
};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;

use super::contract::{Executor, Mode, RunnerOptions};
use crate::runner::{Context, Failure, Result, fail, timed};

pub(super) const EXECUTOR: Executor<Box<Http>> = Executor {
    name: "http",
    program: None,
    mode: Mode::Runner(RunnerOptions::SHARED, |task, context| Box::pin(run(task, context))),
};

const MAX_REDIRECTS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
struct Request {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
    keeps_gzip: bool,
}

async fn run(task: &Http, context: &mut Context) -> Result<Value> {
    let accepts = |status: StatusCode| {
        task.statuses.iter().any(|it| (it.least..=it.greatest).contains(&status.as_u16().into()))
    };
    let mut request = Request::first(task)?;
    for (header, variable) in [("traceparent", "TRACEPARENT"), ("tracestate", "TRACESTATE")] {
        if let Some(value) = context.variable(variable).and_then(|value| value.try_into().ok()) {
            request.headers.entry(header).or_insert(value);
        }
    }
    for _ in 0..=MAX_REDIRECTS {
        let (response, call) = timed(request.method.as_str(), request.send()).await;
        let status = response.as_ref().ok().map(|response| response.status().as_u16().into());
        context.calls.push(Call { origin: request.url.origin().ascii_serialization(), status, ..call });
        let response = response?;
        let status = response.status();
        if accepts(status) {
            return answer::accept(task, response).await;
        }
        match response.headers().get(LOCATION).filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308)) {
            Some(location) => {
                request = request.redirected(status, &String::from_utf8_lossy(location.as_bytes()))?
            }
            None => {
                answer::show(&answer::text(response).await.unwrap_or_default());
                return fail(format!("the server answered {status}"));
            }
        }
    }
    fail(format!("there were more than {MAX_REDIRECTS} redirects"))
}

impl Request {
    fn first(task: &Http) -> Result<Self> {
        let mut url = web_url(Url::parse(&task.url))?;
        for Variable { name, value } in &task.query {
            // Not every server reads `+` as a space.
            let encode = |text: &str| {
                url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
            };
            let before = url.query().filter(|query| !query.is_empty()).map(|query| format!("{query}&"));
            url.set_query(Some(&format!("{}{}={}", before.unwrap_or_default(), encode(name), encode(value))));
        }
        let mut headers = HeaderMap::new();
        for Variable { name, value } in &task.headers {
            let broken =
                |_| Failure(format!("the header {name} holds a line break or another control character"));
            headers.try_append(HeaderName::try_from(name)?, HeaderValue::try_from(value).map_err(broken)?)?;
        }
        // The client would cut the body short to fit.
        let length = task.body.as_ref().map_or(0, String::len);
        if headers
            .get_all(CONTENT_LENGTH)
            .iter()
            .any(|stated| stated.as_bytes().trim_ascii() != length.to_string().as_bytes())
        {
            return fail(format!("the header Content-Length is not the body's {length} bytes: leave it out"));
        }
        Ok(Self {
            method: Method::from_bytes(task.method.as_bytes())?,
            url,
            headers,
            body: task.body.clone(),
            keeps_gzip: answer::keeps_gzip(task),
        })
    }

    /// Any of the author's headers may be a credential, so none goes to another origin. Nor does the body.
    fn redirected(mut self, status: StatusCode, location: &str) -> Result<Self> {
        let url =
            web_url(self.url.join(location)).map_err(|failure| failure.during("cannot follow a redirect"))?;
        let becomes_get = match status.as_u16() {
            301 | 302 => self.method == Method::POST,
            code => code == 303 && self.method != Method::HEAD,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_LENGTH);
        }
        if url.origin() != self.url.origin() {
            if self.body.is_some() {
                let origin = url.origin().ascii_serialization();
                return fail(format!(
                    "the server redirects to {origin}, and a body is not sent on to another origin"
                ));
            }
            self.headers.clear();
        }
        Ok(Self { url, ..self })
    }

    /// The log and the errors leave out the path and the query, where keys are often kept.
    async fn send(&self) -> Result<Response> {
        let client = client::get(self.url.scheme() != "http", self.keeps_gzip)?;
        let mut request = client.request(self.method.clone(), self.url.clone()).headers(self.headers.clone());
        if let Some(body) = self.body.clone() {
            request = request.body(body);
        } else if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method)
            && !self.headers.contains_key(CONTENT_LENGTH)
        {
            // RFC 9110 asks for it, and some servers answer 411 without it.
            request = request.header(CONTENT_LENGTH, 0);
        }
        // A length or a range would be that of the compressed bytes.
        let counts_bytes = self.method == Method::HEAD || self.headers.contains_key(RANGE);
        if counts_bytes && !self.headers.contains_key(ACCEPT_ENCODING) {
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        let line = format!("{} {}", self.method, self.url.origin().ascii_serialization());
        let response = request.send().await.map_err(|error| {
            let words = porpoise_tls::explain(&error, "the variable SSL_CERT_FILE");
            words.map_or_else(|| error.without_url().into(), Failure).during(&line)
        })?;
        println!("{line}: {}", response.status());
        Ok(response)
    }
}

fn web_url(parsed: std::result::Result<Url, url::ParseError>) -> Result<Url> {
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => fail("the URL starts with neither http:// nor https://"),
        Err(error) => fail(format!("the URL is malformed: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post() -> Request {
        let headers = vec![Variable { name: "X-Key".into(), value: "k".into() }];
        let url = "https://me:pw@a.example/old".into();
        Request::first(&Http {
            method: "POST".into(),
            url,
            headers,
            body: Some("b".into()),
            ..Http::default()
        })
        .unwrap()
    }

    #[test]
    fn nothing_of_the_authors_goes_to_another_origin() {
        let same = post().redirected(StatusCode::TEMPORARY_REDIRECT, "/new").unwrap();
        assert_eq!(same, Request { url: "https://me:pw@a.example/new".parse().unwrap(), ..post() });
        for other in ["https://b.example/", "http://a.example/", "//a.example:8443/"] {
            let next = post().redirected(StatusCode::SEE_OTHER, other).unwrap();
            assert_eq!(
                (next.method, next.headers.len(), next.body, next.url.password()),
                (Method::GET, 0, None, None)
            );
            assert!(post().redirected(StatusCode::PERMANENT_REDIRECT, other).is_err());
        }
        assert!(post().redirected(StatusCode::FOUND, "file:///etc/passwd").is_err());
    }
}
