//! The address that a request came from.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::{HeaderMap, Request};
use ipnet::IpNet;

/// The other end of a connection, and the proxies that the gateway trusts.
pub(crate) struct Peer {
    pub address: IpAddr,
    pub trusted: Arc<[IpNet]>,
}

/// Among the extensions of every request.
#[derive(Clone, Copy)]
pub(crate) struct ClientAddress(pub IpAddr);

impl Peer {
    pub fn label<B>(&self, mut request: Request<B>) -> Request<B> {
        let address = client_address(self.address, request.headers(), &self.trusted);
        request.extensions_mut().insert(ClientAddress(address));
        request
    }
}

/// Each proxy appends its own peer to `X-Forwarded-For`, and a client can send anything. So the list is followed from
/// its end only for as long as the one who wrote the next entry is `trusted`.
fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut earlier = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map(parse);
    let mut address = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&address))
        && let Some(Some(forwarded)) = earlier.next()
    {
        address = forwarded.to_canonical();
    }
    address
}

/// Some load balancers add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    text.parse().or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_is_believed_and_only_about_its_own_peer() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lines, expected) in [
            ("192.0.2.1", &["198.51.100.7"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["198.51.100.7"], "198.51.100.7"),
            ("10.0.0.1", &["203.0.113.9, 198.51.100.7, 10.0.0.2"], "198.51.100.7"),
            ("10.0.0.1", &["203.0.113.9", "[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["203.0.113.9, unknown"], "10.0.0.1"),
        ] {
            let name = || "x-forwarded-for".parse().unwrap();
            let headers = HeaderMap::from_iter(lines.iter().map(|line| (name(), line.parse().unwrap())));
            assert_eq!(client_address(peer.parse().unwrap(), &headers, &trusted).to_string(), expected);
        }
    }
}
