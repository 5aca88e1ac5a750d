//! The parts of a secret that give it away alone, once a script has taken it apart.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A shorter part is too likely to appear by chance: a credential, and any other.
pub(super) const MIN_CREDENTIAL: usize = 4;
const MIN_PART: usize = 8;
/// How many formats are looked into, one inside another: a URL, in JSON, in base64.
const MAX_DEPTH: usize = 3;
/// What the name of a credential holds, in lower case.
const CREDENTIALS: [&str; 10] = ["pass", "pwd", "pw", "secret", "token", "key", "auth", "cred", "sig", "pin"];
/// What stands between the fields of a line. A value may hold any of the others, so each is tried alone.
const SEPARATORS: [char; 5] = ['\n', ';', '&', ',', ' '];
const QUOTES: [(char, char); 3] = [('"', '"'), ('\'', '\''), ('{', '}')];

pub(super) fn of(secret: &str) -> BTreeSet<String> {
    let mut parts = Parts(BTreeSet::new());
    parts.add(secret, 0);
    parts.0
}

fn least_length(name: &str) -> usize {
    let name = name.to_lowercase();
    if CREDENTIALS.iter().any(|word| name.contains(word)) { MIN_CREDENTIAL } else { MIN_PART }
}

struct Parts(BTreeSet<String>);

impl Parts {
    fn add(&mut self, text: &str, depth: usize) {
        if text.trim().is_empty() || !self.0.insert(text.to_owned()) {
            return;
        }
        let text = text.trim_start_matches('\u{feff}').trim();
        self.0.insert(text.to_owned());
        let lines = text.lines().map(str::trim);
        self.0.extend(lines.clone().filter(|line| line.len() >= MIN_PART).map(Into::into));
        if depth == MAX_DEPTH {
            return;
        }
        if let Ok(json @ (Value::Object(_) | Value::Array(_) | Value::String(_))) = serde_json::from_str(text)
        {
            return self.add_json("", &json, depth);
        }
        let decoded = BASE64_STANDARD.decode(String::from_iter(lines.clone())).unwrap_or_default();
        self.add_from(MIN_PART, str::from_utf8(&decoded).unwrap_or_default(), depth);
        for line in lines {
            match line.split_once("://") {
                Some((scheme, rest)) if scheme.chars().all(|c| c.is_alphanumeric() || "+-.:".contains(c)) => {
                    self.add_url(scheme, rest, depth);
                }
                _ => self.add_line(line, depth),
            }
        }
    }

    fn add_from(&mut self, least: usize, part: &str, depth: usize) {
        if part.len() >= least {
            self.add(part, depth + 1);
        }
    }

