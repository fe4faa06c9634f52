//! The names of things in the text form.
//!
//! Each name is written down once, for the printer. The parser finds a thing by printing all
//! candidates, so the two cannot drift apart.

use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::address::Access;
use crate::align::Align;
use crate::function::{Block, Value};
use crate::op::{
    AtomicOp, GroupScope, ImageOp, Input, Op, Scan, Scope, Semantics, TrapCode, WorkItemId,
};
use crate::ops::{Func, Number, Std, Width};

const NUMBERS: [Number; 3] = [Number::Signed, Number::Unsigned, Number::Float];

pub const SCOPES: [(Scope, &str); 5] = [
    (Scope::CrossDevice, "system"),
    (Scope::Device, "device"),
    (Scope::Workgroup, "work_group"),
    (Scope::Subgroup, "sub_group"),
    (Scope::Invocation, "work_item"),
];

/// The orders, and then the kinds of memory. With no bit set, semantics are `relaxed`.
pub const SEMANTICS: [(Semantics, &str); 8] = [
    (Semantics::ACQUIRE, "acquire"),
    (Semantics::RELEASE, "release"),
    (Semantics::ACQUIRE_RELEASE, "acq_rel"),
    (Semantics::SEQUENTIALLY_CONSISTENT, "seq_cst"),
    (Semantics::SUBGROUP_MEMORY, "sub_group"),
    (Semantics::WORKGROUP_MEMORY, "local"),
    (Semantics::CROSS_WORKGROUP_MEMORY, "global"),
    (Semantics::IMAGE_MEMORY, "image"),
];

/// What each ordering operand is called, in order.
pub const ORDERING: [&str; 3] = ["scope", "semantics", "failure"];

pub const TRAPS: [TrapCode; 4] = [
    TrapCode::Unreachable,
    TrapCode::AssertionFailed,
    TrapCode::BadIndirectCall,
    TrapCode::LostMatrix,
];

impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "v{}", self.index())
    }
}

impl Display for Block {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "block{}", self.index())
    }
}

impl Display for Width {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "i{}", self.bits())
    }
}

impl Display for TrapCode {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Unreachable => "unreachable",
            Self::AssertionFailed => "assertion_failed",
            Self::BadIndirectCall => "bad_indirect_call",
            Self::LostMatrix => "lost_matrix",
        })
    }
}

/// Names the functions that have no fields, and lists them for the parser.
macro_rules! plain_funcs {
    ($($func:ident $name:literal)*) => {
        const PLAIN_FUNCS: &[Func] = &[$(Func::$func),*];

        impl Display for Func {
            fn fmt(&self, out: &mut Formatter) -> fmt::Result {
                match *self {
                    $(Self::$func => out.write_str($name),)*
                    Self::Convert(from, to) => {
                        write!(out, "convert.{}.{}", number(from), number(to))
                    }
                    Self::Round(from) => write!(out, "convert_rounded.{}", number(from)),
                    Self::Std(function) => write!(out, "cl.{function:?}"),
                    Self::Stored(function) => write!(out, "cl_stored.{function:?}"),
                }
            }
        }
    };
}

plain_funcs! {
    Add "add"  Sub "sub"  Mul "mul"  UDiv "udiv"  SDiv "sdiv"  URem "urem"  SRem "srem"
    And "and"  Or "or"  Xor "xor"  Shl "shl"  LShr "lshr"  AShr "ashr"  BitReverse "bitreverse"
    Eq "eq"  Ne "ne"  ULt "ult"  ULe "ule"  SLt "slt"  SLe "sle"  Select "select"
    Resize "resize"  SignExtend "sext"  High "high"  Concat "concat"
    FAdd "fadd"  FSub "fsub"  FMul "fmul"  FDiv "fdiv"  FusedSub "fmsub"
    FEq "feq"  FNe "fne"  FLt "flt"  FLe "fle"  FOrdered "ford"  ToBFloat "to_bfloat"
}

fn number(number: Number) -> &'static str {
    match number {
        Number::Signed => "signed",
        Number::Unsigned => "unsigned",
        Number::Float => "float",
    }
}

fn axis(dimension: u8) -> char {
    ['x', 'y', 'z'][usize::from(dimension) % 3]
}

