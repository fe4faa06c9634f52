//! The intrinsics that read and write memory. The cards have several generations of messages for
//! that, and all come down to a block or to a gather or scatter.

use zemock_ir::ops::{Func, Width};
use zemock_ir::vector::VectorKind;
use zemock_ir::{Align, Function, Value, Values};

use super::Call;
use super::surface::Surface;
use super::vector::{Vector, shape};
use crate::error::{Result, invalid, unsupported};
use crate::lower::{Lowering, Operand, one};
use crate::types::Type;
use crate::words::Instruction;

/// The bytes in an OWord, which is the unit of the oldest block messages.
const OWORD: u64 = 16;

/// What a message reaches. In the registers, the first components of all addresses come first.
pub struct Message {
    pub addresses: Vector,
    pub mask: Vector,
    /// The width of a component in memory, and in the registers.
    pub stored: Width,
    pub held: Width,
    /// How many components after an address each one is.
    pub components: Vec<u64>,
}

/// The arguments that all messages of the load and store cache (LSC) start with.
pub struct Lsc<'c, 'a> {
    mask: &'c Operand<'a>,
    pub operation: u64,
    scale: u64,
    offset: u64,
    stored: Width,
    held: Width,
    components: u64,
    is_block: bool,
    offsets: &'c Operand<'a>,
}

impl Lsc<'_, '_> {
    pub const ARGUMENTS: usize = 11;

    fn address(&self, f: &mut Function, surface: Surface, offset: Value) -> Value {
        let scaled = f.with_constant(Func::Mul, offset, self.scale);
        let offset = f.offset(scaled, self.offset);
        surface.address(f, offset)
    }
}

