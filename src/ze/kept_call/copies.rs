//! Copies of what a call's arguments point to, since the caller may change that once it returns.

use std::sync::atomic::AtomicU64;

use zemock_exec::Parameter as Declared;

use crate::ffi::prelude::*;

/// Far above any pattern, or any array of events.
const MAX_SIZE: usize = 1 << 24;

/// What the copies live in.
#[derive(Default)]
pub struct Copies {
    /// Atomic, since a call that is made again may write its result here.
    buffers: Vec<Box<[AtomicU64]>>,
    kernels: Vec<ze_kernel_handle_t>,
}

impl Copies {
    /// Gives the address of the copy. Null stays null, for the call to refuse when it is made.
    ///
    /// # Safety
    /// `start` is null, or the address of `count` values.
    pub unsafe fn of_array<T>(&mut self, start: usize, count: usize) -> Result<usize> {
        let size = count.saturating_mul(size_of::<T>());
        ensure!(
            size <= MAX_SIZE,
            InvalidSize,
            "an argument has {size} bytes, and at most {MAX_SIZE} can be kept"
        );
        if start == 0 {
            return Ok(0);
        }
        let buffer: Box<[AtomicU64]> = (0..=size / size_of::<u64>()).map(|_| 0.into()).collect();
        self.buffers.push(buffer);
        let copy = self.buffers[self.buffers.len() - 1].as_ptr().cast::<u8>().cast_mut();
        // SAFETY: the caller's contract, and the buffer is larger.
        unsafe { copy.copy_from(start as *const u8, size) };
        Ok(copy.expose_provenance())
    }

    pub fn of<T>(&mut self, values: &[T]) -> Result<usize> {
        // SAFETY: it is a slice.
        unsafe { self.of_array::<T>(values.as_ptr().expose_provenance(), values.len()) }
    }

    /// The handle of a kernel of our own, which keeps these arguments and this group size.
    pub fn of_kernel(&mut self, twin: Kernel) -> Result<ze_kernel_handle_t> {
        handles::create::<Kernel>(twin).inspect(|&handle| self.kernels.push(handle))
    }

    /// An array of pointers to a kernel's arguments, and the arguments too.
    ///
    /// # Safety
    /// `start` is as `zeCommandListAppendLaunchKernelWithArguments` demands for this kernel.
    pub unsafe fn of_arguments(&mut self, kernel: &Kernel, start: usize) -> Result<usize> {
        let parameters = &kernel.signature().parameters;
        // SAFETY: the caller's contract.
        let given = unsafe { slice(start as *const usize, parameters.len(), "pArguments") }?;
        let copy = |(parameter, &address): (&Declared, &usize)| {
            let size = match *parameter {
                Declared::Value { size } => size as usize,
                _ => size_of::<usize>(),
            };
            // SAFETY: the caller's contract.
            unsafe { self.of_array::<u8>(address, size) }
        };
        let addresses = parameters.iter().zip(given).map(copy).collect::<Result<Vec<_>>>()?;
        self.of(&addresses)
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        // A visitor may have destroyed one, and its slot is then stale.
        self.kernels.iter().for_each(|&kernel| _ = handles::destroy::<Kernel>(kernel));
    }
}
