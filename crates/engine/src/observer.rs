//! What a checker can learn from a launch.

use std::ops::Range;
use std::sync::Arc;

use crate::{Access, Fault};

/// Each task has made all its calls by the time it returns [`crate::Step::Done`].
pub trait Observer: Send + Sync {
    /// Bytes of [`crate::Memory`] that plain loads and stores reached. Every byte listed really was
    /// reached, but of scattered accesses only a sample is listed.
    fn touched(&self, touches: &mut dyn Iterator<Item = Touch>);

    /// The kernel may have ordered itself against other work through [`crate::Memory`].
    fn synchronised(&self, how: Handshake);

    /// A mistake that does not end the launch. Each place in the kernel gives one for each task.
    fn noticed(&self, fault: Fault);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    pub addresses: Range<u64>,
    pub access: Access,
    /// The file and line, in a kernel that has debug information.
    pub source: Option<(Arc<str>, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    /// It used the result of an atomic operation or a volatile load.
    Listens,
    /// It wrote with an atomic operation or a volatile store.
    Speaks,
}
