//! Percent-encoding, and the `urlencode` filter.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::compare::is_list;
use super::value::{invalid, text};

/// All but the characters that RFC 3986 calls unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A value as it is written in a URL.
pub fn in_url(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// A value percent-encoded, or a mapping or a list of pairs as `a=1&b=2`, in which a list repeats its name.
pub(super) fn urlencode(state: &State, value: &Value) -> Result<String, Error> {
    if value.kind() != ValueKind::Map && !is_list(value) {
        return encode(value);
    }
    let mut fields = Vec::new();
    for entry in value.try_iter()? {
        let (name, values) = match value.kind() {
            ValueKind::Map => (encode(&entry)?, value.get_item(&entry)?),
            _ if is_list(&entry) && entry.len() == Some(2) => {
                (encode(&entry.get_item_by_index(0)?)?, entry.get_item_by_index(1)?)
            }
            _ => return Err(invalid("`urlencode` takes a value, a mapping or a list of pairs")),
        };
        state.consume_fuel(1 + name.len() as u64 / 64)?;
        for one in (if is_list(&values) { values } else { vec![values].into() }).try_iter()? {
            let field = format!("{name}={}", encode(&one)?);
            // Paid for one by one, since a long name may be repeated many times.
            state.consume_fuel(1 + field.len() as u64 / 64)?;
            fields.push(field);
        }
    }
    Ok(fields.join("&"))
}

fn encode(value: &Value) -> Result<String, Error> {
    Ok(in_url(&text(value)?))
}
