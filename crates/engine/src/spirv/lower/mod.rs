//! From SPIR-V to the engine's IR.

use std::sync::Arc;

use super::error::{Result, unsupported};
use super::module::Variable;
use super::scope::{Scope, Symbol, Unit};
use crate::Kernel;

pub fn kernel(_: &Scope, _: Symbol) -> Result<Arc<dyn Kernel>> {
    unsupported("OpFunction")
}

pub fn is_provided(_: &str) -> bool {
    false
}

pub struct Initialiser;

impl Initialiser {
    pub fn new(_: &Scope) -> Self {
        Self
    }

    pub fn write(&mut self, _: &Unit, variable: Variable) -> Result<()> {
        variable.initialiser.map_or(Ok(()), |_| unsupported("an initialiser"))
    }
}
