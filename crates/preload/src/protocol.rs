//! What `zemock run` and the preloaded library agree on.

/// The file that the stub opens, in its own folder.
pub const LIBRARY: &str = "libzemock.so";

/// The variable that holds `FOLDER:TOPOLOGY`: the run's folder, and the topology that it shows.
pub const VARIABLE: &str = "ZEMOCK_INTERNAL_SYSFS";
/// How the folder's name starts. Its path is canonical, and has no colon.
pub const FOLDER_PREFIX: &str = "zemock-sysfs-";
/// The longest path of the folder, in bytes.
pub const MAX_FOLDER: usize = 200;

/// In the folder: the root of the tree. It appears when it is complete.
pub const TREE: &str = "tree";
/// In the folder: a FIFO. A byte asks for the tree, and the reader goes away when it has answered.
pub const REQUEST: &str = "request";
/// In the folder: a file that is emptied by the first process that is shown an entry of the tree.
pub const UNREAD: &str = "unread";

/// Only root can make a device node. An empty file with this mode stands for one, and has the device
/// number as the second of its last change.
pub const NODE_MODE: u32 = 0o1444;

/// Each entry of a tree has a path that starts in one of these ways, or is a folder above them.
pub const PREFIXES: [&str; 9] = [
    "/dev/accel",
    "/dev/dri",
    "/sys/bus/pci",
    "/sys/class/accel",
    "/sys/class/drm",
    "/sys/dev/char",
    "/sys/devices/pci",
    "/sys/devices/zemock",
    "/sys/module",
];
