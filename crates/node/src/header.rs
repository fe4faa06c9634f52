//! Writes and reads the start of a node's file without mapping it. A process learns there whether
//! it has the node's version and topology, and so whether it knows the layout of the rest.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use zemock_os::{FileLimit, HostTime};
use zemock_topology::{Description, MAX_FILE_SIZE, Topology};

use crate::error::Error;
use crate::file::NodeFile;
use crate::layout::Layout;
use crate::state::{CardState, Header, PortState, Slot, TileState};

/// Raise this when the state or the journal's records change their meaning.
const FORMAT: u32 = 2;

impl NodeFile {
    /// The topology that the node was started with.
    pub fn description(&self) -> Result<Description, Error> {
        let size = self.read_header(offset_of!(Header, description_size))?;
        let mut bytes = vec![0; size.min(2 * MAX_FILE_SIZE) as usize];
        self.get()?.read_exact_at(&mut bytes, size_of::<Header>() as u64)?;
        let whole = String::from_utf8_lossy(&bytes);
        let (name, text) = whole.split_once('\0').unwrap_or_default();
        Ok(Description { name: name.into(), text: text.into() })
    }

    /// One word of the header, unless another version of zemock wrote that.
    pub(crate) fn read_header(&self, offset: usize) -> Result<u64, Error> {
        let read = |offset| {
            let mut word = [0; 8];
            self.get()?.read_exact_at(&mut word, offset as u64).map(|()| u64::from_ne_bytes(word))
        };
        if read(offset_of!(Header, version))? != version() {
            return Err(Error::OtherVersion(self.name.clone()));
        }
        Ok(read(offset)?)
    }

    /// Fills an empty candidate with a node that has room for `slots` processes.
    pub(crate) fn initialize(
        &self,
        description: &Description,
        topology: &Topology,
        slots: usize,
    ) -> io::Result<()> {
        let text = format!("{}\0{}", description.name, description.text);
        let size = Layout::new(topology, text.len()).slot(slots) as u64;
        let mut header = [0; size_of::<Header>()];
        for (offset, word) in [
            (offset_of!(Header, version), version()),
            (offset_of!(Header, fingerprint), hash(&topology.cards)),
            (offset_of!(Header, description_size), text.len() as u64),
            (offset_of!(Header, slots), slots as u64),
            (offset_of!(Header, journal_start), size),
            (offset_of!(Header, created_at), HostTime::now().0),
        ] {
            header[offset..][..size_of::<u64>()].copy_from_slice(&word.to_ne_bytes());
        }
        FileLimit::get().check(size)?;
        FileLimit::append(self.get()?, &[&header, text.as_bytes()].concat())?;
        self.get()?.set_len(size)
    }
}

fn version() -> u64 {
    let sizes = size_of::<(Header, CardState, TileState, PortState, Slot)>();
    hash(&(env!("CARGO_PKG_VERSION"), FORMAT, sizes))
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
