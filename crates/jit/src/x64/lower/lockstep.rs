//! Keeps the chunks of a sub-group in step, for kernels that may share local memory among its
//! work-items with no barrier.
//!
//! A card runs a whole sub-group at once, and so does a chunk that is wide enough. Narrower chunks
//! wait for each other between any two accesses to local memory of which one writes.

use zemock_ir::Access;
use zemock_ir::vcode::{Kind, SiteKind, SpaceHint, VInst, VTerminator};

use super::Lowering;
use crate::code::SyncPoint;

/// The accesses that may have been made since the chunks last met.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unordered {
    Nothing,
    Reads,
    Writes,
}

impl Lowering<'_> {
    /// What an instruction does to memory that the sub-group may share, if its chunks run apart.
    pub fn shares_in_lockstep(&self, inst: &VInst) -> Option<Unordered> {
        let site = match inst.kind {
            _ if !self.variant.keeps_lockstep || self.has_small_sub_groups() => return None,
            Kind::Access(_, SpaceHint::Any) => inst.site,
            Kind::Other | Kind::AtomicSum { .. } if inst.op.reads_memory() => inst.site,
            _ => return None,
        };
        let is_read = self.code.sites[site].kind == SiteKind::Plain(Access::Read);
        Some(if is_read { Unordered::Reads } else { Unordered::Writes })
    }

    /// Lowers the instructions of the block at `rank`.
    pub fn block_body(&mut self, rank: usize, preds: &[usize]) {
        let blocks = &self.code.blocks;
        let is_barrier =
            |&pred: &usize| matches!(blocks[pred].terminator, VTerminator::Barrier(..));
        // A loop that shares memory meets at its back edge, so only forward edges count.
        let arriving = preds.iter().filter(|&pred| *pred < rank && !is_barrier(pred));
        let mut unordered =
            arriving.map(|&pred| self.unordered[pred]).max().unwrap_or(Unordered::Nothing);
        let (insts, mut start) = (&blocks[rank].insts, 0);
        for (index, inst) in insts.iter().enumerate() {
            let Some(access) = self.shares_in_lockstep(inst) else { continue };
            if unordered != Unordered::Nothing && unordered.max(access) == Unordered::Writes {
                self.straight_line(&insts[start..index]);
                self.sync_point(SyncPoint::Converge);
                start = index;
            }
            unordered = access;
        }
        self.straight_line(&insts[start..]);
        self.unordered.push(unordered);
    }
}
