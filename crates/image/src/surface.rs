//! The layout of an image in memory, and reads and writes of single texels by integer coordinates.

use std::fmt;

use crate::{Channels, Format, Texel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Buffer,
    Image1D,
    Image1DArray,
    Image2D,
    Image2DArray,
    Image3D,
}

impl Kind {
    /// How many coordinates name a texel. An array's layer is the last of them.
    pub fn coordinates(self) -> usize {
        match self {
            Self::Buffer | Self::Image1D => 1,
            Self::Image1DArray | Self::Image2D => 2,
            Self::Image2DArray | Self::Image3D => 3,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::Image1DArray | Self::Image2DArray)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Buffer => "buffer image",
            Self::Image1D => "1D image",
            Self::Image1DArray => "1D image array",
            Self::Image2D => "2D image",
            Self::Image2DArray => "2D image array",
            Self::Image3D => "3D image",
        })
    }
}

/// The memory of a surface, by offset from its start. Texels have at most 16 bytes.
pub trait Bytes {
    fn load(&self, offset: u64, into: &mut [u8]);
    fn store(&mut self, offset: u64, bytes: &[u8]);
}

/// What OpenCL leaves undefined. Reads as the rest of a sentence about a work-item.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("accessed the texel {at:?}, outside a {kind} of {size:?}")]
    Outside { at: Vec<i32>, kind: Kind, size: Vec<u32> },
    #[error("wrote to a YUV image whose texels share their chroma")]
    SharedChroma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surface {
    pub kind: Kind,
    /// Along each coordinate, and 1 beyond those. None is zero.
    pub size: [u32; 3],
    pub row_pitch: u64,
    pub slice_pitch: u64,
    pub format: Format,
}

impl Surface {
    /// No access goes beyond this many bytes.
    pub fn extent(&self) -> u64 {
        let last = self.size.map(|size| size - 1);
        let texel = self.offset(last) + u64::from(self.format.channels().size());
        self.chroma(last).map_or(texel, |[v, y, u]| v.max(y).max(u) + 1)
    }

    /// Coordinates that the kind lacks are ignored.
    pub fn read(&self, bytes: &impl Bytes, at: [i32; 3]) -> Result<Texel, Misuse> {
        Ok(self.fetch(bytes, self.inside(at)?))
    }

    pub fn write(&self, bytes: &mut impl Bytes, at: [i32; 3], texel: Texel) -> Result<(), Misuse> {
        let channels = self.format.channels();
        if channels.shares_chroma() {
            return Err(Misuse::SharedChroma);
        }
        let stored = self.format.encode(texel).to_le_bytes();
        bytes.store(self.offset(self.inside(at)?), &stored[..channels.size().into()]);
        Ok(())
    }

    /// Reads bytes of a row from the byte `x` on, whatever the format. Outside the image, each texel
    /// is a copy of the nearest one.
    pub fn read_row(&self, bytes: &impl Bytes, [x, y]: [i64; 2], into: &mut [u8]) {
        let size = i64::from(self.format.channels().size());
        let nearest = |at: i64, axis: usize| at.clamp(0, i64::from(self.size[axis]) - 1) as u32;
        for (x, byte) in (x..).zip(into.chunks_mut(1)) {
            let texel = self.offset([nearest(x.div_euclid(size), 0), nearest(y, 1), 0]);
            bytes.load(texel + x.rem_euclid(size) as u64, byte);
        }
    }

    /// Writes such bytes. Those outside the image are dropped.
    pub fn write_row(&self, bytes: &mut impl Bytes, [x, y]: [i64; 2], row: &[u8]) {
        let width = i64::from(self.size[0]) * i64::from(self.format.channels().size());
        if (0..self.size[1].into()).contains(&y) {
            for (x, byte) in (x..).zip(row.chunks(1)).filter(|(x, _)| (0..width).contains(x)) {
                bytes.store(self.offset([0, y as u32, 0]) + x as u64, byte);
            }
        }
    }

    pub(crate) fn fetch(&self, bytes: &impl Bytes, at: [u32; 3]) -> Texel {
        let mut stored = [0; 16];
        match self.chroma(at) {
            Some(offsets) => {
                stored.chunks_mut(1).zip(offsets).for_each(|(byte, at)| bytes.load(at, byte));
            }
            None => {
                bytes.load(self.offset(at), &mut stored[..self.format.channels().size().into()]);
            }
        }
        self.format.decode(u128::from_le_bytes(stored))
    }

    fn inside(&self, mut at: [i32; 3]) -> Result<[u32; 3], Misuse> {
        let (kind, used) = (self.kind, self.kind.coordinates());
        at[used..].fill(0);
        let fits = |axis: usize| u32::try_from(at[axis]).is_ok_and(|at| at < self.size[axis]);
        if (0..used).all(fits) {
            return Ok(at.map(|at| at as u32));
        }
        Err(Misuse::Outside { at: at[..used].into(), kind, size: self.size[..used].into() })
    }

    fn offset(&self, at: [u32; 3]) -> u64 {
        let [x, y, z] = at.map(u64::from);
        x * u64::from(self.format.channels().size()) + y * self.row_pitch + z * self.slice_pitch
    }

    /// The offsets of V, Y and U, for a texel that shares its chroma.
    fn chroma(&self, at @ [x, y, z]: [u32; 3]) -> Option<[u64; 3]> {
        let (own, pair) = (self.offset(at), self.offset([x & !1, y, z]));
        Some(match self.format.channels() {
            Channels::Nv12 => {
                let pair = self.offset([x & !1, self.size[1] + y / 2, z]);
                [pair + 1, own, pair]
            }
            Channels::Yuyv => [pair + 3, own, pair + 1],
            Channels::Yvyu => [pair + 1, own, pair + 3],
            Channels::Uyvy => [pair + 2, own + 1, pair],
            Channels::Vyuy => [pair, own + 1, pair + 2],
            _ => return None,
        })
    }
}
