//! The build flags that change what a module does. Intel's compiler ignores those that it does not
//! know, and the rest only tune its machine code.

use zemock_abi::ZE_DEVICE_MODULE_FLAG_FP64;
use zemock_spirv::{Exports, FloatUse};

use super::Input;
use crate::device::Device;
use crate::error::Result;

/// A thread's registers, unless a kernel asks for others.
pub const USUAL_REGISTERS: u32 = 128;
/// With this many, an EU holds half of its threads.
pub const LARGE_REGISTERS: u32 = 256;

/// The compiler takes most flags after any of these.
const PREFIXES: [&str; 6] = ["-ze-intel-", "-ze-opt-", "-ze-", "-cl-intel-", "-cl-", "-"];

/// Those of all the inputs of a module, which Intel's driver joins.
#[derive(Default)]
pub struct BuildFlags(Vec<String>);

impl BuildFlags {
    pub fn of(inputs: &[Input]) -> Self {
        Self(inputs.iter().flat_map(|input| words(&input.flags)).collect())
    }

    pub fn exports(&self) -> Exports {
        Exports {
            functions: self.has("library-compilation"),
            variables: self.has("take-global-address"),
        }
    }

    /// Intel's driver knows one spelling, which decides the code for a variable that is not found.
    pub fn driver_exports_variables(&self) -> bool {
        self.has_exactly("-ze-take-global-address")
    }

    pub fn optimises(&self) -> bool {
        !self.has("opt-disable")
    }

    pub fn has_large_buffers(&self) -> bool {
        self.has("greater-than-4GB-buffer-required")
    }

    /// The most that code may do with doubles on a device.
    pub fn doubles(&self, device: &Device) -> FloatUse {
        let has_them = device.properties.moduleFlags & ZE_DEVICE_MODULE_FLAG_FP64 != 0;
        let emulates = |flag| device.properties.fp64Emulation && self.has(flag);
        if has_them || emulates("fp64-gen-emu") {
            FloatUse::Arithmetic
        } else if emulates("fp64-gen-conv-emu") {
            FloatUse::Conversions
        } else {
            FloatUse::None
        }
    }

    /// Whether a kernel that does more with doubles fails its launches, and not its module.
    pub fn poisons_doubles(&self) -> bool {
        self.has("poison-unsupported-fp64-kernels")
    }

    /// The registers that a kernel asks for, in the compiler's order of precedence. An annotation of
    /// the kernel may state `threads_per_eu`.
    pub fn registers(&self, kernel: &str, threads_per_eu: Option<u32>) -> Option<u32> {
        let for_threads = |count| match count {
            4 => Some(LARGE_REGISTERS),
            8 => Some(USUAL_REGISTERS),
            _ => None,
        };
        let last_number = |name| self.values(name).last()?.parse().ok();
        let names_kernel = |name| self.values(name).any(|part| kernel.contains(part));
        // The driver turns this one spelling into `-cl-intel-256-GRF-per-thread`.
        let is_translated = self.has_exactly("-ze-opt-large-register-file");
        let is_large = self.has("large-register-file");
        let choices = [
            threads_per_eu.and_then(for_threads),
            names_kernel("regular-grf-kernel").then_some(USUAL_REGISTERS),
            names_kernel("large-grf-kernel").then_some(LARGE_REGISTERS),
            last_number("reqd-eu-thread-count").and_then(for_threads),
            last_number("exp-register-file-size"),
            (is_large && !is_translated).then_some(LARGE_REGISTERS),
            self.has("128-GRF-per-thread").then_some(USUAL_REGISTERS),
            (is_large || self.has("256-GRF-per-thread")).then_some(LARGE_REGISTERS),
            (self.has("vc-codegen") && self.has("doubleGRF")).then_some(LARGE_REGISTERS),
            self.has("512-GRF-per-thread").then_some(512),
        ];
        choices.into_iter().flatten().next()
    }

    /// The flags that the compiler refuses for a device.
    pub fn check(&self, device: &Device) -> Result<()> {
        card_rule!(
            !self.has("512-GRF-per-thread") || device.properties.registerFileSizes.contains(&512),
            BuildFailure,
            "the build flags ask for 512 registers, which the device does not have"
        );
        Ok(())
    }

    fn has_exactly(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word == flag)
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|word| is_flag(word, name))
    }

    /// A value follows an equals sign, or is the next word.
    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(move |(index, word)| match word.split_once('=') {
            Some((flag, value)) => is_flag(flag, name).then_some(value),
            None => self.0.get(index + 1).filter(|_| is_flag(word, name)).map(String::as_str),
        })
    }
}

/// What Intel's driver checks in the flags of a descriptor, before any compiler runs.
pub fn check_register_file_size(flags: &[u8], device: &Device) -> Result<()> {
    const FLAG: &str = "-ze-exp-register-file-size=";
    let flags = BuildFlags(words(flags));
    let Some(size) = flags.0.iter().find_map(|word| word.strip_prefix(FLAG)) else { return Ok(()) };
    for other in ["-ze-opt-large-register-file", "-ze-intel-enable-auto-large-GRF-mode"] {
        card_rule!(
            !flags.has_exactly(other),
            InvalidArgument,
            "{FLAG}{size} conflicts with {other}"
        );
    }
    let offered = &device.properties.registerFileSizes;
    card_rule!(
        size.parse().is_ok_and(|size| offered.contains(&size)),
        InvalidArgument,
        "{FLAG}{size} is not among the device's sizes, {offered:?}"
    );
    Ok(())
}

/// A zebin ends its flags with a terminator.
fn words(flags: &[u8]) -> Vec<String> {
    let words = flags.split(|byte| byte.is_ascii_whitespace() || *byte == 0);
    words.filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).into_owned()).collect()
}

fn is_flag(word: &str, name: &str) -> bool {
    word.strip_suffix(name).is_some_and(|prefix| PREFIXES.contains(&prefix))
}
