//! Machine code against its oracles. Intel's compiler builds each kernel for a Max card, and leaves the
//! SPIR-V in the binary. Both are run and compared, and the disassembly is compared with Intel's.

mod compiler;
mod decoder;
mod files;
mod lines;
mod mutation;
mod operations;
mod random;
mod tiers;

// The executor's own tests have these, and use more of them.
#[allow(dead_code)]
#[path = "../../../exec/tests/compiled/device.rs"]
mod device;
#[path = "../../../exec/tests/common/generator.rs"]
mod generator;
#[path = "../../../exec/tests/common/launches.rs"]
mod launches;
#[allow(dead_code)]
#[path = "../../../exec/tests/common/log.rs"]
mod log;
