//! How often sign-ins may be begun and finished. Anyone can ask for either, and each may cost the provider a request.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use parking_lot::Mutex;
use porpoise_engine::Now;

use super::error::Error;

const PERIOD: Duration = Duration::from_secs(10);
/// A whole office may be behind one.
const MAX_AN_ADDRESS: u32 = 200;
const MAX_IN_ALL: u32 = 1000;

#[derive(Default)]
pub(super) struct Limits(Mutex<Period>);

/// Only what is admitted is counted, so one address cannot use up the others' share, and the map stays small.
#[derive(Default)]
struct Period {
    /// On the steady clock.
    ends: i64,
    in_all: u32,
    by_address: BTreeMap<IpAddr, u32>,
}

impl Limits {
    pub fn admit(&self, from: IpAddr, now: Now) -> Result<(), Error> {
        let mut period = self.0.lock();
        if period.ends <= now.steady {
            *period = Period { ends: now.after(PERIOD).steady, ..Period::default() };
        }
        if period.in_all == MAX_IN_ALL {
            return Err(Error::Busy("at this gateway"));
        }
        let count = period.by_address.entry(network(from)).or_default();
        if *count == MAX_AN_ADDRESS {
            return Err(Error::Busy("from your address"));
        }
        *count += 1;
        period.in_all += 1;
        Ok(())
    }
}

/// One machine commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Now = Now { wall: 0, steady: 0 };

    #[test]
    fn an_address_has_a_limit_and_all_together_have_one() {
        let limits = Limits::default();
        let admit = |network: u16, host: u16, now| {
            limits.admit([0x2001, 0xdb8, 0, network, 0, 0, 0, host].into(), now).is_ok()
        };
        assert_eq!((0..5000).filter(|&host| admit(0, host, START)).count() as u32, MAX_AN_ADDRESS);
        let others = (1..5000).filter(|&network| admit(network, 1, START)).count();
        assert_eq!(others as u32, MAX_IN_ALL - MAX_AN_ADDRESS);
        assert!(admit(0, 1, START.after(PERIOD)));
    }
}
