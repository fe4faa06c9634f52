//! Kernels written in Rust, which need no SPIR-V. `docs/builtins.md` is their reference.

mod buffer;
mod control;
mod element;
mod gemm;
mod isa;
mod job;
mod map;
mod reduce;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use crate::{Fault, Kernel, Launch, Parameter, Signature, Task};
use element::Element;
pub use isa::Isa;
use map::Map;

type Tasks = Vec<Box<dyn Task>>;

const TYPED: [(&str, Typed); 10] = [
    ("fill", Typed::Map(Map::Fill)),
    ("iota", Typed::Map(Map::Iota)),
    ("copy", Typed::Map(Map::Copy)),
    ("add", Typed::Map(Map::Add)),
    ("scale", Typed::Map(Map::Scale)),
    ("saxpy", Typed::Map(Map::Saxpy)),
    ("triad", Typed::Map(Map::Triad)),
    ("sum", Typed::Sum),
    ("dot", Typed::Dot),
    ("gemm", Typed::Gemm),
];

/// Wrapping arithmetic gives the same bits with and without a sign, so the two share their code.
const TYPES: [(&str, Type); 6] = [
    ("f32", Type::F32),
    ("f64", Type::F64),
    ("i32", Type::Int32),
    ("u32", Type::Int32),
    ("i64", Type::Int64),
    ("u64", Type::Int64),
];

const UNTYPED: [(&str, Body); 4] = [
    ("noop", Body::Noop),
    ("sleep", Body::Sleep),
    ("wait_u32", Body::Wait),
    ("whereami", Body::WhereAmI),
];

/// The name of every builtin.
pub fn names() -> impl Iterator<Item = String> {
    let typed = TYPED.iter().flat_map(|(op, _)| TYPES.map(|(suffix, _)| format!("{op}_{suffix}")));
    UNTYPED.iter().map(|(name, _)| (*name).to_owned()).chain(typed)
}

/// The instruction set changes only its speed.
pub fn kernel(name: &str, isa: Isa) -> Option<Arc<dyn Kernel>> {
    let body = Body::named(name)?;
    let signature =
        Signature { name: name.to_owned(), parameters: body.parameters(), ..Signature::default() };
    Some(Arc::new(Builtin { signature, body, isa }))
}

/// A builtin that stands in for an application's kernel and keeps its signature.
///
/// `noop` and `sleep` ignore the arguments, so they fit any kernel. `duration` is how long `sleep`
/// takes (no time, without one); other builtins do not use it.
pub fn substitute(
    name: &str,
    duration: Option<Duration>,
    original: &Signature,
    isa: Isa,
) -> Result<Arc<dyn Kernel>, Mismatch> {
    let body = match Body::named(name).ok_or_else(|| Mismatch::Unknown(name.to_owned()))? {
        Body::Noop => Body::Noop,
        Body::Sleep => Body::SleepFor(duration.unwrap_or_default()),
        body if body.parameters() == original.parameters => body,
        body => {
            return Err(Mismatch::Parameters {
                builtin: name.to_owned(),
                expected: body.parameters(),
                kernel: original.name.clone(),
                found: original.parameters.clone(),
            });
        }
    };
    Ok(Arc::new(Builtin { signature: original.clone(), body, isa }))
}

/// Why a builtin cannot stand in for a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("there is no builtin kernel named {0:?}")]
    Unknown(String),
    #[error(
        "builtin {builtin} takes ({}), but kernel {kernel:?} takes ({})",
        list(expected),
        list(found)
    )]
    Parameters { builtin: String, expected: Vec<Parameter>, kernel: String, found: Vec<Parameter> },
}

fn list(parameters: &[Parameter]) -> String {
    let describe = |parameter: &Parameter| match parameter {
        Parameter::Value { size } => format!("{size}-byte value"),
        Parameter::Pointer => "pointer".to_owned(),
        Parameter::Local => "local memory".to_owned(),
        Parameter::Image(kind) => kind.to_string(),
        Parameter::Sampler => "sampler".to_owned(),
    };
    parameters.iter().map(describe).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Copy)]
