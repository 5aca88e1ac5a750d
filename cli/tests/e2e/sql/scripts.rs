//! Several statements in one text, and columns of any name.

use serde_json::json;

use super::Database;

impl Database {
    /// What holds for every database.
    pub(super) fn runs_scripts(&self) {
        let script = "-- Fruit; it's a table\ncreate table fruit (name varchar(20));;\n\
            insert into fruit values ('pe;ar'); /* ; */ insert into fruit values (:name);\nselect name from fruit order by name;\n-- Done";
        let run = self.play(json!({"query": script, "bind": {"name": "x'; drop table fruit"}}));
        let both = json!([{"name": "pe;ar"}, {"name": "x'; drop table fruit"}]);
        assert_eq!(run.outputs("t")["rows"], both);

        let failing = "create table crates (n integer); delete from fruit; insert into absent values (1)";
        self.play(json!({"query": failing})).assert_failed("t", "statement 3");
        let spliced = self.play(json!({"query": "${{ 'delete from fruit; select 1' | raw }}"}));
        assert_eq!(spliced.task("t").state, porpoise_schema::TaskState::Failed);
        let counted =
            json!({"query": ["-- Nothing", "select name from fruit order by name; select 1"], "result": 2});
        assert_eq!(self.play(counted).outputs("t")["rows"], both);

        assert_eq!(
            self.query("begin; insert into fruit values ('fig'); commit; select count(*) as n from fruit")["row"]
                ["n"],
            3
        );
        self.play(json!({"query": "begin; delete from fruit", "transaction": false})).outputs("t");
        assert_eq!(self.query("select name from fruit")["count"], 0);
    }

    pub(super) fn keeps_columns_of_any_name(&self) {
        let query = "select a.id, b.id, 3 as id_2, 4 as id from (select 1 as id) a, (select 2 as id) b";
        assert_eq!(self.query(query)["row"], json!({"id": 1, "id_3": 2, "id_2": 3, "id_4": 4}));
        let row = &self.query(r#"select 1, 1, count(*), 4 as "a b.é", 5 as " ", 6 as " ""#)["row"];
        assert_eq!(Vec::from_iter(row.as_object().unwrap().values().cloned()), [1, 1, 1, 4, 5, 6]);
    }

    pub(super) fn runs_scripts_of_psql(&self) {
        let script = r"
            create table seeds (n int, note text); create table sown (n int);
            create rule twice as on insert to seeds do also (insert into sown values (1); insert into sown values (2));
            create function half(n int) returns int begin atomic select 0; select case when n > 0 then n / 2 end; end;
            do $do$ begin insert into seeds values (2, E'it\'s;'); end $do$; /* one /* two; */ three; */
            copy seeds from stdin;
4	a; :b
6	\N
\.
            select half(n), note, (select count(*) from sown) as sown from seeds order by n";
        let row = |half: u32, note: Option<&str>| json!({"half": half, "note": note, "sown": 2});
        assert_eq!(
            self.query(script)["rows"],
            json!([row(1, Some("it's;")), row(2, Some("a; :b")), row(3, None)])
        );
        assert_eq!(self.query("copy sown from stdin (format csv);\n7\n8\n\\.")["count"], 2);
        for (query, cause) in [
            ("copy sown from stdin", "has no data"),
            (
                "delete from sown; copy sown from stdin;\nseven\n\\.",
                "statement 2: db error: ERROR: invalid input",
            ),
            ("\\set n 1\nselect 1", "a command of psql"),
            ("${{ 'select 1; select 2' | raw }}", "never split"),
        ] {
            self.play(json!({"query": query})).assert_failed("t", cause);
        }
        assert_eq!(self.query("select n from sown")["count"], 4);
    }

    pub(super) fn runs_scripts_of_mysql(&self) {
        let script = "
            /*!40101 set @unit = 1 */; # it's; a comment
            use app;
            create table `a;b` (n int);
            DELIMITER $$
            drop procedure if exists fill; create procedure fill() begin
              again:loop insert into `a;b` values (@unit); if (select count(*) from `a;b`) > 2 then leave again; end if; end loop;
            end$$
            DELIMITER ;
            create trigger doubled before insert on `a;b` for each row if new.n > 0 then set new.n = new.n * 2; end if;
            call fill();
            select sum(n) as total, '\\';' as quoted from `a;b`";
        assert_eq!(self.query(script)["row"], json!({"total": "6", "quoted": "';"}));
        assert_eq!(self.query("select 1 as ``, 2 as ``")["row"], json!({"": 1, "_2": 2}));
    }

    pub(super) fn runs_scripts_of_sqlite3(&self) {
        let script = "
            PRAGMA foreign_keys=OFF;
            /* Tables */ BEGIN TRANSACTION;
            create table kin (id integer primary key, parent references kin); create table [a;b] (n);
            create trigger noted after insert on kin begin insert into [a;b] values (case when new.id then 1 end); insert into [a;b] values (2); end;
            insert into kin values (1, 99);
            COMMIT;
            select sum(n) as total from [a;b]";
        assert_eq!(self.query(script)["row"]["total"], 3);
        let rebuild = "
            pragma busy_timeout=5000; pragma foreign_keys=off;
            create table elder (id integer primary key); create table young (id references elder on delete cascade);
            insert into elder values (1); insert into young values (1); drop table elder;
            select count(*) as n from young";
        assert_eq!(self.query(rebuild)["row"]["n"], 1);
        assert_eq!(self.query(r#"select 1 as "", 2 as """#)["row"], json!({"": 1, "_2": 2}));
    }
}
