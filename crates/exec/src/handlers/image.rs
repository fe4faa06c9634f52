//! Image instructions, run a work-item at a time. The texel formats and the sampling are
//! `zemock_image`'s.

use zemock_image::{Bytes, Sampler, Texel};
use zemock_ir::{Access, ImageOp, MediaBlock, Op};

use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::Lanes;
use crate::machine::Machine;
use crate::{Argument, BoundImage};

pub unsafe fn image(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
    let Op::Image(op) = inst.op else { return Ok(()) };
    let (plan, registers, [handles, operand_blocks, _]) =
        (machine.plan, machine.registers, inst.operands.args);
    for lane in lanes.iter() {
        // SAFETY: see `Handler`.
        let handle = unsafe { registers.lane::<u64>(handles, lane).read() };
        let index = (handle as u32).wrapping_sub(1) as usize;
        let image = match plan.launch.arguments.get(index) {
            Some(Argument::Image(Some(image))) => image,
            Some(Argument::Image(None)) => {
                return Err(
                    machine.trap(lane, format!("used argument {index}, which has no image"))
                );
            }
            _ => return Err(machine.trap(lane, "used an image that is none of its arguments")),
        };
        let surface = &image.surface;
        let answer = match op {
            ImageOp::Size(axis) => surface.size[usize::from(axis)],
            ImageOp::DataType => surface.format.data_type(),
            ImageOp::Order => surface.format.order(),
            ImageOp::ReadBlock | ImageOp::WriteBlock => {
                let access = if op == ImageOp::ReadBlock { Access::Read } else { Access::Write };
                // SAFETY: see `Handler`.
                let operands = unsafe { registers.lane::<u64>(operand_blocks, lane).read() };
                TexelAccess { machine, site: inst.site, lane }
                    .transfer_block(access, image, operands)?;
                continue;
            }
            ImageOp::Read { floats } | ImageOp::Sample { floats } | ImageOp::Write { floats } => {
                if floats == surface.format.number().is_integer() {
                    let (used, held) =
                        if floats { ("floats", "integers") } else { ("integers", "floats") };
                    let what = format!("used {used} with argument {index}, an image of {held}");
                    return Err(machine.trap(lane, what));
                }
                // SAFETY: see `Handler`.
                let operands = unsafe { registers.lane::<u64>(operand_blocks, lane).read() };
                let sampler = Sampler::from_bits((handle >> 32) as u8);
                TexelAccess { machine, site: inst.site, lane }
                    .transfer(op, image, sampler, operands)?;
                continue;
            }
        };
        // SAFETY: see `Handler`.
        unsafe { registers.lane::<u32>(inst.operands.result, lane).write(answer) };
    }
    Ok(())
}

/// One lane at one instruction.
struct TexelAccess<'a, 'b> {
    machine: &'a mut Machine<'b>,
    site: usize,
    lane: usize,
}

impl TexelAccess<'_, '_> {
    fn transfer(
        self,
        op: ImageOp,
        image: &BoundImage,
        sampler: Sampler,
        operands: u64,
    ) -> ExecResult {
        let (Self { machine, site, lane }, surface) = (self, &image.surface);
        let writes = matches!(op, ImageOp::Write { .. });
        let (access, size) = (if writes { Access::Write } else { Access::Read }, surface.extent());
        let mut bytes =
            ImageBytes { host: machine.host(site, lane, access, image.start.0, size)?, size };
        let operands =
            machine.host(site + 1, lane, Access::Write, operands, ImageOp::OPERAND_BYTES)?;
        let texel = operands.wrapping_add(ImageOp::TEXEL_OFFSET as usize).cast::<Texel>();
        // SAFETY: the bytes of the operand block have been checked, here and below.
        let at = unsafe { operands.cast::<[u32; 3]>().read_unaligned() };
        let whole = at.map(|bits| bits as i32);
        let result = match op {
            ImageOp::Sample { .. } => Ok(sampler.sample(surface, &bytes, at.map(f32::from_bits))),
            _ if writes => {
                // SAFETY: as above.
                let given = unsafe { texel.read_unaligned() };
                surface.write(&mut bytes, whole, given).map(|()| given)
            }
            _ => surface.read(&bytes, whole),
        };
        let result = result.map_err(|misuse| machine.trap(lane, misuse.to_string()))?;
        // SAFETY: as above.
        unsafe { texel.write_unaligned(result) };
        Ok(())
    }

    fn transfer_block(self, access: Access, image: &BoundImage, operands: u64) -> ExecResult {
        let (Self { machine, site, lane }, surface) = (self, &image.surface);
        let size = surface.extent();
        let mut bytes =
            ImageBytes { host: machine.host(site, lane, access, image.start.0, size)?, size };
        let operands = machine
            .host(site + 1, lane, Access::Write, operands, size_of::<MediaBlock>() as u64)?
            .cast::<MediaBlock>();
        // SAFETY: the bytes of the operand block have been checked, and any bits are valid in it.
        let mut block = unsafe { operands.read_unaligned() };
        let rows = block.rows.chunks_exact_mut(MediaBlock::pitch(block.width) as usize);
        for (y, row) in (i64::from(block.y)..).zip(rows.take(block.height as usize)) {
            let (at, row) = ([block.x.into(), y], &mut row[..block.width as usize]);
            match access {
                Access::Read => surface.read_row(&bytes, at, row),
                Access::Write => surface.write_row(&mut bytes, at, row),
            }
        }
        // SAFETY: as above.
        unsafe { operands.write_unaligned(block) };
        Ok(())
    }
}

/// Host bytes that the machine has found to be an image's, for as long as the instruction runs.
struct ImageBytes {
    host: *mut u8,
    size: u64,
}

impl ImageBytes {
    fn at(&self, offset: u64, size: usize) -> *mut u8 {
        assert!(offset < self.size && size as u64 <= self.size - offset, "a texel left its image");
        self.host.wrapping_add(offset as usize)
    }
}

impl Bytes for ImageBytes {
    fn load(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: the range is checked, and `into` is our own memory.
        unsafe { self.at(offset, into.len()).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    fn store(&mut self, offset: u64, bytes: &[u8]) {
        // SAFETY: the range is checked, and `bytes` is our own memory.
        unsafe {
            self.at(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }
}