enum Type {
    F32,
    F64,
    Int32,
    Int64,
}

#[derive(Clone, Copy)]
enum Typed {
    Map(Map),
    Sum,
    Dot,
    Gemm,
}

impl Typed {
    fn start<T: Element>(
        self,
        launch: &Launch,
        isa: Isa,
        threads: NonZeroUsize,
    ) -> Result<Tasks, Fault> {
        match self {
            Self::Map(map) => map::start::<T>(map, launch, isa, threads),
            Self::Sum => reduce::start::<T, 1>(launch, isa, threads),
            Self::Dot => reduce::start::<T, 2>(launch, isa, threads),
            Self::Gemm => gemm::start::<T>(launch, isa, threads),
        }
    }
}

#[derive(Clone, Copy)]
enum Body {
    Noop,
    Sleep,
    SleepFor(Duration),
    Wait,
    WhereAmI,
    Typed(Typed, Type),
}

impl Body {
    fn named(name: &str) -> Option<Self> {
        fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
            table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
        }
        find(&UNTYPED, name).or_else(|| {
            let (op, suffix) = name.split_once('_')?;
            Some(Self::Typed(find(&TYPED, op)?, find(&TYPES, suffix)?))
        })
    }

    fn parameters(self) -> Vec<Parameter> {
        const POINTER: Parameter = Parameter::Pointer;
        const U32: Parameter = Parameter::Value { size: 4 };
        const U64: Parameter = Parameter::Value { size: 8 };
        match self {
            Self::Noop | Self::SleepFor(_) => vec![],
            Self::Sleep => vec![U64],
            Self::Wait => vec![POINTER, U32],
            Self::WhereAmI => vec![POINTER],
            Self::Typed(op, element) => {
                let scalar = if matches!(element, Type::F32 | Type::Int32) { U32 } else { U64 };
                let (scalars, pointers, sizes) = match op {
                    Typed::Map(map) => (map.scalars(), map.pointers(), 1),
                    Typed::Sum => (0, 2, 1),
                    Typed::Dot => (0, 3, 1),
                    Typed::Gemm => (2, 3, 3),
                };
                [vec![scalar; scalars], vec![POINTER; pointers], vec![U64; sizes]].concat()
            }
        }
    }
}

struct Builtin {
    signature: Signature,
    body: Body,
    isa: Isa,
}

impl Kernel for Builtin {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn start(self: Arc<Self>, launch: Launch, threads: NonZeroUsize) -> Tasks {
        let task = match self.body {
            Body::Noop => control::finished(Ok(())),
            Body::Sleep => control::sleep(Duration::from_nanos(launch.value(0))),
            Body::SleepFor(duration) => control::sleep(duration),
            Body::Wait => control::wait(launch),
            Body::WhereAmI => control::whereami(launch),
            Body::Typed(op, element) => {
                let start = match element {
                    Type::F32 => Typed::start::<f32>,
                    Type::F64 => Typed::start::<f64>,
                    Type::Int32 => Typed::start::<u32>,
                    Type::Int64 => Typed::start::<u64>,
                };
                match start(op, &launch, self.isa, threads) {
                    Ok(tasks) => return tasks,
                    Err(fault) => control::finished(Err(fault)),
                }
            }
        };
        vec![task]
    }
}

/// What builtins ask of a launch.
trait LaunchExt {
    /// An argument's bytes, extended with zeros.
    fn value(&self, index: usize) -> u64;
    /// The global id of the work-item with this global linear id.
    fn global_id(&self, item: u64) -> [u64; 3];
}

impl LaunchExt for Launch {
    fn value(&self, index: usize) -> u64 {
        match self.arguments.get(index) {
            Some(crate::Argument::Bytes(bytes)) => {
                bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
            }
            _ => 0,
        }
    }

    fn global_id(&self, mut item: u64) -> [u64; 3] {
        std::array::from_fn(|axis| {
            let size = u64::from(self.group_count[axis]) * u64::from(self.group_size[axis]);
            let id = item % size;
            item /= size;
            id.wrapping_add(self.global_offset[axis])
        })
    }
}
