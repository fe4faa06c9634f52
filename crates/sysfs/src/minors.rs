//! Numbers the device nodes as the kernel would, after those that the host has.

use std::collections::BTreeSet;

use crate::host::Host;

/// A kind of device node.
pub struct NodeKind {
    /// Its folder in `/sys/class`, and that in `/dev`.
    pub class: &'static str,
    pub folder: &'static str,
    /// Its name, before the minor number.
    pub prefix: &'static str,
    /// What ends the name of its link in `by-path`.
    pub role: Option<&'static str>,
    pub major: u32,
    first_minor: u32,
    /// Where numbering goes on after the first 64. Both kinds of DRM node share those numbers.
    overflow: u32,
}

pub const PRIMARY: NodeKind = NodeKind {
    class: "drm",
    folder: "dri",
    prefix: "card",
    role: Some("card"),
    major: 226,
    first_minor: 0,
    overflow: 192,
};
pub const RENDER: NodeKind =
    NodeKind { prefix: "renderD", role: Some("render"), first_minor: 128, ..PRIMARY };
pub const ACCELERATOR: NodeKind = NodeKind {
    class: "accel",
    folder: "accel",
    prefix: "accel",
    role: None,
    major: 261,
    first_minor: 0,
    overflow: 64,
};

pub struct Minors<'a> {
    pub host: &'a Host,
    /// Major and minor numbers that have been given out, or found to be the host's.
    taken: BTreeSet<(u32, u32)>,
}

impl<'a> Minors<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, taken: BTreeSet::new() }
    }

    /// The lowest that is free. A container may show a host's card in only one of the places.
    pub fn take(&mut self, kind: &NodeKind) -> u32 {
        let NodeKind { folder, prefix, major, .. } = *kind;
        let is_the_hosts = |minor| {
            [format!("/sys/dev/char/{major}:{minor}"), format!("/dev/{folder}/{prefix}{minor}")]
                .iter()
                .any(|path| (self.host.has)(path))
        };
        let mut minors = (kind.first_minor..kind.first_minor + 64).chain(kind.overflow..);
        let is_free = |&minor: &u32| self.taken.insert((major, minor)) && !is_the_hosts(minor);
        minors.find(is_free).expect("the numbers have no end")
    }
}
