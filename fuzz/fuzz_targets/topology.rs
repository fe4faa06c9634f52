//! Reads any text as a topology, and then as the variables and fault rules that go with one.
//!
//! NUL separates the parts: the file, the rules, and a value for each variable.

#![no_main]

#[path = "../../crates/topology/tests/exercise/mod.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::exercise(&String::from_utf8_lossy(bytes));
});
