//! `load` and `assert`.

use serde_json::{Value, json};

use super::{Database, with_db};

impl Database {
    /// What holds for every database that has transactions.
    pub(super) fn loads_and_asserts(&self) {
        self.query("create table loaded (id integer primary key, note varchar(40), kept integer default 7)");
        let load = |name: &str, content: &str| {
            let path = self.scene.site.write(name, content);
            json!({"sql": with_db(json!({"query": "delete from loaded", "load": path, "table": "loaded"}))})
        };
        let rows = |query: &str| self.query(query)["rows"].clone();
        let csv = "\u{feff}Note,ID\r\n\"a,\"\"b\"\"\n\\N\tü\",1\r\n,2\r\n\"\",3\r\n";
        assert_eq!(self.scene.play(json!({"t": load("a.csv", csv)})).outputs("t")["count"], 3);
        let notes = [json!("a,\"b\"\n\\N\tü"), Value::Null, json!("")];
        let loaded = Value::from_iter(notes.iter().map(|note| json!({"note": note, "kept": 7})));
        assert_eq!(rows("select note, kept from loaded order by id"), loaded);

        // A bad row far into the file undoes all, and is named by its line.
        let many = String::from_iter((1..2500).map(|id| format!("{id},\"two\nlines\"\n")));
        for (content, cause) in [
            (format!("id,note\n{many}7,again\n"), "line 5000"),
            (format!("id,note\n{many}x,text\n"), "line 5000"),
            ("id,colour\n1,red\n".into(), "colour"),
        ] {
            self.scene.play(json!({"t": load("bad.csv", &content)})).assert_failed("t", cause);
        }
        let check = |assertion| json!({"sql": with_db(json!({"query": "select id from loaded where id > 1 order by id", "assert": assertion}))});
        let run = self
            .scene
            .play(json!({"holds": check("outputs.count == 2"), "fails": check("outputs.count == 0")}));
        assert_eq!(run.outputs("holds")["count"], 2);
        run.assert_failed("fails", r#"{"id":3}"#);

        let lines = "{\"id\": 1, \"note\": {\"a\": [1]}}\n\n{\"id\": 2}\n";
        assert_eq!(self.scene.play(json!({"t": load("a.jsonl", lines)})).outputs("t")["count"], 2);
        assert_eq!(
            rows("select note from loaded order by id"),
            json!([{"note": "{\"a\": [1]}"}, {"note": null}])
        );
    }
}
