//! Moving the lanes of a value from and to memory. Nothing here checks an address.

use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::{self, W8, W16, W32, W64};

use super::{GENERAL, Mask, VECTOR, Vector};
use crate::x64::buffer::CodeBuffer;
use crate::x64::operands::operands;
use crate::x64::x86::*;

/// What [`CodeBuffer::gather_rows`] reads for each lane.
pub const ROW_BYTES: u64 = 16;

impl CodeBuffer {
    /// Where each of so many parts is, for neighbouring elements from `first` on.
    fn places(&self, width: Width, first: Mem, count: usize) -> Vector {
        let bytes = self.part_lanes(width) * width.bytes() as usize;
        (0..count).map(|index| first.plus(index * bytes)).collect()
    }

    /// So many lanes, which fill whole parts.
    pub fn load_lanes(&mut self, width: Width, from: Mem, lanes: usize) -> Vector {
        let places = self.places(width, from, lanes / self.part_lanes(width));
        self.unary(vload(width), places)
    }

    pub fn load_vector(&mut self, width: Width, from: Mem) -> Vector {
        self.load_lanes(width, from, self.lanes)
    }

    /// One element, in all lanes.
    pub fn load_splat(&mut self, width: Width, from: Mem) -> Vector {
        if width >= W32 {
            let op = vbroadcast(width).of(if self.has_avx512() { width } else { W32 });
            return Vector::splat(self.compute(VECTOR, op, from));
        }
        let scalar = self.compute(GENERAL, zero_extend(width), from);
        self.broadcast(width, scalar)
    }

    /// All the parts of `value`, which make up whole chunks. It is no splat.
    pub fn store_parts(&mut self, width: Width, to: Mem, value: Vector) {
        let step = if width < W32 && !self.has_avx512() { 2 } else { 1 };
        let places = self.places(width, to, value.parts().len());
        for (parts, &place) in value.parts().chunks(step).zip(places.parts().iter().step_by(step)) {
            let (op, part) = match width {
                _ if self.has_avx512() => (avx512::vstore(width), parts[0]),
                W16 => (VSTORE, self.pack_words([parts[0], parts[1]])),
                W8 => {
                    let shorts = self.pack_words([parts[0], parts[1]]);
                    let halves = [shorts, self.upper_half(shorts)];
                    (VSTORE.short(), self.operate(VECTOR, avx2::VPACK_SHORTS.short(), halves, 0))
                }
                _ => (VSTORE, parts[0]),
            };
            let part = self.in_register(VECTOR, part);
            self.push(op.on(part, place));
        }
    }

    pub fn store_vector(&mut self, width: Width, to: Mem, value: Vector) {
        self.store_parts(width, to, self.in_full(width, value));
    }

    /// The same past the caches, for an aligned place. Only a fence orders it with other stores.
    pub fn stream_vector(&mut self, width: Width, to: Mem, value: Vector) {
        for (index, &place) in
            self.places(width, to, self.part_count(width)).parts().iter().enumerate()
        {
            let part = self.in_register(VECTOR, value.part(index));
            self.push(VSTREAM.on(part, place));
        }
    }

    /// The parts of a value that belong to one of its chunks of 16 lanes.
    pub fn chunk_of(&self, width: Width, value: Vector, chunk: usize) -> Vector {
        let count = LANES / self.part_lanes(width);
        value.slice(chunk * count..(chunk + 1) * count)
    }

    /// Whether there are loads and stores of some lanes for elements of this width.
    pub fn can_mask(&self, width: Width) -> bool {
        width >= W32 || self.has_avx512()
    }

    /// Whether those are about as quick as whole stores. AMD's are far slower with AVX2.
    pub fn masks_are_cheap(&self) -> bool {
        self.has_avx512()
    }

    /// The other lanes touch no memory.
    pub fn load_where(&mut self, width: Width, lanes: Mask, from: Mem) -> Vector {
        let args =
            [self.mask_parts(width, lanes), self.places(width, from, self.part_count(width))];
        if !self.has_avx512() {
            return self.binary(avx2::VMASKED_LOAD.of(width), args[0], args[1]);
        }
        self.by_part(args, |this, [lanes, place]| {
            let lanes = this.in_register(RegClass::Mask, lanes);
            this.make(VECTOR, |to| vload(width).on(to, place).zeroing(lanes)).into()
        })
    }

    pub fn store_where(&mut self, width: Width, lanes: Mask, to: Mem, value: Vector) {
        let (lanes, places) =
            (self.mask_parts(width, lanes), self.places(width, to, self.part_count(width)));
        for (index, &place) in places.parts().iter().enumerate() {
            let part = self.in_register(VECTOR, value.part(index));
            let store = if self.has_avx512() {
                avx512::vstore(width)
                    .on(part, place)
                    .under(self.in_register(RegClass::Mask, lanes.part(index)))
            } else {
                avx2::VMASKED_STORE
                    .of(width)
                    .on(part, place)
                    .and(self.in_register(VECTOR, lanes.part(index)))
            };
            self.push(store);
        }
    }

