//! The account that `--task-user` names.

use std::{ffi::CString, io, os::unix::ffi::OsStringExt};

use nix::unistd::{self, Gid, Uid, User};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::error::Error;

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
    /// Finds a user by name or number, and checks that this process can become it.
    pub fn find(user: &str) -> Result<Self, Error> {
        let failed = |cause| Error::host(format!("look up the user {user}"), cause);
        let entry = match user.parse() {
            Ok(uid) => User::from_uid(Uid::from_raw(uid)),
            Err(_) => User::from_name(user),
        };
        let entry = entry
            .map_err(failed)?
            .ok_or_else(|| Error::Config(format!("--task-user: this machine has no user {user:?}")))?;
        if !Uid::effective().is_root() {
            return Err(Error::Config("--task-user needs a worker that runs as root".into()));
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
    /// Its real and saved user stay root, since those decide who may signal it. It keeps the capability with
    /// which a child becomes the account's for good, and not the one with which `Command::uid` would drop the
    /// account's groups.
    pub fn assume(&self) -> io::Result<()> {
        unistd::setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        unistd::setgid(Gid::from_raw(self.gid))?;
        let root = Uid::from_raw(0);
        unistd::setresuid(root, Uid::from_raw(self.uid), root)?;
        let mut sets = capabilities(None)?;
        sets.effective |= CapabilitySet::SETUID;
        Ok(set_capabilities(None, sets)?)
    }
}
