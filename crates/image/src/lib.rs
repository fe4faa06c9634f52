//! Images as kernels see them. This says which bytes a texel has and what they mean, and leaves
//! it to the caller to reach them. Results have the same bits on every host.
#![forbid(unsafe_code)]

mod format;
mod number;
mod sampler;
mod surface;

pub use format::{Channels, Format, Select, Texel};
pub use number::Number;
pub use sampler::{Addressing, Sampler};
pub use surface::{Bytes, Kind, Misuse, Surface};
