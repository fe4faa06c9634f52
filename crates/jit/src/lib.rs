//! The just-in-time compiler: from a kernel's vector code to native code.
//!
//! Native code runs one chunk at a time, with its values in the host's registers. It calls nothing.
//! What it cannot do in a few instructions it leaves to its caller, the executor, in one of two
//! ways:
//!
//! - At a *sync point* a chunk waits for the others of its batch, and the executor then runs the
//!   instruction for all together. Barriers, atomics and library functions are sync points.
//! - A *slow path* has the executor run an instruction for one chunk at once. An access takes one
//!   when it misses its bounds cache, so every fault and every report comes from the executor.
//!
//! [`abi`] is the memory that the two sides share. A [`Backend`] is one module, which turns vector
//! code into bytes. All else here is the same for every instruction set.

pub mod abi;
mod avx512;
mod code;
mod facts;
mod reconvergence;

use zemock_ir::Dump;
use zemock_ir::analysis::{LaneMode, Loops};
use zemock_ir::vcode::VCode;

use code::Request;
pub use code::{
    AccessCheck, Entry, Frames, Guard, GuardedAccess, Interface, NativeCode, SlowPath, SyncPoint,
    Variant,
};

/// Compiling more instructions than this would hold a launch up for too long.
const MAX_INSTRUCTIONS: usize = 1 << 15;

/// An instruction set that this host has, and that there is a code generator for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(InstructionSet);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum InstructionSet {
    Avx512,
}

impl Backend {
    /// The best back end for this host, if there is one.
    pub fn for_host() -> Option<Self> {
        avx512::is_supported().then_some(Self(InstructionSet::Avx512))
    }

    /// Compiles a kernel. With none, it has to be interpreted: it is too large or too irregular, or
    /// the system forbids new executable memory.
    pub fn compile(
        self,
        code: &VCode,
        loops: &Loops,
        variant: Variant,
        dump: Option<&dyn Dump>,
    ) -> Option<NativeCode> {
        let size = code.instructions().count() + code.blocks.len();
        if code.mode == LaneMode::Independent || size > MAX_INSTRUCTIONS {
            return None;
        }
        let inputs = abi::Inputs::lay_out(code);
        let request = Request { code, loops, variant, inputs: &inputs, annotate: dump.is_some() };
        let assembled = match self.0 {
            InstructionSet::Avx512 => avx512::compile(request)?,
        };
        if let Some(dump) = dump {
            let name = format!("native-{}-{variant}", code.mode.name());
            dump.write(&format!("{name}.bin"), &assembled.bytes);
            dump.write(&format!("{name}.txt"), assembled.listing(&name).as_bytes());
        }
        NativeCode::load(assembled, inputs, size)
    }
}
