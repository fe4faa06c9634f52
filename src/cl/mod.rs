//! The part of OpenCL that Intel's libraries use as their compiler.
//!
//! oneMKL and oneDNN look for the OpenCL device that matches their Level Zero device, build OpenCL C
//! on it, and give the program's binary to `zeModuleCreate`. So our platform has devices, contexts
//! and programs, and refuses all else.
//!
//! `loader` adds the platform to those of the application's own ICD loader. From then on, that
//! loader reaches the other files through the table in `dispatch`, to which each handle points.

pub use loader::show_platform_to_onemkl;

mod abi;
mod build;
mod call;
mod context;
mod device;
mod dispatch;
mod handles;
mod info;
mod loader;
mod platform;
mod program;
