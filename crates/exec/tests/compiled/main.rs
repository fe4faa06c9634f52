//! Kernels compiled from SPIR-V, through the front end and every tier of the executor.

mod assembly;
mod cases;
mod cooperative;
mod device;
#[path = "../common/generator.rs"]
mod generator;
mod imported;
#[path = "../common/launches.rs"]
mod launches;
mod linking;
#[path = "../common/log.rs"]
mod log;
mod matrix;
mod matrix_calls;
mod mistakes;
mod mutation;
mod native;
mod observer;
mod operations;
mod optimised;
mod overruns;
mod random;
mod text;
mod tiers;
mod toolchain;
mod vectors;
