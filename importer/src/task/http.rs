//! HTTP.

use indexmap::IndexMap;

use super::{Body, Context};
use crate::export::Fields;
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str =
    "url httpMethod httpParams httpBody httpCheckCondition condition connectTimeout socketTimeout";

pub(super) fn body(context: &mut Context) -> Body {
    let settings = &context.task.settings;
    let mut parts =
        ["PARAMETER", "HEADERS", "BODY"].map(|kind| (kind, IndexMap::<String, Vec<String>>::new()));
    for item in settings.list("httpParams").iter().filter(|item| !item.trimmed("prop").is_empty()) {
        let (kind, name) = (item.word("httpParametersType"), context.scope.expand(&item.trimmed("prop")));
        let name =
            name.constant().ok_or("a parameter is part of the name of a query item, header or field")?;
        let part = parts.iter_mut().find(|(known, _)| *known == kind || kind.is_empty());
        let (_, part) = part.ok_or_else(|| format!("an item of the request has the unknown type {kind}"))?;
        part.entry(name.to_owned()).or_default().push(context.scope.expand(&item.text("value")).data());
    }
    let [(_, query), (_, mut headers), (_, fields)] = parts;
    let text = context.setting("httpBody");
    if !text.is_empty() && !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        headers.insert("Content-Type".into(), vec!["application/json".into()]);
    }
    let mapping = |pairs: IndexMap<String, Vec<String>>, several: fn(Vec<String>) -> Yaml| {
        let value = |mut values: Vec<String>| {
            if values.len() == 1 { values.remove(0).into() } else { several(values) }
        };
        Yaml::Map(
            pairs.into_iter().fold(Map::default(), |map, (name, values)| map.with(&name, value(values))),
        )
    };

    let mut request = Map::default();
    let method =
        Some(settings.word("httpMethod")).filter(|method| !method.is_empty()).unwrap_or("GET".into());
    if method != if text.is_empty() && fields.is_empty() { "GET" } else { "POST" } {
        request.put("method", crate::template::Template::text(&method).data());
    }
    request.put("url", context.setting("url").verbatim());
    request.put_any("query", mapping(query, Yaml::list));
    request.put_any("headers", mapping(headers, |values| values.join(", ").into()));
    match text.is_empty() {
        true => {
            request.put_any("json", mapping(fields, |mut values| values.pop().unwrap_or_default().into()))
        }
        false => request.put("body", text.data()),
    }
    request.put("expect", expectation(context)?);

    let patience = ["connectTimeout", "socketTimeout"].map(|key| settings.number(key).min(86_400_000));
    if patience.iter().all(|&millis| millis > 0) {
        context.timeout = Some(match patience.iter().sum::<i64>() {
            millis if millis % 60_000 == 0 => Yaml::minutes(millis / 60_000),
            millis if millis % 1000 == 0 => Yaml::bare(format!("{}s", millis / 1000)),
            millis => Yaml::bare(format!("{millis}ms")),
        });
        context.differs("a request has one `timeout` in all: the task's, or else its connect and socket timeouts added up");
    } else if patience.iter().any(|&millis| millis > 0) {
        context
            .differs("a connect or socket timeout without the other is left out; give the task a `timeout`");
    }
    Ok(Map::default().with("http", Yaml::Map(request)))
}

fn expectation(context: &mut Context) -> Result<Yaml, String> {
    let settings = &context.task.settings;
    let search = |key| {
        let text = crate::template::Template::text(&settings.text("condition")).data();
        Yaml::Map(Map::default().with("status", "any").with(key, text))
    };
    Ok(match settings.word("httpCheckCondition").as_str() {
        "" | "STATUS_CODE_DEFAULT" => Yaml::bare(200),
        "STATUS_CODE_CUSTOM" => Yaml::bare(settings.number("condition")),
        "BODY_CONTAINS" => search("contains"),
        "BODY_NOT_CONTAINS" => {
            context.differs("an empty answer passes `lacks`, where it failed BODY_NOT_CONTAINS");
            search("lacks")
        }
        other => return Err(format!("the check {other} is unknown")),
    })
}
