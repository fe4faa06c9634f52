//! What a back end is given, and what it makes: the bytes, and the tables by which the executor
//! serves them.

use std::fmt;
use std::ops::Range;

use memmap2::{Mmap, MmapMut};
use zemock_ir::TrapCode;
use zemock_ir::analysis::{Geometry, Loops};
use zemock_ir::vcode::{VCode, VInst, VReg};

use crate::abi::{Inputs, State};

/// The vector instructions that native code is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    Avx2,
    Avx512,
}

impl InstructionSet {
    pub(crate) fn vector_bytes(self) -> usize {
        [32, 64][self as usize]
    }

    pub(crate) fn vector_registers(self) -> usize {
        [16, 32][self as usize]
    }
}

/// What the code assumes of a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    /// Whether the code keeps an access log, for the sanitizer.
    pub is_observed: bool,
    /// Its lanes are the most that the launch allows to run together.
    pub geometry: Geometry,
    /// Whether sub-groups are wider than a chunk, but a whole work-group is not.
    pub has_small_groups: bool,
    /// Whether the work-items of a sub-group may share memory with no barrier, as they can on a card.
    pub keeps_lockstep: bool,
    /// Whether stores may pass the caches. The executor then fences them before a task returns.
    pub is_streaming: bool,
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Geometry { lanes, sub_group_size, row_size_factor, row_start_factor } = self.geometry;
        let small = if self.has_small_groups { "-small" } else { "" };
        let lockstep = if self.keeps_lockstep { "-lockstep" } else { "" };
        let observed = if self.is_observed { "-observed" } else { "" };
        let streaming = if self.is_streaming { "-streaming" } else { "" };
        let rows = format!("{lanes}.{row_size_factor}.{row_start_factor}");
        write!(out, "sg{sub_group_size}-x{rows}{small}{lockstep}{streaming}{observed}")
    }
}

/// The input of a back end.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub isa: InstructionSet,
    pub code: &'a VCode,
    /// By the offset of each [`zemock_ir::vcode::Check::Log`]: the instructions that it stands for.
    pub logged: &'a [Vec<VInst>],
    pub loops: &'a Loops,
    pub variant: Variant,
    pub inputs: &'a Inputs,
    /// Whether to fill [`Assembled::annotations`]. The bytes must not depend on it.
    pub annotate: bool,
}

/// The output of a back end. All offsets are into `bytes`.
pub(crate) struct Assembled {
    pub bytes: Vec<u8>,
    /// A function of the storage and of the address of an [`Entry`], under the System V convention.
    pub enter: usize,
    pub start_round: usize,
    pub resume: usize,
    /// By sync point: where a chunk goes on after it.
    pub continuations: Vec<usize>,
    pub interface: Interface,
    /// What the code from each offset on is for, in order.
    pub annotations: Vec<(usize, String)>,
    /// The options with which `objdump` decodes the bytes.
    pub objdump_options: &'static str,
}

impl Assembled {
    /// The annotations as text, for the bytes in the file `name.bin`.
    pub fn listing(&self, name: &str) -> String {
        let (options, start) = (self.objdump_options, self.enter);
        let mut text =
            format!("; objdump -D -b binary {options} --start-address={start:#x} {name}.bin\n");
        for (offset, annotation) in &self.annotations {
            text += &format!("{offset:6x}  {annotation}\n");
        }
        text
    }
}

/// What the executor must know to run a kernel's code.
pub struct Interface {
    /// The first stands for the start of the kernel.
    pub sync_points: Vec<SyncPoint>,
    pub slow_paths: Vec<SlowPath>,
    /// The instructions that sync points and slow paths leave to the executor. Their operands are
    /// in the chunk's operand slots, with a value for each lane. An access on its slow path has them
    /// in [`State::access`].
    pub interpreted: Vec<VInst>,
    /// There are no more of these than access sites.
    pub guards: Vec<Guard>,
    /// What the entries of the access log stand for.
    pub logged: Vec<Logged>,
    pub frames: Frames,
    /// From a header to the bytes that must be zeros when a launch starts.
    pub zeroed: Range<usize>,
}

/// Where the frames of the chunks are in the storage.
#[derive(Clone, Copy)]
pub struct Frames {
    /// The offset of the first chunk's header, and the distance to the next.
    pub first_header: usize,
    pub size: usize,
    /// How many chunks of 16 lanes run as one, and share a frame.
    pub chunks: usize,
}

/// A place at which a chunk waits for the others of its batch.
pub enum SyncPoint {
    /// It only lets the chunks at earlier sync points catch up.
    Converge,
    Barrier,
    /// The executor runs this one of [`Interface::interpreted`].
    Interpret(usize),
    Trap(TrapCode),
}

