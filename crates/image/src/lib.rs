//! Images as kernels see them: texel formats, the layout of texels in memory, and sampling.
//!
//! This crate says which bytes a texel has and what they mean. The caller reaches those bytes, through
//! [`Bytes`]. Results have the same bits on every host.
#![forbid(unsafe_code)]

mod format;
mod numeric_format;
mod sampler;
mod surface;

pub use format::{Channels, Format, Swizzle, Texel};
pub use numeric_format::NumericFormat;
pub use sampler::{Addressing, Sampler};
pub use surface::{Bytes, Kind, Misuse, Surface};
