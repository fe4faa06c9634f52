//! Which lanes of which registers hold undefined bits. Nearly always there are none, and following
//! values then costs one test for each instruction.

use rustc_hash::FxHashMap;
use zemock_shadow::undefined::Undefined;

use crate::lanes::{FULL, LANES, Lanes, MAX_CHUNKS, Register, bits};

/// Where undefined bits came from.
#[derive(Clone, Copy, Default)]
pub enum Source {
    /// A private variable that has become a value.
    #[default]
    Register,
    /// A read in this batch.
    Read { site: usize, lane: usize, address: u64 },
    /// A computation that left them in an allocation, by its index among the batch's origins.
    Earlier(usize),
}

#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub undefined: Undefined,
    pub source: Source,
}

impl Taint {
    pub fn is_clean(&self) -> bool {
        self.undefined.bits == 0
    }
}

/// A register with one value for each chunk has that value's taint in all the lanes of the chunk.
#[derive(Default)]
pub struct RegisterTaints {
    uniform: FxHashMap<Register, Taint>,
    framed: FxHashMap<Register, Tainted>,
    /// Storage for [`Tainted::taints`].
    spare: Vec<Vec<Taint>>,
}

struct Tainted {
    lanes: Lanes,
    /// By lane.
    taints: Vec<Taint>,
}

impl RegisterTaints {
    #[inline(always)]
    pub fn are_clean(&self) -> bool {
        self.uniform.is_empty() && self.framed.is_empty()
    }

    /// Forgets all but what holds for the whole launch.
    pub fn start_batch(&mut self) {
        self.spare.extend(self.framed.drain().map(|(_, it)| it.taints));
    }

    pub fn get(&self, register: Register, lane: usize) -> Taint {
        let taint = match register.in_frame {
            0 => self.uniform.get(&register),
            _ => self
                .framed
                .get(&register)
                .filter(|it| it.lanes.contains(lane))
                .map(|it| &it.taints[lane]),
        };
        taint.copied().unwrap_or_default()
    }

    /// Those of some lanes in which any of the registers is tainted, if there are any.
    #[inline(always)]
    pub fn among(&self, registers: &[Register], lanes: &Lanes) -> Option<Lanes> {
        if self.are_clean() { None } else { self.find(registers, lanes) }
    }

    fn find(&self, registers: &[Register], lanes: &Lanes) -> Option<Lanes> {
        if registers.iter().any(|it| self.uniform.contains_key(it)) {
            return Some(lanes.clone());
        }
        let mut tainted = registers.iter().flat_map(|it| self.framed.get(it));
        let mut all = tainted.next()?.lanes.clone();
        tainted.for_each(|it| all.add(&it.lanes));
        Some(all.split_off(|chunk| lanes.mask(chunk))).filter(|it| !it.is_empty())
    }

    /// Some lanes of a register get defined values, or all the lanes of their chunks do.
    #[inline(always)]
    pub fn clear(&mut self, register: Register, lanes: &Lanes, is_per_chunk: bool) {
        if !self.framed.is_empty() {
            self.clear_framed(register, lanes, is_per_chunk);
        }
    }

    fn clear_framed(&mut self, register: Register, lanes: &Lanes, is_per_chunk: bool) {
        let Some(tainted) = self.framed.get_mut(&register) else { return };
        for chunk in bits(lanes.chunks() & tainted.lanes.chunks()) {
            let cleared = if is_per_chunk { FULL } else { lanes.mask(chunk) };
            tainted.lanes.set(chunk, tainted.lanes.mask(chunk) & !cleared);
        }
        if tainted.lanes.is_empty() {
            self.spare.extend(self.framed.remove(&register).map(|it| it.taints));
        }
    }

    /// Taints a lane that has been cleared, or all the lanes of its chunk.
    pub fn set(&mut self, register: Register, lane: usize, is_per_chunk: bool, taint: Taint) {
        if taint.is_clean() {
            return;
        }
        if register.in_frame == 0 {
            self.uniform.insert(register, taint);
            return;
        }
        let tainted = self.framed.entry(register).or_insert_with(|| Tainted {
            lanes: Lanes::NONE,
            taints: self.spare.pop().unwrap_or_else(|| vec![Taint::default(); MAX_CHUNKS * LANES]),
        });
        let first = lane / LANES * LANES;
        for lane in if is_per_chunk { first..first + LANES } else { lane..lane + 1 } {
            tainted.lanes.insert(lane);
            tainted.taints[lane] = taint;
        }
    }
}
