//! The just-in-time compiler: from a kernel's vector code to native code.
//!
//! Native code runs one chunk at a time, or a few as one, with its values in the host's registers.
//! It calls nothing. What it cannot do itself it leaves to its caller, the executor, in one of two
//! ways:
//!
//! - At a *sync point* a chunk waits for the others of its batch, and the executor then runs the
//!   instruction for all together. Barriers and the rarer library functions are sync points.
//! - A *slow path* has the executor run an instruction for one chunk at once. An access takes one
//!   when it misses its bounds cache, so every fault and every report comes from the executor.
//!
//! For `--check`, the code also keeps an *access log*, which the executor's sanitizer reads.
//!
//! [`abi`] is the memory that the two sides share. The module `x64` turns vector code into bytes.
//! All else here would be the same for another architecture, but for [`routine`], which lends that
//! back end to the translator of a card's machine code.

pub mod abi;
mod code;
mod facts;
mod instrument;
mod reconvergence;
mod widening;
mod x64;

use zemock_ir::analysis::{Geometry, LaneMode, Loops};
use zemock_ir::chunk::Chunk;
use zemock_ir::vcode::VCode;
use zemock_ir::{Dump, Function, passes};

use code::Request;
pub use code::{
    AccessCheck, Entry, Frames, Guard, GuardedAccess, IndexType, InstructionSet, Interface, Logged,
    NativeCode, SlowPath, SyncPoint, Variant,
};
pub use x64::routine;

/// Compiling more instructions than this would hold a launch up for too long.
const MAX_INSTRUCTIONS: usize = 1 << 15;

/// An instruction set that this host has, and that there is a code generator for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(InstructionSet);

impl Backend {
    /// None if this host lacks the instruction set.
    pub fn new(isa: InstructionSet) -> Option<Self> {
        x64::is_supported(isa).then_some(Self(isa))
    }

    /// Vectorises and compiles a kernel. With none, it has to be interpreted: it is too large or too
    /// irregular, or the system forbids new executable memory.
    pub fn compile(
        self,
        function: &Function,
        loops: &Loops,
        mode: LaneMode,
        variant: Variant,
        dump: Option<&dyn Dump>,
    ) -> Option<(VCode, NativeCode)> {
        let Geometry { sub_group_size, row_size_factor, .. } = variant.geometry;
        let has_whole_rows = mode == LaneMode::Rows && row_size_factor >= sub_group_size;
        // Eight sums under way hide the latency of a multiply-add, and still leave registers.
        let rows_at_once = 8 * self.0.vector_bytes() / size_of::<Chunk<f32>>();
        let expand = || passes::expand_matrices(function, loops, sub_group_size, rows_at_once);
        let expanded = (has_whole_rows && !variant.is_observed).then(expand).flatten();
        let forms =
            expanded.iter().map(|(function, loops)| (function, loops)).chain([(function, loops)]);
        let (mut code, loops, size) = forms.into_iter().find_map(|(function, loops)| {
            let code = widening::vectorise(function, loops, mode, variant, self.0)?;
            let size = code.instructions().count() + code.blocks.len();
            (size <= MAX_INSTRUCTIONS).then_some((code, loops, size))
        })?;
        let logged = &instrument::add_log_entries(&mut code);
        let (inputs, annotate) = (abi::Inputs::lay_out(&code), dump.is_some());
        let request =
            Request { isa: self.0, code: &code, logged, loops, variant, inputs: &inputs, annotate };
        let assembled = x64::compile(request)?;
        if let Some(dump) = dump {
            let name = format!("native-{}-{variant}", code.mode.name());
            dump.write(&format!("{name}.bin"), &assembled.bytes);
            dump.write(&format!("{name}.txt"), assembled.listing(&name).as_bytes());
        }
        let native = NativeCode::load(assembled, inputs, size)?;
        Some((code, native))
    }
}
