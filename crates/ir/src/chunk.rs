//! The unit of vectorisation.
//!
//! Work-items run side by side in the *lanes* of the host's vectors. A *chunk* is 16 lanes, which
//! is what a card calls a SIMD16 thread and other vendors a warp.

/// The number of lanes in a chunk.
pub const LANES: usize = 16;

/// A value for each lane of a chunk.
pub type Chunk<T> = [T; LANES];

/// Like `array::from_fn`, but certain to be inlined, and so compiled for the caller's instruction
/// set.
#[inline(always)]
pub fn each_lane<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Chunk<T> {
    let mut chunk = [T::default(); LANES];
    let mut lane = 0;
    while lane < LANES {
        chunk[lane] = value(lane);
        lane += 1;
    }
    chunk
}
