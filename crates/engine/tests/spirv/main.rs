mod cases;
mod device;
mod linking;
mod mutation;
mod random;
mod toolchain;
