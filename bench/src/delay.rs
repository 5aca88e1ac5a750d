//! A loopback TCP proxy that holds what it carries for a time. It uses threads, since tokio's timers count whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{sync::mpsc, thread};

/// Returns the address at which `to` is reached with `delay` added each way. The proxy lasts as long as the process.
pub fn start(to: SocketAddr, delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let connect = move |caller: TcpStream| {
        let callee = TcpStream::connect(to)?;
        carry(caller.try_clone()?, callee.try_clone()?, delay)?;
        carry(callee, caller, delay)
    };
    // A caller whose connection fails tries again.
    thread::spawn(move || listener.incoming().for_each(|caller| drop(caller.and_then(connect))));
    Ok(address)
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (held, due) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && held.send((Instant::now() + delay, buffer[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = due.iter().try_for_each(|(at, bytes): (Instant, Vec<u8>)| {
            thread::sleep(at.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_carries_bytes_both_ways() {
        let (server, delay) = (TcpListener::bind("127.0.0.1:0").unwrap(), Duration::from_millis(20));
        let mut caller = TcpStream::connect(start(server.local_addr().unwrap(), delay).unwrap()).unwrap();
        let (mut callee, mut byte) = (server.accept().unwrap().0, [0]);
        caller.write_all(&[7]).unwrap();
        callee.read_exact(&mut byte).unwrap();
        callee.write_all(&[byte[0] + 1]).unwrap();
        caller.read_exact(&mut byte).unwrap();
        assert_eq!(byte, [8]);
    }
}
