//! Copies of texels, as transfers of boxes of bytes. None converts anything.

use zemock_exec::Address;
use zemock_image::Kind;
use zemock_topology::QueueGroup;

use super::Image;
use crate::error::Result;
use crate::operation::{Layout, Transfer};

/// In texels.
#[derive(Clone, Copy)]
pub struct Region {
    pub origin: [u32; 3],
    pub size: [u32; 3],
}

#[derive(Clone, Copy)]
pub enum Direction {
    ToMemory,
    FromMemory,
}

impl Image {
    /// No region means the whole image.
    pub fn copy_from(
        &self,
        to: Option<Region>,
        source: &Self,
        from: Option<Region>,
    ) -> Result<Transfer> {
        let [written, read] = [(self, to), (source, from)]
            .map(|(image, it)| it.map_or(image.shape.size, |it| it.size));
        card_rule!(
            written == read,
            InvalidArgument,
            "the source region has {read:?} texels, and the destination {written:?}"
        );
        let (to, from) = (self.region(to, "destination")?, source.region(from, "source")?);
        let (ours, theirs) = (&self.shape.pixels, &source.shape.pixels);
        ensure!(
            ours.texel() == theirs.texel(),
            InvalidArgument,
            "texels of {theirs} and of {ours} differ in size"
        );
        let meet = |axis: usize| to.origin[axis].abs_diff(from.origin[axis]) < to.size[axis];
        ensure!(
            self.first_texel()? != source.first_texel()? || !(0..3).all(meet),
            OverlappingRegions,
            "regions of {:?} at {:?} and at {:?} overlap",
            to.size,
            from.origin,
            to.origin
        );
        self.transfer(self.layout(to)?, source.layout(from)?, to)
    }

    /// A copy to or from memory, for a list of this queue group. `pitches` are those of the memory. Zero means that the region ends its rows or slices.
    pub fn exchange(
        &self,
        group: QueueGroup,
        region: Option<Region>,
        direction: Direction,
        memory: Address,
        pitches: [u32; 2],
    ) -> Result<Transfer> {
        ensure!(memory.0 != 0, NullPointer, "the pointer to memory is null");
        let pixels = &self.shape.pixels;
        let is_empty = region.is_some_and(|region| region.size[0] == 0);
        let is_allocated = self.storage.context.find(memory).is_some();
        card_rule!(
            !is_empty || is_allocated,
            OutOfDeviceMemory,
            "no bytes at {memory} can be mapped for the device"
        );
        card_rule!(
            !pixels.has_three_channels() || group.computes(),
            UnsupportedFeature,
            "a copy engine cannot convert {pixels}, which a card pads to four channels"
        );
        // Intel's driver crashes.
        ensure!(
            !is_empty || group.computes(),
            InvalidSize,
            "a copy engine is given an empty region"
        );
        let region = self.region(region, "image")?;
        let [row_pitch, slice_pitch] = match (self.shape.kind, pitches.map(u64::from)) {
            // The layers of a 1D array are its slices.
            (Kind::Image1DArray, [_, slice]) if slice > 0 => [slice, 0],
            (_, pitches) => pitches,
        };
        let memory = Layout { base: memory, origin: [0; 3], row_pitch, slice_pitch };
        match direction {
            Direction::ToMemory => self.transfer(memory, self.layout(region)?, region),
            Direction::FromMemory => self.transfer(self.layout(region)?, memory, region),
        }
    }

    fn region(&self, given: Option<Region>, role: &str) -> Result<Region> {
        let whole = self.shape.size;
        let Region { mut origin, size } = given.unwrap_or(Region { origin: [0; 3], size: whole });
        // A card ignores the coordinates that an image lacks, and programs leave anything in them.
        origin[self.shape.kind.coordinates()..].fill(0);
        ensure!(
            (0..3).all(|i| origin[i].checked_add(size[i]).is_some_and(|end| end <= whole[i])),
            InvalidArgument,
            "the {role} region of {size:?} at {origin:?} leaves {}",
            self.shape
        );
        Ok(Region { origin, size })
    }

    fn layout(&self, Region { origin: [x, y, z], .. }: Region) -> Result<Layout> {
        Ok(Layout {
            base: Address(self.first_texel()?.0 + u64::from(x) * self.shape.pixels.texel()),
            origin: [0, y, z],
            row_pitch: self.planes[0].row_pitch,
            slice_pitch: self.slice_pitch,
        })
    }

    fn transfer(&self, to: Layout, from: Layout, region: Region) -> Result<Transfer> {
        let [width, height, depth] = region.size;
        // To a transfer, no depth means one slice.
        let row = if depth == 0 { 0 } else { u64::from(width) * self.shape.pixels.texel() };
        let row = row.try_into().map_err(|_| error!(InvalidSize, "a row has {row} bytes"))?;
        let [to, from] = [to, from].map(|layout| layout.or_packed(row, height));
        Transfer::region(self.storage.context.memory(), to, from, [row, height, depth])
    }
}
