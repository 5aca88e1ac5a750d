//! The account that `--task-user` or `--project-user` names, and the capabilities that it takes to act as one.

use std::{ffi::CString, io, os::unix::ffi::OsStringExt};

use nix::unistd::{self, Gid, Uid, User};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use crate::error::Error;

/// To become a task's user, to end its processes, and to make and remove its folders.
const NEEDED: CapabilitySet = (CapabilitySet::SETUID.union(CapabilitySet::SETGID).union(CapabilitySet::KILL))
    .union(CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER));
const NEEDED_NAMES: &str = "CAP_SETUID, CAP_SETGID, CAP_KILL, CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER";

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Account {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes, tag = "2")]
    pub home: Vec<u8>,
    #[prost(uint32, tag = "3")]
    pub uid: u32,
    #[prost(uint32, tag = "4")]
    pub gid: u32,
    #[prost(uint32, repeated, tag = "5")]
    pub groups: Vec<u32>,
}

impl Account {
    /// Finds a user by name or number, and checks that this process can become it. Errors name `flag`.
    pub fn find(user: &str, flag: &str) -> Result<Self, Error> {
        let failed = |cause| Error::host(format!("look up the user {user}"), cause);
        let entry = match user.parse() {
            Ok(uid) => User::from_uid(Uid::from_raw(uid)),
            Err(_) => User::from_name(user),
        };
        let entry = entry
            .map_err(failed)?
            .ok_or_else(|| Error::Config(format!("{flag}: this machine has no user {user:?}")))?;
        let held =
            capabilities(None).map_err(|cause| Error::host("read the worker's capabilities", cause))?;
        if !Uid::effective().is_root() && !(held.effective & held.inheritable).contains(NEEDED) {
            return Err(Error::Config(format!(
                "{flag} needs a worker that runs as root, or has the ambient capabilities {NEEDED_NAMES}"
            )));
        }
        let name = CString::new(entry.name.as_str()).expect("the name came from a C string");
        let groups = unistd::getgrouplist(&name, entry.gid).map_err(failed)?;
        Ok(Self {
            name: entry.name,
            home: entry.dir.into_os_string().into_vec(),
            uid: entry.uid.as_raw(),
            gid: entry.gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
        })
    }

    /// Makes this process, which has one thread, act with the account's rights.
    ///
    /// Its real and saved user stay the worker's, since those decide who may signal it. It keeps the capability with
    /// which a child becomes the account's for good, and the one that ends what a task has started as yet another user,
    /// but not the one with which `Command::uid` would drop the account's groups. None is inheritable, and so none is
    /// ambient: a program that it starts gets none.
    pub fn assume(&self) -> io::Result<()> {
        unistd::setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        unistd::setgid(Gid::from_raw(self.gid))?;
        let worker = Uid::current();
        unistd::setresuid(worker, Uid::from_raw(self.uid), worker)?;
        if self.uid == 0 {
            return Ok(());
        }
        let kept = capabilities(None)?.permitted & (CapabilitySet::SETUID | CapabilitySet::KILL);
        let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
        Ok(set_capabilities(None, sets)?)
    }
}

/// For a process that starts tasks as the worker's own user. Unless that is root, they must not inherit what a service
/// is given for switching users and for listening. Any other capability can only be meant for them.
pub(crate) fn drop_service_capabilities() -> io::Result<()> {
    let CapabilitySets { effective, permitted, inheritable } = capabilities(None)?;
    let dropped = permitted & (NEEDED | CapabilitySet::NET_BIND_SERVICE);
    if Uid::effective().is_root() || dropped.is_empty() {
        return Ok(());
    }
    let [effective, permitted, inheritable] = [effective, permitted, inheritable].map(|set| set - dropped);
    Ok(set_capabilities(None, CapabilitySets { effective, permitted, inheritable })?)
}