    /// Lanes that are `pitch` elements apart. This reads what lies between them too.
    pub fn load_spaced(&mut self, width: Width, from: Mem, pitch: usize) -> Vector {
        let (count, bytes) = (self.part_count(width), self.isa.vector_bytes());
        let parts = Vec::from_iter((0..count * pitch).map(|index| from.plus(index * bytes).into()));
        self.rearrange(width, count, &parts, |lane| lane * pitch)
    }

    /// The first lane of each value, then the second of each, and so on.
    pub fn store_interleaved(&mut self, width: Width, to: Mem, values: &[Vector]) {
        let (each, bytes) = (self.part_lanes(width), self.isa.vector_bytes());
        for index in 0..self.part_count(width) {
            let parts = Vec::from_iter(values.iter().map(|value| value.part(index)));
            for number in 0..values.len() {
                let source =
                    |element: usize| element % values.len() * each + element / values.len();
                let mixed = self.pick(width, &parts, |lane| source(number * each + lane));
                let mixed = self.in_register(VECTOR, mixed);
                self.push(Inst::save(to.plus((index * values.len() + number) * bytes), mixed));
            }
        }
    }

    /// With cheap masks: spaces the lanes out over several vectors, and stores each under a mask.
    pub fn store_spaced(&mut self, width: Width, lanes: Reg, to: Mem, pitch: usize, value: Vector) {
        let (each, value) = (self.part_lanes(width), self.in_full(width, value));
        for index in 0..pitch * self.part_count(width) {
            let first = index * each;
            let spaced = self.pick(width, value.parts(), |element| (first + element) / pitch);
            let used = (0..each).filter(|element| (first + element).is_multiple_of(pitch));
            let used = used.map(|element| 1 << element).sum();
            let used = self.pooled(W32, |_| used);
            let rest =
                self.update(lanes, |it| SHR.only(it).immediate(first.div_ceil(pitch) as i32));
            let bits = self.make(GENERAL, |to| PDEP.on(to, used).and(rest));
            let mask = self.compute(RegClass::Mask, KMOV_FROM_GENERAL, bits);
            let (spaced, place) =
                (self.in_register(VECTOR, spaced), to.plus(index * self.isa.vector_bytes()));
            self.push(avx512::vstore(width).on(spaced, place).under(mask));
        }
    }

    /// Elements of 32 or 64 bits, from `base` plus indexes that are not negative times 1, 2, 4 or 8.
    pub fn gather(
        &mut self,
        width: Width,
        lanes: Mask,
        base: Reg,
        (index_width, indexes): (Width, Vector),
        scale: u64,
    ) -> Vector {
        let wide = width.max(index_width);
        let mut indexes = self.in_full(index_width, indexes);
        if index_width < wide {
            indexes = self.split(indexes);
        }
        let masks = if width < wide && !self.has_avx512() {
            let masks = self.mask_parts(width, lanes);
            self.split(masks)
        } else {
            self.mask_parts(wide, lanes)
        };
        let zeros = self.splat(W64, 0);
        let loaded = self.by_part([indexes, masks, zeros], |this, [indexes, mask, zeros]| {
            let indexes = this.in_register(VECTOR, indexes);
            let result = this.copy(VECTOR, zeros);
            let gather = vgather(index_width, width).on(result, base.at(0).indexed(indexes, scale));
            // The instruction uses up its mask.
            let gather = match this.has_avx512() {
                true => gather.under(this.copy(RegClass::Mask, mask)),
                false => gather.and(this.copy(VECTOR, mask)),
            };
            this.push(gather);
            result.into()
        });
        if width < wide { self.join(loaded) } else { loaded }
    }

    /// As [`Self::gather`], for four neighbouring words in each lane. All lanes load.
    pub fn gather_rows(
        &mut self,
        base: Reg,
        (width, indexes): (Width, Vector),
        scale: u64,
    ) -> [Vector; 4] {
        self.store_vector(width, operands!(indexes), indexes);
        let place = |this: &mut Self, lane: usize| -> Rm {
            let index = operands!(indexes).plus(lane * width.bytes() as usize);
            base.at(0).indexed(this.compute(GENERAL, MOV.of(width), index), scale).into()
        };
        let each = self.part_lanes(W32);
        let parts = (0..self.lanes).step_by(each).map(|first| {
            // Each 128 bits of these four hold the rows of four neighbours, and are then transposed.
            let [a, b, c, d] = [0, 1, 2, 3].map(|own| {
                let row = place(self, first + own);
                let start = self.compute(VECTOR, VMOV.short(), row).into();
                (1..each / 4).fold(start, |rows, index| {
                    let row = place(self, first + 4 * index + own);
                    self.operate(VECTOR, VINSERT_SHORT, [rows, row], index as i32)
                })
            });
            let mut mix = |(pair, immediate)| self.operate(VECTOR, VSHUFFLE_TWO, pair, immediate);
            let [a, b, c, d] =
                [([a, b], 0x44), ([c, d], 0x44), ([a, b], 0xee), ([c, d], 0xee)].map(&mut mix);
            [([a, b], 0x88), ([a, b], 0xdd), ([c, d], 0x88), ([c, d], 0xdd)].map(mix)
        });
        let parts = Vec::from_iter(parts);
        [0, 1, 2, 3].map(|word| parts.iter().map(|words| words[word]).collect())
    }
}
