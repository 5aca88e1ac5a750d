//! Each mode of TLS against each form of certificate, and sockets.

use porpoise_testbed::Server;
use rcgen::{BasicConstraints, IsCa, date_time_ymd};
use serde_json::{Value, json};

use super::certificates::{HOST, Holder, authority, confined, listing, named};
use super::{Database, MARIADB_ENCRYPTED, POSTGRES_ENCRYPTED};
use crate::harness::{Played, Scene};

/// How many of the certificates, from the first on, have nothing wrong with them.
const SOUND_CASES: usize = 9;
const UNTRUSTED: &str = "its certificate comes from no authority that is trusted";
const MISNAMED: &str = "its certificate is not for 127.0.0.1, but for db.example.org";

impl Database {
    fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    /// Runs the query once with each text of options, in a task of that number. The system trusts `root.pem`.
    fn connect_with(&self, options: &[String], query: &str) -> Played {
        let task = |(number, options): (usize, &String)| {
            let name = format!("t{number}");
            self.scene.secret(&name, &format!("{}?{options}", self.server().url));
            let env = json!({"SSL_CERT_FILE": self.scene.site.path("root.pem")});
            (name.clone(), json!({"sql": {"connection": name, "query": query}, "env": env}))
        };
        self.scene.play(options.iter().enumerate().map(task).collect())
    }

    /// `reload` has the server read its certificate again, and `encrypted` gives `n` = 1 over TLS. A server that is
    /// `strict` takes only a sound certificate, from an authority in `issuers.pem`.
    pub(super) fn judges_certificates(&self, reload: &str, encrypted: &str, strict: bool) {
        let root = Holder::self_signed(authority("root"));
        let (middle, own) = (root.issue(authority("middle")), Holder::self_signed(authority(HOST)));
        let (twin, narrow) =
            (Holder::self_signed(authority("root")), Holder::self_signed(confined("narrow")));
        let (mut expired, mut short) = (named(HOST), authority("short"));
        expired.not_after = date_time_ymd(2001, 1, 1);
        short.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let too_deep = root.issue(short).issue(authority("deep"));
        // What the server presents, what is trusted, and the refusals of verify-ca and of verify-full.
        let cases = [
            (&root.issue(listing(HOST)), &root, [None, None]),
            (&root.issue(listing("db.example.org")), &root, [None, Some(MISNAMED)]),
            (&root.issue(named(HOST)), &root, [None, None]),
            (&root.issue(authority(HOST)), &root, [None, None]),
            (&own, &own, [None, None]),
            (&own, &root, [Some(UNTRUSTED); 2]),
            (&root.issue_version_1(named(HOST)), &root, [None, None]),
            (&middle.issue_version_1(named("db.example.org")), &root, [None, Some(MISNAMED)]),
            (&root.issue_version_1(named(HOST)), &own, [Some(UNTRUSTED); 2]),
            (&narrow.issue(named(HOST)), &narrow, [None, Some("which its authority rules out")]),
            (&twin.issue_version_1(named(HOST)), &root, [Some("is not signed by the key"); 2]),
            (&root.issue(named("server")).issue_version_1(named(HOST)), &root, [Some(UNTRUSTED); 2]),
            (&too_deep.issue_version_1(named(HOST)), &root, [Some("or by one that may"); 2]),
            (&narrow.issue_version_1(named(HOST)), &narrow, [Some("issue it again"); 2]),
            (&root.issue_version_1(expired), &root, [Some("has expired"); 2]),
        ];
        self.scene.site.write("issuers.pem", [&root, &middle, &own].map(Holder::pem).concat());
        let count = if strict { SOUND_CASES } else { cases.len() };
        let file = self.scene.site.path("root.pem").display().to_string();
        let modes =
            ["prefer", "require", "verify-ca", "verify-full"].map(|mode| match mode.starts_with("verify") {
                true => format!("sslmode={mode}&sslrootcert={file}"),
                false => format!("sslmode={mode}"),
            });
        let options =
            [&modes[..], &["sslrootcert=system".into(), "sslmode=require&sslrootcert=system".into()]]
                .concat();
        for (number, (presented, trusted, [by_authority, by_name])) in
            cases.into_iter().take(count).enumerate()
        {
            println!("certificate {number}");
            self.server().renew([&presented.pem(), &presented.key_pem()]);
            self.query(reload);
            self.scene.site.write("root.pem", trusted.pem());
            let run = self.connect_with(&options[..if number < 2 { 6 } else { 4 }], encrypted);
            let refusals = [None, None, by_authority, by_name, by_name, by_name];
            for (task, refusal) in run.api.tasks(&run.id).iter().zip(refusals) {
                match refusal {
                    Some(cause) => run.assert_failed(&task.name, cause),
                    None => assert_eq!(run.outputs(&task.name)["row"]["n"], 1),
                }
            }
        }
    }

    /// `n` of the query, over the socket of MySQL or MariaDB, in each of these modes.
    pub(super) fn over_the_socket<const N: usize>(&self, modes: [&str; N], query: &str) -> [Value; N] {
        let socket = self.server().folder().join("socket");
        let options = modes.map(|mode| format!("socket={}{mode}", socket.display()));
        let run = self.connect_with(&options, query);
        std::array::from_fn(|number| run.outputs(&format!("t{number}"))["row"]["n"].clone())
    }
}

#[test]
fn postgres_is_verified_as_libpq_verifies_it() {
    let Some(db) = Database::served(Server::postgres, "TLS on PostgreSQL") else { return };
    db.judges_certificates("select pg_reload_conf()", POSTGRES_ENCRYPTED, false);

    db.query("alter system set ssl_max_protocol_version = 'TLSv1.2'");
    db.query("select pg_reload_conf()");
    let version = db.query("select version from pg_stat_ssl where pid = pg_backend_pid()");
    assert_eq!(version["row"]["version"], "TLSv1.2");

    let url =
        db.server().url.replace("127.0.0.1", &db.server().folder().display().to_string().replace('/', "%2F"));
    db.scene.secret("db", &format!("{url}?sslmode=require"));
    assert_eq!(db.query("select inet_client_addr() as address")["row"], json!({"address": null}));
}

#[test]
fn mariadb_is_verified_in_each_mode_and_reached_by_its_socket() {
    let Some(db) = Database::served(Server::mariadb, "TLS on MariaDB") else { return };
    db.judges_certificates("flush ssl", MARIADB_ENCRYPTED, false);
    assert_eq!(db.over_the_socket(["", "&ssl-mode=REQUIRED"], MARIADB_ENCRYPTED), [0, 1]);
}

#[test]
fn a_server_without_tls_is_used_only_if_that_is_allowed() {
    let servers =
        [(Server::postgres as fn(_, _) -> _, POSTGRES_ENCRYPTED), (Server::mariadb, MARIADB_ENCRYPTED)];
    for (start, encrypted) in servers {
        let Some(server) = start("a database without TLS", None) else { continue };
        let db = Database { scene: Scene::new(), server: Some(server) };
        let run = db.connect_with(&["sslmode=prefer".into(), "sslmode=require".into()], encrypted);
        assert_eq!(run.outputs("t0")["row"]["n"], 0);
        run.assert_failed("t1", "does not support TLS");
    }
}
