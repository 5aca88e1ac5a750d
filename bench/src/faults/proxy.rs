//! Loopback TCP proxies, through which every connection of the fault run passes.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Open,
    Stalled,
    Reset,
}

/// One process's place on the network. A connection obeys the ports at both its ends.
#[derive(Clone, Default)]
pub struct Port {
    flow: watch::Sender<Flow>,
    /// Where the process listens. `None` while it is dead, when the address may pass to another program.
    address: watch::Sender<Option<SocketAddr>>,
}

impl Port {
    pub fn set_flow(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }

    pub fn set_address(&self, address: Option<SocketAddr>) {
        self.address.send_replace(address);
    }

    async fn reaches(&self, flow: Flow) {
        self.flow.subscribe().wait_for(|now| *now == flow).await.expect("the port holds the sender");
    }
}

/// Returns the address at which `from` reaches `to`. The proxy lasts as long as the runtime.
pub async fn start(from: &Port, to: &Port) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let ports = [from.clone(), to.clone()];
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(serve(caller, ports.clone()));
        }
    });
    Ok(address)
}

async fn serve(mut caller: TcpStream, ports: [Port; 2]) -> io::Result<()> {
    let mut callee = None;
    let carrying = async {
        let address = (*ports[1].address.borrow()).ok_or(io::ErrorKind::ConnectionRefused)?;
        let callee = callee.insert(TcpStream::connect(address).await?);
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        let (near, far) = (caller.split(), callee.split());
        tokio::try_join!(carry(near.0, far.1, &ports), carry(far.0, near.1, &ports))
    };
    let ended_well = tokio::select! {
        biased;
        () = ports[0].reaches(Flow::Reset) => false,
        () = ports[1].reaches(Flow::Reset) => false,
        outcome = carrying => outcome.is_ok(),
    };
    if !ended_well {
        // Closing now sends a reset.
        caller.set_zero_linger()?;
        callee.map(|callee| callee.set_zero_linger()).transpose()?;
    }
    Ok(())
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, ports: &[Port; 2]) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        // A stall delays a close or an error too.
        let read = from.read(&mut buffer).await;
        while let Some(port) = ports.iter().find(|port| *port.flow.borrow() != Flow::Open) {
            port.reaches(Flow::Open).await;
        }
        match read? {
            0 => return to.shutdown().await,
            count => to.write_all(&buffer[..count]).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The two ends of a connection through a proxy, and their ports.
    async fn connection() -> ([TcpStream; 2], [Port; 2]) {
        let (listener, ports) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), <[Port; 2]>::default());
        ports[1].set_address(listener.local_addr().ok());
        let caller = TcpStream::connect(start(&ports[0], &ports[1]).await.unwrap()).await.unwrap();
        ([caller, listener.accept().await.unwrap().0], ports)
    }

    #[tokio::test]
    async fn a_stall_delivers_late() {
        let ([mut caller, mut callee], ports) = connection().await;
        ports[0].set_flow(Flow::Stalled);
        caller.write_u8(7).await.unwrap();
        // The proxy shares this thread, so each turn lets it do all that it can.
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert_eq!(callee.try_read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        ports[0].set_flow(Flow::Open);
        assert_eq!(callee.read_u8().await.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_reset_reaches_both_ends() {
        let ([mut caller, mut callee], ports) = connection().await;
        caller.write_u8(7).await.unwrap();
        assert_eq!(callee.read_u8().await.unwrap(), 7);
        ports[1].set_flow(Flow::Reset);
        for mut end in [caller, callee] {
            assert_eq!(end.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        }
    }
}
