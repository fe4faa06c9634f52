mod cases;
mod device;
mod linking;
#[path = "../common/log.rs"]
mod log;
mod mutation;
mod native;
mod observer;
mod optimised;
mod overruns;
mod random;
mod toolchain;
mod tunings;
