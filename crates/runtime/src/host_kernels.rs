//! The functions that the application has registered as kernels, through `zemock.h`.

use std::sync::Arc;

use parking_lot::RwLock;
use zemock_exec::{Launch, Parameter, Signature};
use zemock_topology::glob_matches;

use crate::error::Result;

const MAX_ARGUMENTS: usize = 1024;
const MAX_ARGUMENT_SIZE: usize = 64 << 10;

/// Runs a whole launch of the kernel with the given name. An error continues a sentence that
/// begins with that name.
pub type HostFunction = Arc<dyn Fn(&str, &Launch) -> std::result::Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub struct HostKernel {
    pub signature: Signature,
    pub function: HostFunction,
}

struct Registration {
    pattern: String,
    sizes: Option<Vec<usize>>,
    function: HostFunction,
}

#[derive(Default)]
pub struct HostKernels(RwLock<Vec<Registration>>);

impl HostKernels {
    pub fn register(
        &self,
        pattern: &str,
        sizes: Option<&[usize]>,
        function: HostFunction,
    ) -> Result<()> {
        let within_limits = |sizes: &[usize]| {
            sizes.len() <= MAX_ARGUMENTS
                && sizes.iter().all(|size| (1..=MAX_ARGUMENT_SIZE).contains(size))
        };
        ensure!(
            sizes.is_none_or(within_limits),
            InvalidSize,
            "a kernel has at most {MAX_ARGUMENTS} arguments, of 1 to {MAX_ARGUMENT_SIZE} bytes each"
        );
        let mut registry = self.0.write();
        registry.retain(|earlier| earlier.pattern != pattern);
        registry.push(Registration {
            pattern: pattern.into(),
            sizes: sizes.map(<[_]>::to_vec),
            function,
        });
        Ok(())
    }

    /// The registered kernel for `name`, which replaces `original` or else is a new one.
    pub fn find(&self, name: &str, original: Option<&Signature>) -> Result<Option<HostKernel>> {
        let registry = self.0.read();
        let mut matching = registry.iter().rev().filter(|entry| glob_matches(&entry.pattern, name));
        let Some(entry) = matching.find(|entry| original.is_some() || entry.sizes.is_some()) else {
            return Ok(None);
        };
        let signature = original.cloned().unwrap_or_else(|| {
            let sizes = entry.sizes.iter().flatten();
            let parameters = sizes.map(|&size| Parameter::Value { size: size as u32 }).collect();
            Signature { name: name.into(), parameters, ..Signature::default() }
        });
        let size = |parameter: &Parameter| match *parameter {
            Parameter::Value { size } => size as usize,
            _ => size_of::<u64>(),
        };
        let actual: Vec<_> = signature.parameters.iter().map(size).collect();
        if let Some(sizes) = &entry.sizes {
            ensure!(
                *sizes == actual,
                BuildFailure,
                "kernel {name} has arguments of {actual:?} bytes, and the function registered for {:?} takes {sizes:?}",
                entry.pattern
            );
        }
        Ok(Some(HostKernel { signature, function: entry.function.clone() }))
    }
}
