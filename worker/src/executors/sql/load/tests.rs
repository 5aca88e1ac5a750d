use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;

/// The names, and then each row after its line, or the failure.
fn read_as(name: &str, content: &[u8], task: TableLoad) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name).to_str().unwrap().to_owned();
    std::fs::write(&path, content).unwrap();
    let task = TableLoad { path: path.clone(), ..task };
    let read = || {
        let mut source = Source::open(&task)?;
        let mut all = vec![source.names.join("|")];
        while let Some(batch) = source.next(2)? {
            for row in batch.rows() {
                let fields = row.fields().map(|(kind, text)| if kind == Kind::Null { "NULL" } else { text });
                all.push(format!("{} {}", row.line, Vec::from_iter(fields).join("|")));
                assert_eq!(source.line_of(all.len() as u64 - 1), Some(row.line));
            }
        }
        Ok::<_, Failure>(all.join(" / "))
    };
    read().unwrap_or_else(|Failure(why)| why.replace(&format!(" of {path:?}"), ""))
}

fn read(name: &str, content: impl AsRef<[u8]>) -> String {
    read_as(name, content.as_ref(), TableLoad::default())
}

#[test]
fn a_csv_file_gives_the_same_rows_however_it_was_saved() {
    let clean = "id,name\n1,\"Zoë, \"\"Z\"\"\"\n2,\n3,\"\"\n4,5\" disk\n";
    let rows = "id|name / 2 1|Zoë, \"Z\" / 3 2|NULL / 4 3| / 5 4|5\" disk";
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(clean.as_bytes()).unwrap();
    assert_eq!(read("a.CSV.gz", packed.finish().unwrap()), rows);
    for saved in [clean, clean.trim_end(), &format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"))] {
        assert_eq!(read("a.csv", saved), rows);
    }
    assert_eq!(read("a.csv", "a,b\n\"x\ny\",1\n\n2,3\n"), "a|b / 2 x\ny|1 / 5 2|3");
    assert_eq!(read("a.csv", "a\n1\n\n2\n"), "a / 2 1 / 3 NULL / 4 2");
    assert_eq!(read("a.tsv", "a\tb\n1,5\t2\n"), "a|b / 2 1,5|2");
    let columns = vec!["a".into(), "b".into()];
    let task = TableLoad { columns, delimiter: ";".into(), null_text: "NA".into(), ..TableLoad::default() };
    assert_eq!(read_as("a.txt", b"NA;\"NA\"\n;1", task), "a|b / 1 NULL|NA / 2 |1");
}

#[test]
fn a_fault_in_a_csv_file_is_named_with_its_line() {
    for (content, fault) in [
        (&b""[..], "line 1: the file is empty"),
        (b"a,b\n1,2\n3\n", "line 3: it has 1 field, and should have 2"),
        (b"a,b\n1,\"2\n3,4\n", "line 2: a quote is never closed"),
        (b"a,b\n1,\"2\"x\n", "line 2: text follows a closing quote: write a quote"),
        (b"\"a\";\"b\"\n", "line 1: text follows a closing quote: set `delimiter`"),
        (b"a,b\r1,2\r", "line 1: it has a carriage return alone"),
        (b"a,b\n1,caf\xe9\n", "line 2: it is not UTF-8"),
        (b"\xff\xfea\0,\0b\0\n\0", "line 1: it is not UTF-8"),
        (b"a\0,\0b\0\n\0", "line 1: it is not UTF-8"),
        (b",a\n0,1\n", "line 1: field 1 of the header has no name"),
    ] {
        let said = read("a.csv", content);
        assert!(said.starts_with(fault), "{said}");
    }
}

#[test]
fn json_lines_keep_their_digits_and_may_leave_keys_out() {
    let content =
        "\u{feff}{\"a\": 1.10, \"b\": \"\\u00e9\"}\r\n\r\n{\"c\": [1, {}], \"a\": 12345678901234567890123}\n";
    assert_eq!(read("a.jsonl", content), "a|b|c / 1 1.10|é|NULL / 3 12345678901234567890123|NULL|[1, {}]");
    assert_eq!(read("a.jsonl", ""), "");
    assert!(read("a.jsonl", "{\"a\":1}\n[1]\n").starts_with("line 2: JSON Lines has one whole object"));
}

#[test]
fn a_header_finds_its_columns_in_any_order_and_letter_case() {
    let found =
        |names: &[&str]| places(&Vec::from_iter(names.iter().map(|&it| it.into())), &["id", "Név", "x", "X"]);
    assert_eq!(found(&[" NÉV", "ID", "X"]), Ok(vec![1, 0, 3]));
    assert!(found(&["id;x"]).unwrap_err().ends_with("set `delimiter` to the file's own"));
    assert!(found(&["id", "ID"]).unwrap_err().starts_with("has one column id"));
    assert!(found(&["x "]).unwrap_err().starts_with("has several columns"));
}
