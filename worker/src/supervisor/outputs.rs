//! An attempt's outputs: reading those of a script, and masking those of any task.

use std::collections::BTreeSet;

use porpoise_proto::{MASK, MAX_OUTPUTS_BYTES, Unmasked};
use serde_json::{Map, Value};

use super::mask::Masker;

/// The outputs that people see, and what later tasks get in their place.
pub(super) fn masked(json: Vec<u8>, masker: &Masker) -> Result<(Vec<u8>, Option<Unmasked>), String> {
    let (mut shown, mut found) = (Map::new(), BTreeSet::new());
    if !masker.is_empty() && !json.is_empty() {
        let outputs =
            serde_json::from_slice(&json).map_err(|_| "its outputs are nested too deeply to mask")?;
        shown = masker.object(outputs, &mut found);
    }
    if found.is_empty() {
        let looks_masked = str::from_utf8(&json).is_ok_and(|json| json.contains(MASK));
        return Ok((json, looks_masked.then(Unmasked::default)));
    }
    let written = |shown: &Map<_, _>| serde_json::to_vec(shown).expect("an object is JSON");
    // `***` is longer than a short secret.
    if written(&shown).len() > MAX_OUTPUTS_BYTES {
        shown.values_mut().filter(|it| it.to_string().contains(MASK)).for_each(|it| *it = MASK.into());
    }
    let masked = written(&shown);
    // Each also takes a few bytes of the report, which has to fit in a message.
    let secrets_bytes: usize = found.iter().map(|secret: &String| secret.len() + 4).sum();
    if masked.len().max(secrets_bytes) > MAX_OUTPUTS_BYTES {
        return Err("its outputs hold too many secrets to mask within the limit of 1 MiB".into());
    }
    Ok((masked, Some(Unmasked { outputs_json: json, secrets: found.into_iter().collect() })))
}

/// Adds a host's own outputs, a JSON object that is not empty, to those that it wrote to `PORPOISE_OUTPUT`.
pub(super) fn merged(written: Vec<u8>, own: Vec<u8>) -> Result<Vec<u8>, String> {
    if written.is_empty() {
        return Ok(own);
    }
    let object = |json: &[u8]| serde_json::from_slice::<Map<_, _>>(json).map_err(|error| error.to_string());
    let mut outputs = object(&written)?;
    for (name, value) in object(&own)? {
        if outputs.insert(name.clone(), value).is_some() {
            return Err(format!("PORPOISE_OUTPUT sets `{name}`, which is the function's return value"));
        }
    }
    within_limit(Value::Object(outputs).to_string())
}

fn within_limit(json: String) -> Result<Vec<u8>, String> {
    if json.len() > MAX_OUTPUTS_BYTES { Err(too_large()) } else { Ok(json.into_bytes()) }
}

fn too_large() -> String {
    format!("the outputs are over the limit of {MAX_OUTPUTS_BYTES} bytes (1 MiB)")
}

