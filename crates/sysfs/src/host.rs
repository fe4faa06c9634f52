//! What a tree must know of the machine on which it is shown.

use zemock_os::cpus::HostCpus;

pub struct Host {
    pub cpus: HostCpus,
    /// Whether the machine has something at an absolute path.
    pub has: fn(&str) -> bool,
}

impl Host {
    pub fn this_machine() -> Self {
        // rustix asks the kernel directly, so it does not see the tree of an enclosing run.
        Self { cpus: HostCpus::read(), has: |path| rustix::fs::lstat(path).is_ok() }
    }
}