/// A place at which the executor runs an instruction for the one chunk that is suspended.
pub struct SlowPath {
    /// An index into [`Interface::interpreted`].
    pub inst: usize,
    /// Present if the instruction is a load, a store or an atomic.
    pub check: Option<AccessCheck>,
}

/// What a [`crate::abi::LogEntry`] says is about to happen.
pub enum Logged {
    /// Some loads, or one store. A lane's addresses are the entry's base, plus its index times the
    /// scale, plus the offset of each.
    Accesses { insts: Vec<VInst>, index: IndexType, scale: u64 },
    /// A barrier, a fence or a collective operation. For a division, the lanes are those whose
    /// divisor is zero.
    Other(VInst),
}

/// What tells the addresses of an access's lanes apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IndexType {
    /// The number of the lane.
    Lane,
    Signed32,
    Unsigned32,
    Wide,
}

/// What the inline check of an access expects of its bounds cache, and how it gives its addresses.
#[derive(Clone, Copy)]
pub struct AccessCheck {
    /// A lane's address is the base plus its index times the scale.
    pub index: IndexType,
    pub scale: u64,
    /// The bytes that it may read or write for a whole chunk.
    pub span: u64,
    /// The one local variable that it reaches directly, whose bounds never change.
    pub variable: Option<usize>,
    /// Whether its code can address local memory, and private memory.
    pub takes_local: bool,
    pub takes_private: bool,
    /// Whether it loads one value for the chunk, which it expects in the first lane.
    pub is_scalar: bool,
}

/// One bounds check for several accesses from the same base.
pub struct Guard {
    /// The number of its bounds cache. Those of guards follow those of sites.
    pub cache: usize,
    /// As in [`AccessCheck`].
    pub variable: Option<usize>,
    pub accesses: Vec<GuardedAccess>,
}

pub struct GuardedAccess {
    pub site: usize,
    /// A uniform register and a constant, which are added to the base.
    pub addend: Option<VReg>,
    pub offset: u64,
    pub span: u64,
}

/// How to enter the code.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Runs the chunks from [`State::first`] to [`State::last`], each from [`State::target`].
    StartRound,
    /// Goes on with the chunk that was suspended.
    Resume,
}

/// A copy of some code, which is never writable and executable at once. None if the system forbids it.
pub(crate) fn executable(bytes: &[u8]) -> Option<Mmap> {
    let mut pages = MmapMut::map_anon(bytes.len()).ok()?;
    pages.copy_from_slice(bytes);
    pages.make_exec().ok()
}

/// A kernel in executable memory.
pub struct NativeCode {
    pages: Mmap,
    enter: usize,
    start_round: usize,
    resume: usize,
    continuations: Vec<usize>,
    pub interface: Interface,
    pub inputs: Inputs,
    /// The fuel that a chunk takes between two sync points, apart from loops.
    pub round_cost: i64,
}

impl NativeCode {
    pub(crate) fn load(assembled: Assembled, inputs: Inputs, instructions: usize) -> Option<Self> {
        let Assembled { bytes, enter, start_round, resume, continuations, interface, .. } =
            assembled;
        let pages = executable(&bytes)?;
        let round_cost = 2 + (instructions / interface.sync_points.len() / 2) as i64;
        Some(Self {
            pages,
            enter,
            start_round,
            resume,
            continuations,
            interface,
            inputs,
            round_cost,
        })
    }

    /// The [`State::target`] for chunks that go on after a sync point.
    #[inline]
    pub fn continuation(&self, sync_point: usize) -> *const u8 {
        self.address(self.continuations[sync_point])
    }

    /// Runs until the round is over or a chunk is suspended. [`State::reason`] says which.
    ///
    /// # Safety
    /// `storage` is laid out for this code and filled as [`crate::abi`] says, and its bounds caches
    /// allow only memory that may be accessed. Only a suspended chunk may be resumed.
    #[inline]
    pub unsafe fn run(&self, storage: *mut State, entry: Entry) {
        let entry = match entry {
            Entry::StartRound => self.start_round,
            Entry::Resume => self.resume,
        };
        // SAFETY: the back end has put such a function there, for an instruction set that the host
        // has. The caller vouches for the memory that it reaches.
        unsafe {
            let enter: unsafe extern "sysv64" fn(*mut State, *const u8) =
                std::mem::transmute(self.address(self.enter));
            enter(storage, self.address(entry));
        }
    }

    #[inline]
    fn address(&self, offset: usize) -> *const u8 {
        self.pages.as_ptr().wrapping_add(offset)
    }
}
