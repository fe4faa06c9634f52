//! Program-scope variables. Those of one program share a block of device memory, which this module
//! lays out and the caller provides.

use rustc_hash::FxHashMap;
use spirv::{Decoration, LinkageType, StorageClass};
use zemock_ir::Address;

use crate::error::{Result, check_limit};
use crate::module::Module;
use crate::words::Id;

const MAX_BLOCK: u64 = 1 << 40;
const MAX_ALIGN: u64 = 1 << 16;

/// The block of device memory that holds a program's variables.
pub trait GlobalMemory: Send + Sync {
    /// Where kernels find the block.
    fn address(&self) -> Address;

    /// Writes bytes at an offset in the block. Returns whether it has room for them.
    fn write(&self, offset: u64, bytes: &[u8]) -> bool;
}

/// The size and alignment of a program's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalsLayout {
    pub size: u64,
    pub align: u64,
}

impl GlobalsLayout {
    pub(crate) const EMPTY: Self = Self { size: 0, align: 1 };

    /// Makes room for the variables that `module` defines, and returns their offsets.
    pub(crate) fn extend(&mut self, module: &Module) -> Result<FxHashMap<Id, u64>> {
        let mut offsets = FxHashMap::default();
        for variable in &module.variables {
            let id = variable.id;
            let global = [StorageClass::CrossWorkgroup, StorageClass::UniformConstant];
            if !variable.class.is_some_and(|class| global.contains(&class))
                || module.is_decorated(id, Decoration::BuiltIn)
                || matches!(module.linkage(id), Some((_, LinkageType::Import)))
            {
                continue;
            }
            let ty = module.variable_type(id)?;
            let asked = module.decoration_value(id, Decoration::Alignment).unwrap_or(1);
            let align = ty.align.max(asked.into()).next_power_of_two();
            check_limit("a variable's alignment", align, MAX_ALIGN)?;
            let offset = self.size.next_multiple_of(align);
            offsets.insert(id, offset);
            *self = Self { size: offset + ty.size.max(1), align: self.align.max(align) };
            check_limit("the size of the program's variables", self.size, MAX_BLOCK)?;
        }
        Ok(offsets)
    }
}
