//! Paths in buffers on the stack, and what a path's text alone says of where it can lead.

use crate::abi::Text;
use crate::protocol::PREFIXES;

/// A longer path is left to the host. Signal handlers may have small stacks, so this is below PATH_MAX.
pub const MAX_PATH: usize = 1024;

/// A C string of fewer than `N` bytes. A change that does not fit gives None.
pub struct PathBuffer<const N: usize = MAX_PATH> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> PathBuffer<N> {
    pub const fn new() -> Self {
        Self { length: 0, bytes: [0; N] }
    }

    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut path = Self::new();
        parts.iter().try_for_each(|part| path.push(part)).map(|()| path)
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn text(&self) -> Text {
        self.bytes.as_ptr().cast()
    }

    pub fn truncate(&mut self, length: usize) -> Option<()> {
        *self.bytes.get_mut(length)? = 0;
        self.length = length;
        Some(())
    }

    /// `write` fills the room at the end, and says how much of it.
    pub fn append(&mut self, write: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<()> {
        let added = write(self.bytes.get_mut(self.length..)?)?;
        self.truncate(self.length + added)
    }

    pub fn push(&mut self, part: &[u8]) -> Option<()> {
        self.append(|room| {
            room.get_mut(..part.len())?.copy_from_slice(part);
            Some(part.len())
        })
    }

    pub fn push_number(&mut self, number: u32) -> Option<()> {
        if number >= 10 {
            self.push_number(number / 10)?;
        }
        self.push(&[b'0' + (number % 10) as u8])
    }

    /// Moves bytes from the start to the end.
    pub fn rotate(&mut self, count: usize) -> Option<()> {
        let all = self.bytes.get_mut(..self.length)?;
        let (first, rest) = all.split_at_mut_checked(count)?;
        // `rotate_left` would take a buffer on the stack.
        first.reverse();
        rest.reverse();
        all.reverse();
        Some(())
    }

    /// Takes bytes off the start.
    pub fn drain(&mut self, count: usize) -> Option<()> {
        self.rotate(count)?;
        self.truncate(self.length - count)
    }
}

/// Where the last slash is.
pub fn last_slash(path: &[u8]) -> Option<usize> {
    path.iter().rposition(|&byte| byte == b'/')
}

/// Whether a tree can have an entry at this canonical path.
pub fn can_be_in_tree(path: &[u8]) -> bool {
    let is_above =
        |prefix: &[u8]| prefix.strip_prefix(path).is_some_and(|rest| rest.starts_with(b"/"));
    !path.is_empty()
        && PREFIXES
            .iter()
            .any(|prefix| path.starts_with(prefix.as_bytes()) || is_above(prefix.as_bytes()))
}

/// Whether a path names one of the ways into the tree, at its start or after a `..`.
#[inline(never)]
pub fn names_a_way_in(path: &[u8]) -> bool {
    #[derive(Clone, Copy)]
    enum Seen {
        MaybeRoot,
        Dev,
        Proc,
        Other,
    }
    let mut seen = Seen::MaybeRoot;
    for name in path.split(|&byte| byte == b'/') {
        seen = match (seen, name) {
            (_, b"" | b".") => seen,
            (_, b"..") => Seen::MaybeRoot,
            (Seen::MaybeRoot, b"sys")
            | (Seen::Dev, b"dri" | b"accel" | b"fd")
            | (Seen::Proc, b"fd" | b"cwd" | b"root") => return true,
            (Seen::MaybeRoot, b"dev") => Seen::Dev,
            (Seen::MaybeRoot, b"proc") | (Seen::Proc, _) => Seen::Proc,
            _ => Seen::Other,
        };
    }
    false
}
