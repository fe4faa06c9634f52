//! What a launch needs to know of a compiled kernel apart from its instructions: how much storage a
//! batch takes, what must be put in it, and how work-items may be arranged. Both tiers have one.

use std::ops::Range;

use zemock_ir::WorkItemId;
use zemock_ir::analysis::LaneMode;
use zemock_ir::ops::Width;
use zemock_ir::vcode::{CheckTables, Site, Uniform, VCode, VReg, Vectors};

use crate::lanes::Register;

/// The bytes that a tier's registers take.
#[derive(Clone, Copy)]
pub struct RegisterSizes {
    /// Before the first frame.
    pub uniform: u32,
    pub frame: u32,
    /// The part of a frame that every chunk uses, which is what fills the cache.
    pub hot: u32,
}

/// Most fields are those of the [`VCode`], with its registers placed.
pub struct Layout {
    pub mode: LaneMode,
    /// The work-items that run as one chunk. A batch holds a multiple of them.
    pub lanes: usize,
    pub sizes: RegisterSizes,
    pub uniforms: Vec<(Register, Width, Uniform)>,
    pub work_item_ids: Vec<(Register, WorkItemId)>,
    pub sites: Vec<Site>,
    pub privates: Vec<Range<u64>>,
    pub private_size: u64,
    pub vectors: Vectors,
    /// Whether a work-group must be in one batch.
    pub is_cooperative: bool,
    pub polls: bool,
    pub checks: Option<CheckTables>,
}

impl Layout {
    pub fn new(code: &VCode, sizes: RegisterSizes, place: impl Fn(VReg) -> Register) -> Self {
        let uniform = |&(register, value)| (place(register), code[register].width, value);
        Self {
            mode: code.mode,
            lanes: code.lanes,
            sizes,
            uniforms: code.uniforms.iter().map(uniform).collect(),
            work_item_ids: code.work_item_ids.iter().map(|&(it, id)| (place(it), id)).collect(),
            sites: code.sites.clone(),
            privates: code.privates.clone(),
            private_size: code.private_size,
            vectors: code.vectors.clone(),
            is_cooperative: code.is_cooperative,
            polls: code.polls,
            checks: code.checks.clone(),
        }
    }

    /// Whether the kernel can tell the work-items of a row apart. If not, they all do the same.
    pub fn uses_x(&self) -> bool {
        let is_x = |id| matches!(id, WorkItemId::Global(0) | WorkItemId::Local(0));
        self.work_item_ids.iter().any(|&(_, id)| is_x(id))
    }
}
