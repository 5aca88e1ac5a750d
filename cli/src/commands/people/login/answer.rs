//! How the provider's answer gets from the browser to the command: over loopback, or pasted.

use porpoise_schema::api::SignIn;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::{sync::oneshot, task::JoinSet};

use crate::error::{Context, Error, Result};

/// A browser sends this port the cookies of everything else on 127.0.0.1 too.
const MAX_HEAD_BYTES: u64 = 256 << 10;

/// What ties a link to the provider and the answer to it.
pub fn state(url: &Url) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == "state").map(|(_, state)| state.into())
}

/// Whichever comes first, with the browser's connection if it came by that.
pub async fn receive(listener: Option<TcpListener>, own_state: &str) -> Result<(String, Option<TcpStream>)> {
    let Some(listener) = listener else {
        return pasted()
            .await
            .map(|answer| (answer, None))
            .ok_or_else(|| Error::Input("nothing was pasted".into()));
    };
    tokio::select! {
        Some(answer) = pasted() => Ok((answer, None)),
        brought = brought(listener, own_state) => brought.map(|(answer, browser)| (answer, Some(browser))),
    }
}

/// The first line that is not blank, or its query if it is an address.
async fn pasted() -> Option<String> {
    let (give, line) = oneshot::channel();
    // The runtime would wait at its end for a read of its own.
    std::thread::spawn(|| {
        give.send(std::io::stdin().lines().map_while(|it| it.ok()).find(|it| !it.trim().is_empty()))
    });
    let line = line.await.ok()??;
    Some(line.split_once('?').map_or(&*line, |(_, query)| query).trim().into())
}

/// Any page or program on the machine can reach the port, so a request with another state ends nothing.
async fn brought(listener: TcpListener, own_state: &str) -> Result<(String, TcpStream)> {
    // A browser opens connections that it never uses.
    let mut requests = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                requests.spawn(query(accepted.context("cannot listen for the browser")?.0));
            }
            Some(read) = requests.join_next() => {
                let Ok(Some((answer, browser))) = read else { continue };
                let url = Url::parse(&format!("http://localhost/?{answer}"));
                if url.ok().as_ref().and_then(state).as_deref() == Some(own_state) {
                    return Ok((answer, browser));
                }
                let why = "the answer's state is not that of the sign-in that this command waits for";
                reply(browser, &Err(Error::Failed(why.into()))).await;
            }
        }
    }
}

async fn query(mut connection: TcpStream) -> Option<(String, TcpStream)> {
    let mut lines = BufReader::new((&mut connection).take(MAX_HEAD_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    // Closing a connection with bytes unread would reset it, and lose the reply.
    while lines.next_line().await.ok()?.is_some_and(|header| !header.is_empty()) {}
    Some((first.strip_prefix("GET /?")?.split(' ').next()?.into(), connection))
}

/// The terminal says the same, so it does not matter if the browser has gone.
pub async fn reply(mut browser: TcpStream, finished: &Result<SignIn>) {
    let (status, words) = match finished {
        Ok(sign_in) => {
            ("200 OK", format!("The command is signed in as {}. You can close this tab.", sign_in.user))
        }
        Err(error) => ("403 Forbidden", error.to_string()),
    };
    let head =
        "content-type: text/plain; charset=utf-8\r\nx-content-type-options: nosniff\r\nconnection: close";
    let reply = format!("HTTP/1.1 {status}\r\n{head}\r\ncontent-length: {}\r\n\r\n{words}", words.len());
    let _ = browser.write_all(reply.as_bytes()).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_answer_with_its_own_state_ends_the_wait() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let waiting = tokio::spawn(async { brought(listener, "1.own").await.unwrap().0 });
        for query in ["x=1", "error=denied&state=1.other", "code=c&state=1.own"] {
            let mut browser = TcpStream::connect(address).await.unwrap();
            browser.write_all(format!("GET /?{query} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
            browser.read_to_end(&mut Vec::new()).await.unwrap();
        }
        assert_eq!(waiting.await.unwrap(), "code=c&state=1.own");
    }
}
