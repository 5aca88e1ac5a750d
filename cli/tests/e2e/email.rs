//! `email` tasks, against mailpit.

use porpoise_testbed::{PASSWORD, Server};
use serde_json::{Value, json};

use crate::harness::{Api, Scene, Site, assert_contains};

pub struct Inbox {
    api: Api,
    port: u16,
    certificate: String,
    _server: Server,
}

impl Inbox {
    pub fn new(test: &str) -> Option<Self> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate = made.cert.pem();
        let (server, port) = Server::mailpit(test, [&certificate, &made.signing_key.serialize_pem()])?;
        Some(Self { api: Api::new(&server.url, ""), port, certificate, _server: server })
    }

    fn url(&self, password: &str) -> String {
        format!("smtp://app:{password}@127.0.0.1:{}?from=jobs@example.com", self.port)
    }

    /// One whose secret `mail` leads here.
    pub fn scene(&self) -> Scene {
        let site = Site::new();
        let mut command = site.command(&["server"]);
        command.env("SSL_CERT_FILE", site.write("ca.pem", &self.certificate));
        let scene = Scene { server: site.serve(command), site };
        scene.secret("mail", &self.url(PASSWORD));
        scene
    }

    pub fn latest(&self) -> Value {
        self.api.get("/api/v1/message/latest").ok().json()
    }

    /// Those of the latest, by name and content.
    pub fn attachments(&self) -> Vec<(String, String)> {
        let (mail, text) = (self.latest(), |value: &Value| value.as_str().unwrap().to_owned());
        let content = |part: &Value| {
            self.api
                .get(&format!("/api/v1/message/{}/part/{}", text(&mail["ID"]), text(&part["PartID"])))
                .ok()
                .text
        };
        mail["Attachments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|part| (text(&part["FileName"]), content(part)))
            .collect()
    }
}

#[test]
fn a_mail_has_the_artifacts_of_a_groups_items_and_its_values_stay_text() {
    let Some(inbox) = Inbox::new("the `email` type") else { return };
    let scene = inbox.scene();
    scene.secret("wrong", &inbox.url("not-the-password"));
    let mail = |mut changed: Value| {
        for (key, value) in [("connection", "mail"), ("to", "ops@example.com"), ("subject", "Hello")] {
            changed.as_object_mut().unwrap().entry(key).or_insert(value.into());
        }
        json!({"needs": ["each"], "email": changed})
    };
    let run = scene.play(json!({
        "each": {"for_each": "range(2)", "tasks": {"make": {"shell": "echo ${{ item }} > größe.txt", "artifacts": ["größe.txt"]}}},
        "sent": mail(json!({"to": "${{ ['a@example.com', 'Bé <b@example.com>'] }}", "bcc": "c@example.com", "subject": "销售",
            "text": "a < b", "html": "<b>${{ 'a < b' }}</b>", "attach": "each/*/größe.txt"})),
        "refused": mail(json!({"connection": "wrong"})),
        "absent": mail(json!({"attach": "none.csv"})),
        "header": mail(json!({"subject": "${{ 'a\\nBcc: x@example.com' }}"})),
        "address": mail(json!({"to": "${{ 'nobody' }}"})),
    }));
    let (id, mail) = (run.outputs("sent")["message_id"].to_string(), inbox.latest());
    assert_contains(&id, mail["MessageID"].as_str().unwrap());
    assert_eq!(
        [&mail["Subject"], &mail["To"][1]["Name"], &mail["Bcc"][0]["Address"]],
        ["销售", "Bé", "c@example.com"]
    );
    assert_contains(mail["HTML"].as_str().unwrap(), "<b>a &lt; b</b>");
    assert_eq!(
        inbox.attachments(),
        [0, 1].map(|item| (format!("each-{item}-größe.txt"), format!("{item}\n")))
    );
    for (task, cause) in [
        ("refused", "535"),
        ("absent", "none.csv"),
        ("header", "line break"),
        ("address", "not an e-mail address"),
    ] {
        run.assert_failed(task, cause);
    }
    assert_eq!(inbox.api.get("/api/v1/messages").json::<Value>()["total"], 1);
}
