//! The native tier: the interpreter's steps as AVX-512 code that runs one chunk at a time, with its
//! values in the host's registers.
//!
//! The code does what is simple, and leaves the rest to the interpreter in one of two ways. At a
//! *stop* a chunk waits for the others, and the step is run for all together: barriers, atomics and
//! library functions are stops. A *detour* runs a step for one chunk at once: an access takes one
//! when it leaves its window, so every fault and every report comes from the interpreter.

mod assemble;
mod assign;
mod gates;
mod layout;
mod listing;
mod lower;
mod pages;
mod run;
mod x86;

use std::ops::Range;

use assemble::Frames;
use layout::{EXCHANGE_BYTES, EXCHANGE_SLOT, POSITION_FRAME, RESULT, State};
use listing::VECTOR_BYTES;
use pages::Pages;
pub use run::Rounds;

use super::allocate::{Class, Draft};
use super::code::{Code, Step};
use crate::ir::{Function, Line, Loops, Mode};
use crate::lanes::{LANES, MAX_CHUNKS, Operands, Register};

/// Compiling more steps than this would hold a launch up for too long.
const MAX_STEPS: usize = 1 << 15;

/// What the code assumes of a launch.
#[derive(Clone, Copy)]
pub struct Variant {
    pub is_observed: bool,
    /// A power of two.
    pub sub_group_size: u32,
}

pub struct Native {
    pages: Pages,
    enter: usize,
    start_round: usize,
    resume: usize,
    /// By stop. The first is the start of the kernel.
    stops: Vec<(Stop, usize)>,
    detours: Vec<Detour>,
    guards: Vec<Guard>,
    /// By site.
    guard_of: Vec<Option<usize>>,
    frames: Frames,
    /// From a header to the masks of lanes that wait at blocks.
    waiting_lanes: Range<usize>,
    /// The fuel that a chunk takes between two stops, apart from loops.
    round_cost: i64,
}

enum Stop {
    /// Only lets the chunks at earlier stops go first.
    Meet,
    Barrier(Line),
    Step(Step),
    Trap(&'static str),
}

struct Detour {
    step: Step,
    /// If the step is a load or a store.
    passage: Option<Passage>,
}

/// What the code of an access expects of its gate.
#[derive(Clone, Copy)]
struct Passage {
    /// The bytes that it may read or write for a whole chunk.
    span: u64,
    /// The one local variable that it reaches directly, whose gate never changes.
    variable: Option<usize>,
    takes_local: bool,
    takes_private: bool,
    /// Whether it loads one value for the chunk, which it finds in the first lane.
    is_flat: bool,
}

/// One check for accesses from the same base, which must then all be in one window.
struct Guard {
    gate: usize,
    variable: Option<usize>,
    members: Vec<Member>,
}

struct Member {
    site: usize,
    /// A uniform register and a constant, which are added to the base.
    addend: Option<Register>,
    offset: u64,
    span: u64,
}

/// None if the interpreter has to run this kernel. The host must have AVX-512.
pub fn compile(draft: Draft, f: &Function, loops: &Loops, variant: Variant) -> Option<Code> {
    let steps = draft.steps().count() + draft.blocks.len();
    if draft.code.mode == Mode::Independent || steps > MAX_STEPS {
        return None;
    }
    let (places, shared_start) = place_inputs(&draft);
    let lower::Lowered { mut listing, mut stops, mut detours, guards, waiting_lanes } =
        lower::lower(&draft, &places, f, loops, variant)?;

    listing.remove_dead();
    if guards.len() > draft.code.sites.len() {
        return None;
    }
    let assignment = assign::assign(&listing, waiting_lanes.end, shared_start);

    let mut code = draft.code;
    let start = assignment.shared_end.next_multiple_of(VECTOR_BYTES);
    // An odd number of lines spreads the frames over all sets of the cache.
    let size =
        (EXCHANGE_BYTES + assignment.frame_end).next_multiple_of(VECTOR_BYTES) | VECTOR_BYTES;
    (code.uniform_size, code.frame_size) = (start as u32, size as u32);
    code.lane_size = assignment.frame_end as u32;
    code.rename(|register| places[register.offset as usize]);

    let slot =
        |slot| Register { offset: (start + slot * EXCHANGE_SLOT) as u32, in_frame: u32::MAX };
    let operands = Operands { result: slot(RESULT), args: [0, 1, 2].map(slot) };
    for stop in &mut stops {
        if let Stop::Step(step) = stop {
            step.operands = operands;
            code.lane_size = (assignment.frame_end + EXCHANGE_SLOT) as u32;
        }
    }
    for Detour { step, passage } in &mut detours {
        step.operands = operands;
        if passage.is_some() {
            let offset = std::mem::offset_of!(State, bases) as u32;
            step.operands.args[0] = Register { offset, in_frame: 0 };
        }
    }

    let mut guard_of = vec![None; code.sites.len()];
    for (number, guard) in guards.iter().enumerate() {
        guard.members.iter().for_each(|member| guard_of[member.site] = Some(number));
    }

    let frames = Frames { first: start + EXCHANGE_BYTES, size };
    let image = assemble::assemble(listing, &assignment, frames);
    code.native = Some(Native {
        pages: Pages::new(&image.bytes)?,
        enter: image.enter,
        start_round: image.start_round,
        resume: image.resume,
        round_cost: 2 + (steps / stops.len() / 2) as i64,
        stops: stops.into_iter().zip(image.targets).collect(),
        detours,
        guards,
        guard_of,
        frames,
        waiting_lanes,
    });
    Some(code)
}

/// Places the registers that are filled before the code runs, and returns their end.
fn place_inputs(draft: &Draft) -> (Vec<Register>, usize) {
    // There is room for as many guards as sites.
    let mut end = layout::gate_offset(2 * draft.code.sites.len());
    let mut take = |bytes: usize, in_frame| {
        end = end.next_multiple_of(bytes.min(VECTOR_BYTES)) + bytes;
        Register { offset: (end - bytes) as u32, in_frame }
    };
    let uniform = draft.virtuals.iter().map(|each| match each.class {
        Class::Uniform => take(LANES * each.width.bytes() as usize, 0),
        _ => Register::default(),
    });
    let mut places: Vec<Register> = uniform.collect();
    for &(register, _) in &draft.code.positions {
        let frames =
            if draft[register].class == Class::Row { MAX_CHUNKS / LANES } else { MAX_CHUNKS };
        places[register.offset as usize] = take(frames * POSITION_FRAME, u32::MAX);
    }
    (places, end)
}
