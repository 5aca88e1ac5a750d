//! An HTTP server on loopback that records each request as it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `respond` gets the path with its query, and the connection, which is closed when it returns.
    pub fn new(respond: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, respond) = (mock.seen.clone(), Arc::new(respond));
        thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let (seen, respond) = (seen.clone(), respond.clone());
                thread::spawn(move || {
                    let request = read(&connection);
                    seen.lock().unwrap().push(request.clone());
                    respond(request.split(' ').nth(1).unwrap_or_default(), &mut connection);
                });
            }
        });
        mock
    }

    /// Those that start with this, such as `POST /a`.
    pub fn requests(&self, start: &str) -> Vec<String> {
        self.seen.lock().unwrap().iter().filter(|request| request.starts_with(start)).cloned().collect()
    }
}

fn read(connection: &TcpStream) -> String {
    let (mut reader, mut request) = (BufReader::new(connection), String::new());
    while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).unwrap() > 0 {}
    let length =
        request.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    reader.take(length.unwrap_or(0)).read_to_end(&mut body).unwrap();
    request + &*String::from_utf8_lossy(&body)
}

/// `head` is a status, and any header lines after it.
pub fn answer(connection: &mut TcpStream, head: &str, body: impl AsRef<[u8]>) {
    let head =
        format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.as_ref().len());
    // The client may have had enough.
    let _ = connection.write_all(&[head.as_bytes(), body.as_ref()].concat());
}
