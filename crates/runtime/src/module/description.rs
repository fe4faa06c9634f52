//! What a kernel tells profilers and other tools about itself.

use std::sync::Arc;

use zemock_exec::{Address, Argument, Parameter, Signature};

use super::{Body, Code, Kernel, refused};
use crate::error::Result;
use crate::memory::Allocation;

impl Kernel {
    /// The attributes as OpenCL C spells them, in the order of Intel's driver.
    pub fn attributes(&self) -> String {
        let Signature { required_group_size, group_size_hint, required_sub_group_size, .. } =
            *self.signature();
        let sizes =
            |name, size: Option<[u32; 3]>| size.map(|[x, y, z]| format!("{name}({x},{y},{z})"));
        let attributes = [
            required_sub_group_size.map(|size| format!("intel_reqd_sub_group_size({size})")),
            self.is_poisoned.then(|| "invalid_kernel(uses-fp64-math)".into()),
            sizes("reqd_work_group_size", required_group_size),
            self.declarations.vector_hint.as_ref().map(|ty| format!("vec_type_hint({ty})")),
            sizes("work_group_size_hint", group_size_hint),
        ];
        attributes.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// The bytes of an argument's value. A block of local memory has none.
    pub fn argument_size(&self, index: u32) -> Result<u32> {
        Ok(match self.parameter(index)? {
            Parameter::Value { size } => size,
            Parameter::Local => 0,
            Parameter::Pointer | Parameter::Image(_) | Parameter::Sampler => {
                size_of::<usize>() as u32
            }
        })
    }

    /// As OpenCL C spells it.
    pub fn argument_type(&self, index: u32) -> Result<String> {
        self.parameter(index)?;
        let found = match &self.body {
            Body::Machine(code) => code.interface.parameters[index as usize].type_name.clone(),
            _ => {
                let types =
                    self.module.program().and_then(|it| it.spirv.argument_types(&self.name));
                types.and_then(|types| types.into_iter().nth(index as usize))
            }
        };
        found.ok_or_else(|| {
            error!(UnsupportedFeature, "kernel {} has nothing that gives its types", self.name)
        })
    }

    fn parameter(&self, index: u32) -> Result<Parameter> {
        let parameters = &self.signature().parameters;
        card_rule!(
            (index as usize) < parameters.len(),
            InvalidArgumentIndex,
            "there is no argument {index}: kernel {} has {}",
            self.name,
            parameters.len()
        );
        Ok(parameters[index as usize])
    }

    /// Tells its code from all other, as the pointer that its module gives for its name does. A
    /// builtin kernel has only the address of its object.
    pub fn base_address(&self) -> Address {
        let own = self.module.program().and_then(|it| it.spirv.function_pointer(&self.name));
        let own = own.or_else(|| self.module.machine_code()?.function(&self.name));
        own.unwrap_or(Address(std::ptr::from_ref(self).addr() as u64))
    }

    /// Its machine code, or for SPIR-V the text of its IR before any pass.
    pub fn code(&self) -> Result<Vec<u8>> {
        if let Some(code) = self.module.machine_code() {
            return Ok(code.load(&self.name)?.code.swap_remove(0).bytes);
        }
        let Some(program) = self.module.program() else {
            return Err(error!(UnsupportedFeature, "kernel {} is the host's code", self.name));
        };
        let (_, function) =
            program.spirv.lower(&self.name).map_err(|why| refused(&self.name, why))?;
        Ok(function.to_string().into())
    }

    /// Those that its arguments name now, each with the argument's index, and then those of its
    /// module's variables.
    pub fn allocations(&self) -> Vec<(Option<u32>, Arc<Allocation>)> {
        let (table, settings) = (self.module.context.memory().table(), self.snapshot());
        let named =
            self.addresses(&settings.arguments).map(|(index, address)| (Some(index), address));
        let variables = match &self.module.code {
            Code::Builtin => Vec::new(),
            Code::Machine { variables, .. } => {
                variables.iter().map(|it| (None, it.address)).collect()
            }
            Code::Spirv { globals, .. } => {
                globals.lock().iter().map(|it| (None, it.address)).collect()
            }
        };
        named
            .chain(variables)
            .filter_map(|(index, address)| Some((index, table.find(address)?)))
            .collect()
    }

    /// Where the pointers and the images among its arguments lead, each with the argument's index.
    pub(crate) fn addresses<'a>(
        &'a self,
        arguments: &'a [Argument],
    ) -> impl Iterator<Item = (u32, Address)> + 'a {
        let typed = self.signature().parameters.iter().zip(arguments);
        (0..).zip(typed).filter_map(|(index, pair)| match pair {
            (Parameter::Pointer, Argument::Bytes(bytes)) => {
                Some((index, Address(u64::from_ne_bytes(*bytes.first_chunk()?))))
            }
            (_, Argument::Image(Some(image))) => Some((index, image.start)),
            _ => None,
        })
    }
}
