//! Operations on long vectors, which each work-item keeps in slots of its private memory.
//!
//! The allocator gives each slot room for all that its instructions touch, so slots need no checks.
//! Only indexes do, and addresses, which are in [`access`].

mod access;

use zemock_ir::ops::{Bits, Width};
use zemock_ir::vcode::Slot;
use zemock_ir::vector::{Region, Type, VectorKind, VectorOp};
use zemock_ir::{Op, by_width};

use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{Chunk, LANES, Lanes, Operands, Register, Registers, bits};
use crate::machine::Machine;

pub fn handler(op: VectorOp) -> Handler {
    by_width!(op.element, T => match op.kind {
        VectorKind::Map(..) => map,
        VectorKind::Load(_) | VectorKind::Store(_) => access::block,
        VectorKind::Gather => access::indexed::<T, false>,
        VectorKind::Scatter => access::indexed::<T, true>,
        _ => rearrange::<T>,
    })
}

/// A slot in all the lanes of a batch.
#[derive(Clone, Copy)]
pub struct Place {
    first: *mut u8,
    pub per_lane: usize,
}

impl Place {
    #[inline(always)]
    pub fn at<T>(self, lane: usize) -> *mut T {
        self.first.wrapping_add(lane * self.per_lane).cast()
    }

    /// Makes this a copy of `source` in one lane, unless they are the same slot.
    ///
    /// # Safety
    /// Both have room for `count` elements.
    #[inline(always)]
    unsafe fn start_as<T>(self, source: Self, lane: usize, count: usize) {
        if self.first != source.first {
            // SAFETY: the caller vouches for the sizes.
            unsafe { self.at::<T>(lane).copy_from(source.at(lane), count) };
        }
    }
}

/// An instruction's operation, and the places of its result and its operands.
#[inline(always)]
pub fn decode(inst: &Instruction, machine: &Machine) -> (VectorOp, [Place; 4]) {
    let Op::Vector(op) = inst.op else { unreachable!("{:?} is not a vector operation", inst.op) };
    let (layout, context) = (&machine.plan.layout, &machine.context);
    let place = |slot| match slot {
        Slot::Private(offset) => Place {
            first: context.private.wrapping_add(layout.vectors.start as usize + offset as usize),
            per_lane: layout.private_size as usize,
        },
        Slot::Constant(offset) => {
            Place { first: context.constants.wrapping_add(offset as usize), per_lane: 0 }
        }
    };
    (op, layout.vectors.slots[inst.offset as usize].map(place))
}

/// Runs the loops of the scalar operation, so that both give the same bits. To such a loop, the
/// private memory of a work-item is a frame, and 16 elements of a slot are a register in it.
unsafe fn map(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    let (op, places) = decode(inst, machine);
    let [a, b, c] = inst.params;
    let widths = [Some(op.element), a, b, c];
    let Some(lane_loop) = inst.lane_loop else {
        // SAFETY: see `Handler`.
        unsafe { map_by_element(inst, op.count.into(), places, widths, lanes) };
        return Ok(());
    };
    let steps = widths.map(|width| width.map_or(0, |it| LANES as u32 * it.bytes() as u32));
    let frame = machine.plan.layout.private_size as usize;
    for chunk in bits(lanes.chunks()) {
        let base = machine.context.private.wrapping_add(chunk * LANES * frame);
        let mut registers = places.map(|place| {
            let offset = place.at::<u8>(chunk * LANES).addr() - base.addr();
            if place.per_lane == 0 { Register::uniform(offset) } else { Register::framed(offset) }
        });
        for _ in 0..usize::from(op.count).div_ceil(LANES) {
            let [result, args @ ..] = registers;
            let frames = Registers { base, frame: frame as u32 };
            // SAFETY: slots have room for a multiple of 16 elements, and the lanes are in the batch.
            unsafe { lane_loop(&Operands { result, args }, frames, lanes.mask(chunk).into()) };
            registers.iter_mut().zip(steps).for_each(|(register, step)| register.offset += step);
        }
    }
    Ok(())
}

/// For the functions that have no form for whole chunks.
unsafe fn map_by_element(
    inst: &Instruction,
    count: usize,
    places: [Place; 4],
    widths: [Option<Width>; 4],
    lanes: &Lanes,
) {
    for lane in lanes.iter() {
        for index in 0..count {
            // SAFETY: each slot has `count` elements of its width.
            unsafe {
                let [a, b, c] = [1, 2, 3].map(|operand| match widths[operand] {
                    Some(width) => {
                        by_width!(width, T => places[operand].at::<T>(lane).add(index).read().bits())
                    }
                    None => 0,
                });
                let result = (inst.scalar)(a, b, c);
                by_width!(inst.width, T => places[0].at::<T>(lane).add(index).write(T::of(result)));
            }
        }
    }
}

