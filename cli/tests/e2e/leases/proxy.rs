//! A loopback TCP proxy that fails as networks do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// New connections carry nothing either.
    cut: AtomicBool,
    dropped: AtomicBool,
    lost_down: AtomicUsize,
    connections: Mutex<Vec<Arc<Connection>>>,
}

struct Connection {
    worker: TcpStream,
    gateway: TcpStream,
    stalled: [AtomicBool; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Up,
    Down,
}

impl Proxy {
    pub fn to(gateway_url: &str) -> Self {
        let target = gateway_url.trim_start_matches("http://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for worker in listener.incoming().flatten().take_while(|_| !shared.dropped.load(SeqCst)) {
                let Ok(gateway) = TcpStream::connect(&target) else { continue };
                let mut connections = shared.connections.lock().unwrap();
                let stalled = [(); 2].map(|()| shared.cut.load(SeqCst).into());
                let connection = Arc::new(Connection { worker, gateway, stalled });
                for way in [Way::Up, Way::Down] {
                    let (connection, shared) = (connection.clone(), shared.clone());
                    thread::spawn(move || connection.carry(way, &shared));
                }
                connections.push(connection);
            }
        });
        proxy
    }

    /// From now on the open connections lose what goes this way, and tell nobody.
    pub fn stall(&self, way: Way) {
        for connection in self.shared.connections.lock().unwrap().iter() {
            connection.stalled[way as usize].store(true, SeqCst);
        }
    }

    /// How many bytes have been lost on their way to the worker.
    pub fn lost_down(&self) -> usize {
        self.shared.lost_down.load(SeqCst)
    }

    /// Closes the open connections, as a proxy does with those that it thinks idle.
    pub fn close(&self) {
        for connection in self.shared.connections.lock().unwrap().drain(..) {
            let _ = connection.worker.shutdown(Shutdown::Both);
            let _ = connection.gateway.shutdown(Shutdown::Both);
        }
    }

    /// Nothing passes until [`Self::mend`].
    pub fn cut(&self) {
        self.shared.cut.store(true, SeqCst);
        self.stall(Way::Up);
        self.stall(Way::Down);
    }

    pub fn mend(&self) {
        self.shared.cut.store(false, SeqCst);
        self.close();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.dropped.store(true, SeqCst);
        // Wakes the listening thread.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        self.close();
    }
}

impl Connection {
    fn carry(&self, way: Way, shared: &Shared) {
        let (mut from, mut to) = match way {
            Way::Up => (&self.worker, &self.gateway),
            Way::Down => (&self.gateway, &self.worker),
        };
        let stalled = || self.stalled[way as usize].load(SeqCst);
        let mut buffer = [0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !stalled() {
                let _ = to.write_all(&buffer[..count]);
            } else if way == Way::Down {
                shared.lost_down.fetch_add(count, SeqCst);
            }
        }
        if !stalled() {
            let _ = to.shutdown(Shutdown::Write);
        }
    }
}
