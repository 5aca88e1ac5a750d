//! Reads the file that `PORPOISE_OUTPUT` names: `key=value` lines, and `key<<END` ... `END` blocks.

use porpoise_proto::MAX_OUTPUTS_BYTES;
use serde_json::{Map, Value};

/// The outputs as a JSON object of strings, or nothing if there are none. The last of a name counts.
pub(super) fn to_json(file: &[u8]) -> Result<Vec<u8>, String> {
    let too_large = || format!("the outputs are over the limit of {MAX_OUTPUTS_BYTES} bytes (1 MiB)");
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
    let json = if outputs.is_empty() { String::new() } else { Value::Object(outputs).to_string() };
    if json.len() > MAX_OUTPUTS_BYTES { Err(too_large()) } else { Ok(json.into_bytes()) }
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
        for (file, complaint) in
            [("b<<E\nx\n", "never closed"), ("b", "neither"), ("b<<", "neither"), ("=1", "no key")]
        {
            let error = json(format!("a=1\n{file}")).unwrap_err();
            assert!(error.starts_with("line 2 of") && error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn the_limit_is_on_the_json() {
        let file = |json_length: usize| format!("a={}", "x".repeat(json_length - r#"{"a":""}"#.len()));
        assert_eq!(json(file(MAX_OUTPUTS_BYTES)).unwrap().len(), MAX_OUTPUTS_BYTES);
        assert!(json(file(MAX_OUTPUTS_BYTES + 1)).unwrap_err().contains("1 MiB"));
    }
}