/// The operations that move elements among slots and scalars, and reductions.
unsafe fn rearrange<T: Bits>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let (op, [result, first, second, _]) = decode(inst, machine);
    let (registers, operands, count) = (machine.registers, inst.operands, usize::from(op.count));
    // SAFETY: see `Handler`. Each slot has room for its type, and indexes are checked against that.
    unsafe {
        let scalar =
            |position: usize, lane| registers.lane::<T>(operands.args[position], lane).read();
        let index =
            |position: usize, lane| registers.lane::<u32>(operands.args[position], lane).read();
        let give = |lane, value| registers.lane::<T>(operands.result, lane).write(value);
        let element = |lane, index: u32, length: u16| {
            let is_inside = index < length.into();
            if is_inside { first.at::<T>(lane).add(index as usize).read() } else { T::default() }
        };
        if let (Some(0), Some(Type::Vector(_, length))) = (op.updated_operand(), op.result())
            && result.first != first.first
        {
            lanes.iter().for_each(|lane| result.start_as::<T>(first, lane, length.into()));
        }
        match op.kind {
            VectorKind::Splat => lanes.iter().for_each(|lane| {
                let (chunks, value) = (result.at::<Chunk<T>>(lane), scalar(0, lane));
                (0..count.div_ceil(LANES)).for_each(|i| chunks.add(i).write([value; LANES]));
            }),
            VectorKind::Reduce(_) => lanes.iter().for_each(|lane| {
                let elements = (0..count).map(|i| first.at::<T>(lane).add(i).read().bits());
                let total = elements.reduce(|total, next| (inst.scalar)(total, next, 0));
                give(lane, T::of(total.unwrap_or(0)));
            }),
            VectorKind::Extract => {
                lanes.iter().for_each(|lane| give(lane, element(lane, index(1, lane), op.count)));
            }
            VectorKind::Insert => lanes.iter().for_each(|lane| {
                if (index(2, lane) as usize) < count {
                    result.at::<T>(lane).add(index(2, lane) as usize).write(scalar(1, lane));
                }
            }),
            VectorKind::Read(region) => lanes.iter().for_each(|lane| {
                move_region::<T, false>(
                    region,
                    count,
                    index(1, lane),
                    first.at(lane),
                    result.at(lane),
                );
            }),
            VectorKind::Write(region) => lanes.iter().for_each(|lane| {
                move_region::<T, true>(
                    region,
                    count,
                    index(2, lane),
                    result.at(lane),
                    second.at(lane),
                );
            }),
            VectorKind::Permute { length } => lanes.iter().for_each(|lane| {
                let (target, indexes) = (result.at::<T>(lane), second.at::<u32>(lane));
                for i in 0..count {
                    target.add(i).write(element(lane, indexes.add(i).read(), length));
                }
            }),
            _ => {}
        }
    }
    Ok(())
}

/// Copies a region of `whole` to the `count` elements of `part`, or from them.
///
/// # Safety
/// `whole` has the region's length, and `count` is a multiple of its width.
#[inline(always)]
unsafe fn move_region<T: Bits, const WRITE: bool>(
    region: Region,
    count: usize,
    start: u32,
    whole: *mut T,
    part: *mut T,
) {
    let (width, stride) = (usize::from(region.width), isize::from(region.stride));
    let inside = 0..region.length as isize;
    let (mut first, mut done) = (start as isize, 0);
    while done < count {
        let last = first + (width as isize - 1) * stride;
        let is_inside = inside.contains(&first) && inside.contains(&last);
        // SAFETY: the row lies within `part`, and each index into `whole` is checked.
        unsafe {
            let row = part.add(done);
            match (is_inside && stride == 1, WRITE) {
                (true, true) => whole.offset(first).copy_from(row, width),
                (true, false) => row.copy_from(whole.offset(first), width),
                (false, _) => {
                    for column in 0..width {
                        let index = first + column as isize * stride;
                        match (is_inside || inside.contains(&index), WRITE) {
                            (true, true) => whole.offset(index).write(row.add(column).read()),
                            (true, false) => row.add(column).write(whole.offset(index).read()),
                            (false, true) => {}
                            (false, false) => row.add(column).write(T::default()),
                        }
                    }
                }
            }
        }
        (first, done) = (first + isize::from(region.row_stride), done + width);
    }
}