/// Reads the file that `PORPOISE_OUTPUT` names: `key=value` lines, and `key<<END` ... `END` blocks. Gives a
/// JSON object of strings, or nothing if there are none. The last of a name counts.
pub(super) fn to_json(file: &[u8]) -> Result<Vec<u8>, String> {
    if file.len() > MAX_OUTPUTS_BYTES {
        return Err(too_large());
    }
    let text = String::from_utf8_lossy(file);
    let mut lines = (1..).zip(text.trim_start_matches('\u{FEFF}').lines());
    let mut outputs = Map::new();
    // Messages give a line's number and not its text, which could be a secret.
    while let Some((number, line)) = lines.next() {
        let block = line.split_once("<<").filter(|(key, _)| !key.contains('='));
        let (key, value) = match (block, line.split_once('=')) {
            (Some((key, marker)), _) if !marker.trim().is_empty() => {
                let mut value = Vec::new();
                loop {
                    match lines.next() {
                        Some((_, line)) if line == marker.trim() => break,
                        Some((_, line)) => value.push(line),
                        None => {
                            return Err(format!(
                                "line {number} of PORPOISE_OUTPUT opens a marker that is never closed"
                            ));
                        }
                    }
                }
                (key, value.join("\n"))
            }
            (None, Some((key, value))) => (key, value.to_owned()),
            _ if line.trim().is_empty() => continue,
            _ => return Err(format!("line {number} of PORPOISE_OUTPUT is neither key=value nor key<<END")),
        };
        if key.trim().is_empty() {
            return Err(format!("line {number} of PORPOISE_OUTPUT has no key"));
        }
        outputs.insert(key.trim().to_owned(), Value::String(value));
    }
    within_limit(if outputs.is_empty() { String::new() } else { Value::Object(outputs).to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(file: impl AsRef<[u8]>) -> Result<String, String> {
        to_json(file.as_ref()).map(|json| String::from_utf8(json).unwrap())
    }

    #[test]
    fn values_are_strings_and_the_last_one_counts() {
        assert_eq!(json("").unwrap(), "");
        assert_eq!(json("n=1\n\nq= a=b<<c \ne=\nn=2").unwrap(), r#"{"n":"2","q":" a=b<<c ","e":""}"#);
    }

    #[test]
    fn a_block_holds_any_lines() {
        assert_eq!(json("a<<E=\nx=1\n\n E=\nE=\nb<<E\nE\n").unwrap(), r#"{"a":"x=1\n\n E=","b":""}"#);
    }

    #[test]
    fn windows_text_and_invalid_bytes_are_accepted() {
        assert_eq!(json("\u{FEFF}a=1\r\nb<<E\r\nx\r\ny\r\nE\r\n"), json("a=1\nb<<E\nx\ny\nE\n"));
        assert_eq!(json(b"a=\xff").unwrap(), "{\"a\":\"\u{FFFD}\"}");
    }

    #[test]
    fn a_malformed_line_is_named() {
        for (file, message) in
            [("b<<E\nx\n", "never closed"), ("b", "neither"), ("b<<", "neither"), ("=1", "no key")]
        {
            let error = json(format!("a=1\n{file}")).unwrap_err();
            assert!(error.starts_with("line 2 of") && error.contains(message), "{error}");
        }
    }

    fn mask(secrets: &[&str], json: &str) -> (String, Option<Unmasked>) {
        let masker = Masker::new(&Vec::from_iter(secrets.iter().map(|it| it.to_string()))).unwrap();
        let (shown, unmasked) = masked(json.into(), &masker).unwrap();
        (String::from_utf8(shown).unwrap(), unmasked)
    }

    #[test]
    fn masked_outputs_stay_json_and_keep_every_name() {
        let json = r#"{"a":[735190,"x73519",1.5],"73519":null,"reef":1}"#;
        let (shown, unmasked) = mask(&["73519", "\":", "reef"], json);
        assert_eq!(shown, r#"{"a":["***","x***",1.5],"***":null,"*** 3":1}"#);
        assert_eq!(unmasked.unwrap().outputs_json, json.as_bytes());
    }

    #[test]
    fn only_the_parts_that_were_found_go_on_to_later_tasks() {
        let secrets = ["postgres://app:sales@db/shop", "another", "marlin"];
        let unmasked = mask(&secrets, r#"{"table":"sales_2026","coded":"bWFybGlu"}"#).1.unwrap();
        assert_eq!(unmasked.secrets, ["bWFybGlu", "marlin", "sales"]);
    }

    #[test]
    fn outputs_without_a_secret_are_reported_once_and_their_own_stars_are_marked_as_genuine() {
        for secrets in [&[][..], &["marlin"]] {
            assert_eq!(mask(secrets, r#"{"n": 1.10}"#), (r#"{"n": 1.10}"#.into(), None));
            assert_eq!(mask(secrets, r#"{"n":"***"}"#).1, Some(Unmasked::default()));
        }
    }

    #[test]
    fn outputs_that_masking_takes_past_the_limit_are_hidden_whole() {
        let json = format!(r#"{{"a":"{}","b":"2"}}"#, "10".repeat(MAX_OUTPUTS_BYTES / 3));
        assert_eq!(mask(&["1"], &json).0, r#"{"a":"***","b":"2"}"#);
    }

    #[test]
    fn the_limit_is_on_the_json() {
        let file = |json_length: usize| format!("a={}", "x".repeat(json_length - r#"{"a":""}"#.len()));
        assert_eq!(json(file(MAX_OUTPUTS_BYTES)).unwrap().len(), MAX_OUTPUTS_BYTES);
        assert!(json(file(MAX_OUTPUTS_BYTES + 1)).unwrap_err().contains("1 MiB"));
    }
}
