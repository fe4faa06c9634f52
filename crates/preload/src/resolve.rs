//! Walks a path one name at a time, as the kernel would if the tree were laid over the host.
//!
//! A folder that both have is the host's, and a program's descriptor of it is the host's too. The
//! tree adds the names that the host lacks. It hides only one kind of entry: a link under
//! `/sys/bus/pci` to a device of the host's at the address of a virtual card.

use crate::abi::*;
use crate::path::{PathBuffer, can_be_in_tree, last_slash};
use crate::protocol::{NODE_MODE, TREE};
use crate::{run, sys};

/// The kernel's limit on links in one path.
const MAX_LINKS: usize = 40;
/// Below this folder, a link of the tree's hides the host's.
pub const CONTESTED: &[u8] = b"/sys/bus/pci";

/// What is at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Folder,
    File,
    Link,
    Node,
    /// Nothing, in a folder that exists.
    Missing,
    /// The walk stopped early, and the kernel will say why.
    Unreachable,
}

impl Kind {
    fn at(path: Text) -> Self {
        match sys::lstat(path) {
            None => Self::Missing,
            Some(status) if status.is(S_IFDIR) => Self::Folder,
            Some(status) if status.is(S_IFLNK) => Self::Link,
            Some(status) if status.mode == S_IFREG | NODE_MODE => Self::Node,
            Some(_) => Self::File,
        }
    }
}

/// A place in the file system as programs see it.
pub struct Location {
    /// The tree's root, followed by the visible path. That is canonical, and empty for `/`.
    path: PathBuffer,
    root_length: usize,
    /// Whether the place is the tree's, and not the host's.
    pub is_ours: bool,
    /// Whether the way here led through the tree, so that the kernel would not have found it.
    pub is_redirected: bool,
    pub kind: Kind,
}

impl Location {
    /// It has no use until it has been moved somewhere. Moving it in place saves stack.
    pub const fn new() -> Self {
        let path = PathBuffer::new();
        Self { path, root_length: 0, is_ours: false, is_redirected: false, kind: Kind::Folder }
    }

    pub fn visible(&self) -> &[u8] {
        self.path.bytes().get(self.root_length..).unwrap_or_default()
    }

    pub fn on_host(&self) -> Text {
        if self.visible().is_empty() { c"/".as_ptr() } else { self.visible().as_ptr().cast() }
    }

    pub fn in_tree(&self) -> Text {
        self.path.text()
    }

    /// The path to give the kernel.
    pub fn real(&self) -> Text {
        if self.is_ours { self.in_tree() } else { self.on_host() }
    }

    fn move_to_root(&mut self) -> Option<()> {
        self.path.truncate(0)?;
        [run::folder()?, b"/", TREE.as_bytes()]
            .into_iter()
            .try_for_each(|it| self.path.push(it))?;
        (self.root_length, self.is_ours, self.kind) =
            (self.path.bytes().len(), false, Kind::Folder);
        Some(())
    }

