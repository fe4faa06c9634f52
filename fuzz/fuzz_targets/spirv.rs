//! Parses, lowers and briefly runs any bytes as a module.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/exec/tests/compiled/device.rs"]
mod device;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    device::exercise(bytes);
});
