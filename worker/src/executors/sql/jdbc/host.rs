//! The Java process, and the messages that pass to and from it. [`Host.java`](Host.java) lists their kinds.

use std::os::{fd::OwnedFd, unix::net};
use std::{env, fs, iter, path::PathBuf, time::Duration};

use glob::{MatchOptions, Pattern, glob_with};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::{net::UnixStream, time::timeout};

use crate::machine::Program;
use crate::runner::{Context, Failure, Result, fail};

/// How the names start of the worker's variables that Java gets.
pub(crate) const VARIABLES: &[&str] = &["JAVA_", "JDK_JAVA_OPTIONS", "CLASSPATH", "KRB5"];
const JAVA: Program = Program::Launcher { name: "java", home: "JAVA_HOME" };
/// How long it has to cancel a statement and close its connection.
const END_TIMEOUT: Duration = Duration::from_secs(30);

/// A letter, and then cells: each is a letter, a length and that many bytes.
pub(super) struct Message(Vec<u8>);

impl Message {
    pub fn new(kind: u8) -> Self {
        Self(vec![kind])
    }

    pub fn cell(mut self, kind: u8, text: &str) -> Self {
        self.0.push(kind);
        self.0.extend((text.len() as u32).to_be_bytes());
        self.0.extend(text.as_bytes());
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.cell(b't', text)
    }

    pub fn kind(&self) -> u8 {
        self.0[0]
    }

    pub fn cells(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = &self.0[1..];
        iter::from_fn(move || {
            let (&[kind, length @ ..], after) = rest.split_first_chunk::<5>()?;
            let content;
            (content, rest) = after.split_at_checked(u32::from_be_bytes(length) as usize)?;
            Some((kind, content))
        })
    }

    pub fn texts(&self) -> Vec<String> {
        self.cells().map(|(_, content)| String::from_utf8_lossy(content).into()).collect()
    }
}

pub(super) struct Host {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Host {
    pub fn start(context: &Context) -> Result<Self> {
        let Some(java) = JAVA.find() else {
            return fail(
                "a jdbc: connection needs a JDK, and java is neither in JAVA_HOME/bin nor on the worker's PATH",
            );
        };
        let source = context.private_folder.join("Host.java");
        fs::write(&source, include_str!("Host.java"))?;
        // A socket in place of its input leaves both of its outputs to the log, whatever prints there.
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new(java);
        command.envs(context.variables()).env("CLASSPATH", env::join_paths(class_path(context)?)?);
        let child = command.arg(source).stdin(OwnedFd::from(theirs)).kill_on_drop(true).spawn()?;
        Ok(Self { child, socket: BufReader::new(UnixStream::from_std(ours)?) })
    }

    /// Gives the first message of the answer.
    pub async fn ask(&mut self, Message(request): Message) -> Result<Message> {
        let framed = [&(request.len() as u32).to_be_bytes()[..], &request].concat();
        self.socket.write_all(&framed).await.map_err(ended)?;
        self.receive().await
    }

    pub async fn receive(&mut self) -> Result<Message> {
        let mut content = vec![0; self.socket.read_u32().await.map_err(ended)?.max(1) as usize];
        self.socket.read_exact(&mut content).await.map_err(ended)?;
        let message = Message(content);
        if message.kind() == b'E' { fail(message.texts().concat()) } else { Ok(message) }
    }

    pub async fn end(self) {
        let Self { mut child, socket } = self;
        drop(socket);
        let _ = timeout(END_TIMEOUT, child.wait()).await;
    }
}

fn ended<E>(_: E) -> Failure {
    Failure("Java has ended, and the log says why; a jdbc: connection needs a JDK of version 11 or later, not only a JRE".into())
}

/// The jars among the task's files, and then `CLASSPATH`.
fn class_path(context: &Context) -> Result<Vec<PathBuf>> {
    let files = Pattern::escape(&context.variable("PORPOISE_FILES").unwrap_or_else(|| ".".into()));
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let jars = glob_with(&format!("{files}/**/*.jar"), any_case)?.flatten();
    Ok(jars.chain(context.variable("CLASSPATH").iter().flat_map(env::split_paths)).collect())
}