    /// To a canonical path from the kernel, which `read` writes into a buffer.
    ///
    /// A path into the run's folder stands for a visible one only if the host has nothing there. So
    /// a program that walks down that folder never finds itself in the host's `/dev`.
    pub fn move_to_real(&mut self, read: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<()> {
        self.move_to_root()?;
        let length = self.root_length;
        self.path.append(read)?;
        let (root, real) = self.path.bytes().split_at_checked(length)?;
        let visible = real.strip_prefix(root).filter(|rest| rest.starts_with(b"/"));
        if visible.is_some_and(|visible| sys::lstat(visible.as_ptr().cast()).is_none()) {
            (self.is_ours, self.is_redirected) = (true, true);
            return self.path.drain(length);
        }
        match real {
            b"/" => self.path.truncate(length),
            _ => real.starts_with(b"/").then_some(()),
        }
    }

    /// To an open file, or to the working folder.
    #[inline(never)]
    pub fn move_to_descriptor(&mut self, fd: c_int) -> Option<()> {
        if fd == AT_FDCWD {
            return self.move_to_real(sys::working_folder);
        }
        let mut link = PathBuffer::<40>::of(&[b"/proc/thread-self/fd/"])?;
        link.push_number(fd.try_into().ok()?)?;
        self.move_to_real(|room| sys::read_link(AT_FDCWD, link.text(), room))
    }

    /// Along a path that starts at the folder `base`. None leaves the path to the kernel.
    #[inline(never)]
    pub fn walk(&mut self, base: c_int, path: &[u8], follows_last_link: bool) -> Option<()> {
        match path.first()? {
            b'/' => self.move_to_root()?,
            _ => self.move_to_descriptor(base)?,
        }
        let (mut pending, mut links) = (<PathBuffer>::of(&[path])?, 0);
        while !pending.bytes().is_empty() {
            let (name, rest) = split_first_name(pending.bytes());
            let (is_last, parent_is_ours) = (rest.is_empty(), self.is_ours);
            let consumed = pending.bytes().len() - rest.len();
            match name {
                b"" | b"." => {}
                b".." => self.ascend()?,
                _ => self.descend(name)?,
            }
            pending.drain(consumed)?;
            match self.kind {
                Kind::Folder => {}
                Kind::Link if !is_last || follows_last_link => {
                    links += 1;
                    (links <= MAX_LINKS).then_some(())?;
                    self.follow(&mut pending, parent_is_ours)?;
                }
                _ if is_last => {}
                kind => {
                    if kind != Kind::Missing || pending.bytes().iter().any(|&byte| byte != b'/') {
                        self.kind = Kind::Unreachable;
                    }
                    return self.path.push(pending.bytes());
                }
            }
        }
        Some(())
    }

    fn pop(&mut self) -> Option<()> {
        self.kind = Kind::Folder;
        self.path.truncate(self.root_length + last_slash(self.visible()).unwrap_or(0))
    }

    fn ascend(&mut self) -> Option<()> {
        self.pop()?;
        self.is_ours = self.is_ours && Kind::at(self.on_host()) == Kind::Missing;
        Some(())
    }

    fn descend(&mut self, name: &[u8]) -> Option<()> {
        self.path.push(b"/")?;
        self.path.push(name)?;
        self.kind = Kind::at(self.real());
        let may_be_ours = match self.kind {
            _ if self.is_ours => false,
            Kind::Missing => can_be_in_tree(self.visible()),
            Kind::Link => self.visible().starts_with(CONTESTED),
            _ => false,
        };
        if may_be_ours && run::has_tree() {
            let ours = Kind::at(self.in_tree());
            if ours != Kind::Missing {
                (self.kind, self.is_ours, self.is_redirected) = (ours, true, true);
            }
        }
        Some(())
    }

    /// Puts the target of the link that is here in front of the pending names.
    fn follow(&mut self, pending: &mut PathBuffer, parent_is_ours: bool) -> Option<()> {
        let rest = pending.bytes().len();
        pending.append(|room| sys::read_link(AT_FDCWD, self.real(), room))?;
        let target = pending.bytes().get(rest..)?;
        if self.visible().starts_with(b"/proc/") {
            if target.starts_with(run::folder()?) {
                self.move_to_real(|room| {
                    room.get_mut(..target.len())?.copy_from_slice(target);
                    Some(target.len())
                })?;
                self.kind = Kind::at(self.real());
                return pending.truncate(rest);
            }
            // The target of a descriptor's link may be no path at all.
            if rest == 0 {
                return pending.truncate(rest);
            }
        }
        if target.starts_with(b"/") {
            self.move_to_root()?;
        } else {
            self.is_ours = parent_is_ours;
            self.pop()?;
        }
        pending.rotate(rest)
    }
}

/// The rest is empty or starts with a slash.
fn split_first_name(path: &[u8]) -> (&[u8], &[u8]) {
    let path = &path[path.iter().take_while(|&&byte| byte == b'/').count()..];
    path.split_at(path.iter().take_while(|&&byte| byte != b'/').count())
}