/// The name of an operation, without the numbers and flags that follow it as attributes.
pub fn mnemonic(op: Op) -> String {
    let group = |scope| if scope == GroupScope::Group { "work_group" } else { "sub_group" };
    let texel = |floats| if floats { "float" } else { "int" };
    match op {
        Op::Const(_) => "const".into(),
        Op::Input(Input::Argument { .. }) => "arg".into(),
        Op::Input(Input::GroupSize(d)) => format!("group_size.{}", axis(d)),
        Op::Input(Input::GroupCount(d)) => format!("group_count.{}", axis(d)),
        Op::Input(Input::GlobalOffset(d)) => format!("global_offset.{}", axis(d)),
        Op::Input(Input::Unwritten) => "unwritten".into(),
        Op::Input(Input::SubGroupSize) => "sub_group_size".into(),
        Op::WorkItemId(WorkItemId::Global(d)) => format!("global_id.{}", axis(d)),
        Op::WorkItemId(WorkItemId::Local(d)) => format!("local_id.{}", axis(d)),
        Op::WorkItemId(WorkItemId::Group(d)) => format!("group_id.{}", axis(d)),
        Op::Param => "param".into(),
        Op::Private { .. } => "private".into(),
        Op::Pure(func) => func.to_string(),
        Op::Load { .. } => "load".into(),
        Op::Store { .. } => "store".into(),
        Op::Copy { .. } => "copy".into(),
        Op::Atomic(AtomicOp::Load) => "atomic.load".into(),
        Op::Atomic(AtomicOp::Exchange) => "atomic.exchange".into(),
        Op::Atomic(AtomicOp::CompareExchange) => "atomic.compare_exchange".into(),
        Op::Atomic(AtomicOp::Update(func)) => format!("atomic.{func}"),
        Op::Vector(op) => super::vector::mnemonic(op),
        Op::Fence => "fence".into(),
        Op::SubGroupBarrier => "sub_group.barrier".into(),
        Op::Shuffle(scope) => format!("{}.shuffle", group(scope)),
        Op::Scan(scope, func, Scan::Reduce) => format!("{}.reduce.{func}", group(scope)),
        Op::Scan(scope, func, Scan::Inclusive) => format!("{}.inclusive_scan.{func}", group(scope)),
        Op::Scan(scope, func, Scan::Exclusive) => format!("{}.exclusive_scan.{func}", group(scope)),
        Op::MatrixProduct(product) => format!("{}.matrix_product", product.holder),
        Op::BlockAccess(block) => match block.access {
            Access::Read => format!("{}.block_load", block.holder),
            Access::Write => format!("{}.block_store", block.holder),
        },
        Op::Broadcast { run, lane } => format!("broadcast.{lane}.of.{run}"),
        Op::Clock => "clock".into(),
        Op::Print(_) => "print".into(),
        Op::Image(ImageOp::Read { floats }) => format!("image.read.{}", texel(floats)),
        Op::Image(ImageOp::Sample { floats }) => format!("image.sample.{}", texel(floats)),
        Op::Image(ImageOp::Write { floats }) => format!("image.write.{}", texel(floats)),
        Op::Image(ImageOp::ReadBlock) => "image.read_block".into(),
        Op::Image(ImageOp::WriteBlock) => "image.write_block".into(),
        Op::Image(ImageOp::Size(d)) => format!("image.size.{}", axis(d)),
        Op::Image(ImageOp::DataType) => "image.data_type".into(),
        Op::Image(ImageOp::Order) => "image.order".into(),
    }
}

/// The operation that has this mnemonic, with its attributes at their defaults.
pub fn operation(name: &str) -> Option<Op> {
    static BY_NAME: LazyLock<FxHashMap<String, Op>> =
        LazyLock::new(|| all_operations().into_iter().map(|op| (mnemonic(op), op)).collect());
    BY_NAME.get(name).copied()
}

fn all_funcs() -> Vec<Func> {
    let mut funcs = PLAIN_FUNCS.to_vec();
    for from in NUMBERS {
        funcs.push(Func::Round(from));
        funcs.extend(NUMBERS.map(|to| Func::Convert(from, to)));
    }
    for function in (0..=u8::MAX.into()).filter_map(Std::from_u32) {
        funcs.extend([Func::Std(function), Func::Stored(function)]);
    }
    funcs
}

/// Every operation that the text form names by its mnemonic.
fn all_operations() -> Vec<Op> {
    let align = Align::BYTE;
    let mut all = vec![
        Op::Input(Input::SubGroupSize),
        Op::Input(Input::Unwritten),
        Op::Private { size: 0 },
        Op::Load { non_private: false, volatile: false, align },
        Op::Store { volatile: false, align },
        Op::Copy { target_align: align, source_align: align },
        Op::Fence,
        Op::SubGroupBarrier,
        Op::Clock,
        Op::Print(0),
        Op::Image(ImageOp::ReadBlock),
        Op::Image(ImageOp::WriteBlock),
        Op::Image(ImageOp::DataType),
        Op::Image(ImageOp::Order),
    ];
    all.extend([AtomicOp::Load, AtomicOp::Exchange, AtomicOp::CompareExchange].map(Op::Atomic));
    all.extend(super::matrix::operations());
    for d in 0..3 {
        all.extend(
            [Input::GroupSize(d), Input::GroupCount(d), Input::GlobalOffset(d)].map(Op::Input),
        );
        let ids = [WorkItemId::Global(d), WorkItemId::Local(d), WorkItemId::Group(d)];
        all.extend(ids.map(Op::WorkItemId));
        all.push(Op::Image(ImageOp::Size(d)));
    }
    for floats in [false, true] {
        let ops = [ImageOp::Read { floats }, ImageOp::Sample { floats }, ImageOp::Write { floats }];
        all.extend(ops.map(Op::Image));
    }
    all.extend(super::vector::operations(all_funcs()));
    let scopes = [GroupScope::Group, GroupScope::SubGroup];
    all.extend(scopes.map(Op::Shuffle));
    for func in all_funcs() {
        all.extend([Op::Pure(func), Op::Atomic(AtomicOp::Update(func))]);
        for scan in [Scan::Reduce, Scan::Inclusive, Scan::Exclusive] {
            all.extend(scopes.map(|scope| Op::Scan(scope, func, scan)));
        }
    }
    all
}
