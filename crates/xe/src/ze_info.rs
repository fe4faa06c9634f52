//! The section `.ze_info` of a zebin, in which the compiler describes each kernel.
//!
//! It is YAML with one fixed layout, and megabytes long in a large program. Two facts are needed of
//! it, so its lines are scanned and no tree is built.

use std::collections::HashMap;

/// What the compiler has chosen for a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExecutionEnvironment {
    /// The size of its sub-groups.
    pub simd_size: Option<u32>,
    /// The registers of each thread.
    pub grf_count: Option<u32>,
}

/// By the name of the kernel.
pub fn execution_environments(ze_info: &[u8]) -> HashMap<String, ExecutionEnvironment> {
    let mut kernels: Vec<(String, ExecutionEnvironment)> = Vec::new();
    let number = |text: &[u8]| str::from_utf8(text.trim_ascii()).ok()?.parse().ok();
    let lines =
        ze_info.split(|&byte| byte == b'\n').skip_while(|line| !line.starts_with(b"kernels:"));
    for line in lines.skip(1).take_while(|line| line.starts_with(b" ")) {
        if let Some(name) = line.strip_prefix(b"  - name:") {
            let name = String::from_utf8_lossy(name.trim_ascii());
            kernels.push((name.trim_matches('\'').to_owned(), ExecutionEnvironment::default()));
        } else if let Some((_, kernel)) = kernels.last_mut() {
            if let Some(size) = line.strip_prefix(b"      simd_size:") {
                kernel.simd_size = number(size);
            } else if let Some(count) = line.strip_prefix(b"      grf_count:") {
                kernel.grf_count = number(count);
            }
        }
    }
    kernels.into_iter().collect()
}
