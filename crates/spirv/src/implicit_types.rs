//! Types for the values that lowering makes on the way, which a module need not declare.

use std::sync::{Arc, OnceLock};

use zemock_ir::ops::Width;

use crate::error::{Result, unsupported};
use crate::types::{Kind, Type};

const LONGEST_VECTOR: u64 = 1024;

/// A scalar type.
#[derive(Clone, Copy)]
pub enum Implicit {
    Bool,
    Int,
    Long,
    Float,
}

impl Implicit {
    /// The type with this many components.
    pub fn with_length(self, count: u64) -> Result<&'static Type> {
        static ALL: [OnceLock<Vec<Type>>; 4] = [const { OnceLock::new() }; 4];
        let types = ALL[self as usize].get_or_init(|| {
            let element = Arc::new(Type::simple(self.kind()));
            let vectors =
                (2..=LONGEST_VECTOR).flat_map(|count| Type::vector(element.clone(), count));
            std::iter::once(Type::simple(self.kind())).chain(vectors).collect()
        });
        let found = types.get(count.wrapping_sub(1) as usize);
        found.map_or_else(|| unsupported(format!("this use of a value of {count} parts")), Ok)
    }

    fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int => Kind::Int { bits: 32 },
            Self::Long => Kind::Int { bits: 64 },
            Self::Float => Kind::Float(Width::W32),
        }
    }
}
