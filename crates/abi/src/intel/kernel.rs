//! Intel's links for modules and kernels.

use std::ffi::c_void;

use crate::*;

/// The links by which Intel's OpenCL runtime gives a module LLVM bitcode, and headers.
pub const INTERNAL_MODULE_LINKS: [u32; 2] = [0x51000, 0x51001];

link!(zex_kernel_register_file_size_exp_t = 0x30012 { registerFileSize: u32, });