/// What a load starts from, or what a store writes.
#[derive(Clone, Copy)]
enum Data<'c, 'a> {
    Load(Option<&'c Operand<'a>>),
    Store(&'c Operand<'a>),
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_memory(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let words: Vec<_> = call.name.split('.').collect();
        Ok(Some(match words[..] {
            ["lsc", "prefetch", ..] => Values::new(),
            ["lsc", "load", space] | ["lsc", "load", "merge", space] => {
                let rest = call.skip(Lsc::ARGUMENTS);
                let surface = self.lsc_surface(space, &rest.take::<1>()?[0])?;
                self.lsc_access(call, surface, Data::Load(rest.arguments.get(1)))?
            }
            ["lsc", "store", space] => {
                let [data, index] = call.skip(Lsc::ARGUMENTS).take()?;
                let surface = self.lsc_surface(space, index)?;
                self.lsc_access(call, surface, Data::Store(data))?
            }
            ["gather"] => {
                let [addresses, _, mask, old] = call.take()?;
                self.masked_gather(call.ty, [addresses, mask, old])?
            }
            ["scatter"] => {
                let [data, addresses, _, mask] = call.take()?;
                self.scatter_to([addresses, mask, data])?
            }
            ["svm", direction @ ("gather" | "scatter")] => {
                let [mask, blocks, addresses, data] = call.take()?;
                let (element, blocks) = (data.ty.width()?, 1 << self.immediate(blocks)?.min(3));
                let mut message = self.message(Surface::Stateless, None, addresses, mask)?;
                match Width::of_bytes(blocks) {
                    // Narrow elements are counted in bytes, and padded to 32 bits.
                    Some(stored) if element < Width::W32 => message.stored = stored,
                    _ => {
                        (message.stored, message.held) = (element, element);
                        message.components = (0..blocks).collect();
                    }
                }
                let data =
                    if direction == "gather" { Data::Load(Some(data)) } else { Data::Store(data) };
                self.send(call.ty, &message, data)?
            }
            ["svm", direction @ ("gather4" | "scatter4"), "scaled"] => {
                let [mask, channels, _, start, offsets, data] = call.take()?;
                let message = self.message(Surface::Stateless, Some(start), offsets, mask)?;
                let data =
                    if direction == "gather4" { Data::Load(Some(data)) } else { Data::Store(data) };
                self.send_scaled(call, message, channels, data)?
            }
            ["gather" | "gather4", "masked", "scaled2"] => {
                let [size, _, index, start, offsets, mask] = call.take()?;
                let surface = self.surface(index)?;
                let message = self.message(surface, Some(start), offsets, mask)?;
                self.send_scaled(call, message, size, Data::Load(None))?
            }
            [direction @ ("gather" | "gather4" | "scatter" | "scatter4"), "scaled"] => {
                let [mask, size, _, index, start, offsets, data] = call.take()?;
                let surface = self.surface(index)?;
                let message = self.message(surface, Some(start), offsets, mask)?;
                let is_load = direction.starts_with("gather");
                let data = if is_load { Data::Load(Some(data)) } else { Data::Store(data) };
                self.send_scaled(call, message, size, data)?
            }
            ["oword", "ld"] | ["oword", "ld", "unaligned"] => {
                let [_, index, offset] = call.take()?;
                let address =
                    self.oword_address(index, offset, if words.len() == 2 { OWORD } else { 1 })?;
                self.move_block(call.ty, address, Data::Load(None))?
            }
            ["oword", "st"] => {
                let [index, offset, data] = call.take()?;
                let address = self.oword_address(index, offset, OWORD)?;
                self.move_block(call.ty, address, Data::Store(data))?
            }
            ["svm", "block", direction, ..] => {
                let address = self.only(&call.take::<1>()?[0])?;
                let data = if direction == "st" {
                    Data::Store(&call.take::<2>()?[1])
                } else {
                    Data::Load(None)
                };
                self.move_block(call.ty, address, data)?
            }
            ["address", "convert"] => {
                let buffer = self.only(&call.take::<1>()?[0])?;
                let index = self.surface_index(buffer)?;
                one(self.f.constant(call.ty.width()?, index))
            }
            ["slm", "init"] => {
                let size = self.only(&call.take::<1>()?[0])?;
                // Intel's compiler refuses any other too.
                let Some(size) = self.f.as_constant(size) else {
                    return unsupported("slm_init with a size that is not a constant");
                };
                self.reserve_local(size);
                Values::new()
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn masked_gather(
        &mut self,
        ty: &Type,
        [addresses, mask, old]: [&Operand<'a>; 3],
    ) -> Result<Values> {
        let (element, count) = shape(ty)?;
        let (addresses, mask) = (self.pack(addresses)?, self.mask(mask, count)?);
        let old =
            if old.ty.scalars == 1 { self.splat(old.parts[0], count) } else { self.pack(old)? };
        let args = [addresses.value, mask.value, old.value];
        let result = self.emit(VectorKind::Gather, (element, count), &args);
        self.finish(ty, result)
    }

    /// `OpMaskedScatterINTEL`.
    pub(in crate::lower) fn masked_scatter(&mut self, instruction: Instruction) -> Result<()> {
        let [data, addresses, _, mask] = instruction.words()?;
        let operands = [self.held(addresses)?, self.held(mask)?, self.held(data)?];
        self.scatter_to(operands.each_ref()).map(drop)
    }

    fn scatter_to(&mut self, [addresses, mask, data]: [&Operand<'a>; 3]) -> Result<Values> {
        let message = self.message(Surface::Stateless, None, addresses, mask)?;
        let element = data.ty.width()?;
        self.send(
            data.ty,
            &Message { stored: element, held: element, ..message },
            Data::Store(data),
        )
    }

    /// A message of one 32-bit component, at each of some offsets after a common start.
    pub(super) fn message(
        &mut self,
        surface: Surface,
        start: Option<&Operand>,
        offsets: &Operand,
        mask: &Operand,
    ) -> Result<Message> {
        let (start, offsets) = (start.map(|it| self.only(it)).transpose()?, self.pack(offsets)?);
        let addresses = self.map([offsets], |f, [offset]| {
            let offset = start.map_or(offset, |start| f.apply(Func::Add, [offset, start]));
            surface.address(f, offset)
        })?;
        let mask = self.mask(mask, offsets.count)?;
        Ok(Message { addresses, mask, stored: Width::W32, held: Width::W32, components: vec![0] })
    }

    /// `size` is a mask of four channels, or else the logarithm of the bytes at each address.
    fn send_scaled(
        &mut self,
        call: Call<'_, 'a>,
        mut message: Message,
        size: &Operand,
        data: Data<'_, 'a>,
    ) -> Result<Values> {
        let size = self.immediate(size)?;
        if call.name.contains('4') {
            message.components = (0..4).filter(|channel| size >> channel & 1 != 0).collect();
        } else {
            let Some(stored) = Width::of_bytes(1 << size.min(4)) else { return call.malformed() };
            message.stored = stored;
            message.held = if let Data::Store(data) = data { data.ty } else { call.ty }.width()?;
        }
        self.send(call.ty, &message, data)
    }

    /// Gathers or scatters each component in turn.
    fn send(&mut self, ty: &Type, message: &Message, data: Data<'_, 'a>) -> Result<Values> {
        let &Message { addresses, mask, stored, held, ref components } = message;
        let (count, is_load) = (addresses.count, matches!(data, Data::Load(_)));
        let mut whole = self.data_vector(ty, data)?.cast(held)?;
        if components.len() * usize::from(count) > whole.count.into() {
            return invalid("a vector is too short for its message");
        }
        let kind = if is_load { VectorKind::Gather } else { VectorKind::Scatter };
        for (&component, start) in components.iter().zip((0..).map(|it| it * count)) {
            let addresses =
                self.map([addresses], |f, [it]| f.offset(it, component * stored.bytes()))?;
            let given = self.slice(whole, start, count);
            let given = self.resized(given, stored)?;
            let part =
                self.emit(kind, (stored, count), &[addresses.value, mask.value, given.value]);
            if is_load {
                let part = self.resized(part, held)?;
                whole = self.with_slice(whole, start, part);
            }
        }
        if is_load { self.finish(ty, whole) } else { Ok(Values::new()) }
    }

    fn data_vector(&mut self, ty: &Type, data: Data) -> Result<Vector> {
        match data {
            Data::Load(None) => Ok(self.zeros(shape(ty)?)),
            Data::Load(Some(given)) | Data::Store(given) => self.pack(given),
        }
    }

    fn oword_address(&mut self, index: &Operand, offset: &Operand, unit: u64) -> Result<Value> {
        let (surface, offset) = (self.surface(index)?, self.only(offset)?);
        let offset = self.f.with_constant(Func::Mul, offset, unit);
        Ok(surface.address(&mut self.f, offset))
    }

    fn move_block(&mut self, ty: &Type, address: Value, data: Data) -> Result<Values> {
        if let Data::Store(data) = data {
            let vector = self.pack(data)?;
            self.store_vector_at(address, vector, Align::BYTE);
            return Ok(Values::new());
        }
        let vector = self.emit(VectorKind::Load(Align::BYTE), shape(ty)?, &[address]);
        self.finish(ty, vector)
    }

    pub(super) fn lsc_surface(&mut self, space: &str, index: &Operand) -> Result<Surface> {
        match space {
            "stateless" => Ok(Surface::Stateless),
            "slm" => self.local_surface(),
            "bti" => self.surface(index),
            _ => unsupported(format!("an LSC message of the kind {space}")),
        }
    }

    pub(super) fn lsc<'c>(&self, call: Call<'c, 'a>) -> Result<Lsc<'c, 'a>> {
        use Width::*;
        let [mask, operation, _, _, scale, offset, size, components, order, _, offsets] =
            call.take()?;
        let (stored, held) = match self.immediate(size)? {
            1 => (W8, W8),
            2 => (W16, W16),
            3 => (W32, W32),
            4 => (W64, W64),
            5 => (W8, W32),
            6 => (W16, W32),
            // Intel's compiler builds it for no card.
            7 => return unsupported("the LSC data size u16u32h"),
            _ => return call.malformed(),
        };
        let components = match self.immediate(components)? {
            few @ 1..=4 => few,
            many @ 5..=8 => 1 << (many - 2),
            _ => return call.malformed(),
        };
        Ok(Lsc {
            mask,
            operation: self.immediate(operation)?,
            scale: self.immediate(scale)?,
            offset: self.immediate(offset)? as i32 as u64,
            stored,
            held,
            components,
            is_block: self.immediate(order)? == 2,
            offsets,
        })
    }

    pub(super) fn lsc_message(&mut self, lsc: &Lsc, surface: Surface) -> Result<Message> {
        let offsets = self.pack(lsc.offsets)?;
        Ok(Message {
            addresses: self.map([offsets], |f, [offset]| lsc.address(f, surface, offset))?,
            mask: self.mask(lsc.mask, offsets.count)?,
            stored: lsc.stored,
            held: lsc.held,
            components: (0..lsc.components).collect(),
        })
    }

    fn lsc_access(
        &mut self,
        call: Call<'_, 'a>,
        surface: Surface,
        data: Data<'_, 'a>,
    ) -> Result<Values> {
        let lsc = self.lsc(call)?;
        if !lsc.is_block {
            let message = self.lsc_message(&lsc, surface)?;
            return self.send(call.ty, &message, data);
        }
        let (is_wanted, offset) = (self.only(lsc.mask)?, self.only(lsc.offsets)?);
        let address = lsc.address(&mut self.f, surface, offset);
        let whole = self.data_vector(call.ty, data)?.cast(lsc.stored)?;
        let (count, align) = (lsc.components as u16, lsc.stored.into());
        if let Data::Store(_) = data {
            let block = self.slice(whole, 0, count);
            self.only_if(is_wanted, |this| {
                this.store_vector_at(address, block, align);
                Ok(())
            })?;
            return Ok(Values::new());
        }
        let value = self.when(is_wanted, whole.value, |this| {
            let block = this.emit(VectorKind::Load(align), (lsc.stored, count), &[address]);
            Ok(this.with_slice(whole, 0, block).value)
        })?;
        self.finish(call.ty, Vector { value, ..whole })
    }
}