    fn add_json(&mut self, name: &str, json: &Value, depth: usize) {
        match json {
            Value::String(text) => self.add_from(least_length(name), text, depth),
            Value::Number(number) => self.add_from(least_length(name), &number.to_string(), depth),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(name, item, depth)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.add_json(name, it, depth)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn add_url(&mut self, scheme: &str, rest: &str, depth: usize) {
        let mut found = Vec::new();
        let is_http = scheme.starts_with("http");
        // An `@` may also stand in the password, or in the query.
        for (login, _) in [rest.split_once('@'), rest.rsplit_once('@')].into_iter().flatten() {
            match login.split_once(':') {
                Some((_, password)) => found.extend([login, password].map(|it| (MIN_CREDENTIAL, it))),
                None => found.extend(is_http.then_some((MIN_PART, login))),
            }
        }
        // A hook's URL keeps its key in its path, which servers repeat in their errors.
        if let Some(path) = rest.find('/').map(|slash| &rest[slash..]).filter(|_| is_http) {
            let bare = path.split(['?', '#']).next().unwrap_or(path);
            found.extend([path, bare].into_iter().chain(bare.split('/')).map(|it| (2 * MIN_PART, it)));
        }
        // A database's other options, such as `sslmode`, are what its errors must be able to name.
        let fields = rest.split(['?', '#', '&', ';']).skip(1).filter_map(|field| field.split_once('='));
        let fields = fields.map(|(name, value)| (least_length(name), value));
        found.extend(fields.filter(|(least, _)| is_http || *least == MIN_CREDENTIAL));
        for (least, part) in found {
            self.add_encoded(least, part, depth);
        }
    }

    fn add_encoded(&mut self, least: usize, part: &str, depth: usize) {
        for text in [part, &part.replace('+', " ")].into_iter().take(if part.contains('%') { 2 } else { 1 }) {
            self.add_from(least, &percent_decode_str(text).decode_utf8_lossy(), depth);
        }
        self.add_from(least, part, depth);
    }

    fn add_line(&mut self, line: &str, depth: usize) {
        for separator in SEPARATORS {
            for (name, value) in line.split(separator).filter_map(|field| field.split_once('=')) {
                self.add_encoded(least_length(name), value.trim(), depth);
            }
        }
        // A value in quotes may hold any separator.
        let mut rest = line;
        while let Some((before, after)) = rest.split_once(['=', ':']) {
            let name = before.trim_end().rsplit(SEPARATORS).next().unwrap_or(before);
            rest = after.trim_start();
            if let Some((open, close)) = QUOTES.into_iter().find(|(open, _)| rest.starts_with(*open)) {
                let inside = &rest[open.len_utf8()..];
                let (value, after) = inside.split_once(close).unwrap_or((inside, ""));
                self.add_from(least_length(name), value, depth);
                rest = after;
            }
        }
        match line.split_once(": ") {
            Some((name, value)) => self.add_from(least_length(name), value.trim(), depth),
            // `user:password`, as curl takes it, and a line of .pgpass.
            None if !line.contains(['=', ' ']) => {
                for (_, password) in [line.split_once(':'), line.rsplit_once(':')].into_iter().flatten() {
                    self.add_from(MIN_CREDENTIAL, password, depth);
                }
            }
            None => {}
        }
        // `password VALUE`, as in .netrc, and the value of an Authorization header.
        for (name, value) in line.split_whitespace().zip(line.split_whitespace().skip(1)) {
            if ["password", "bearer", "basic", "token"].iter().any(|it| name.eq_ignore_ascii_case(it)) {
                self.add_from(MIN_CREDENTIAL, value, depth);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_parts(secret: &str, hidden: &[&str], shown: &[&str]) {
        let parts = of(secret);
        assert!(hidden.iter().all(|it| parts.contains(*it)), "{secret}: {parts:?}");
        assert!(shown.iter().all(|it| !parts.contains(*it)), "{secret}: {parts:?}");
    }

    #[test]
    fn json_gives_its_long_values_and_its_credentials_at_any_depth() {
        let json = r#"{"user": "app", "port": 5432, "tls": true, "Password": "p\u00e4\"s", "pin": 4471,
            "more": [{"id": "AKIA-0001"}, "amqp://a:rabbit@mq"], "pem": "first line\nsecond line\n"}"#;
        let hidden = ["pä\"s", "4471", "AKIA-0001", "rabbit", "second line"];
        for secret in [json.to_owned(), format!("\u{feff}{json}\r\n"), BASE64_STANDARD.encode(json)] {
            assert_parts(&secret, &hidden, &["app", "5432", "true", "Password"]);
        }
    }

    #[test]
    fn lists_of_fields_give_their_values() {
        for (secret, hidden) in [
            ("USER=app\r\nexport DB_PASS=\"a b;c\"\r\n", "a b;c"),
            ("[default]\nuser = app\naws_secret_access_key = wJal/rX+U=", "wJal/rX+U="),
            ("user=app password='two words' port=5432", "two words"),
            ("user=app password=hunter2 port=5432", "hunter2"),
            ("Uid=app;Pwd={a;b=c};Port=5432", "a;b=c"),
            ("User Id=app;Password=one two,3;Port=5432", "one two,3"),
            ("user=app,token=t0k3n,port=5432", "t0k3n"),
            ("user=app&client_secret=a%26b+c&port=5432", "a&b c"),
            ("user: app\npassword: swordfish\nport: 5432", "swordfish"),
            ("user: app\napi_key: 'a: b'", "a: b"),
            ("DATABASE=postgres://app:s3cr3t@db/shop", "s3cr3t"),
            ("app:s3cr3t", "s3cr3t"),
            ("db:5432:shop:app:s3cr3t", "s3cr3t"),
            ("machine example.com login app password s3cr3t", "s3cr3t"),
            ("Bearer abc.def", "abc.def"),
        ] {
            assert_parts(secret, &[hidden], &["app", "5432"]);
        }
    }

    #[test]
    fn a_url_gives_its_credentials_and_a_database_keeps_its_options() {
        assert_parts(
            "postgres://db/shop?sslmode=verify-full&password=a%20bc",
            &["a bc"],
            &["verify-full", "shop"],
        );
        assert_parts("jdbc:sqlserver://db;user=app;password=s3cr3t", &["s3cr3t"], &["app"]);
        assert_parts("https://example.com/x?v=2&sig=ab%2Fc&code=12345678#top", &["ab/c", "12345678"], &["2"]);
        assert_parts("https://example.com/hooks/0123456789abcdef", &["0123456789abcdef"], &["hooks"]);
        assert_parts("https://t0k3n-t0k3n@example.com/", &["t0k3n-t0k3n"], &["example.com"]);
    }

    #[test]
    fn the_parts_of_any_secret_are_a_few_times_its_size() {
        for unit in ["key=", "key='", "a:", "pw={a;b&c,d e", "http://a:b@", "token "] {
            let secret = String::from_iter((0..2000).map(|number| format!("{unit}{number}")));
            let size: usize = of(&secret).iter().map(String::len).sum();
            assert!(size <= 40 * secret.len(), "{unit}: {size}");
        }
    }
}
