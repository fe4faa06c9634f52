//! The section `.ze_info` of a zebin, in which the compiler describes each kernel.
//!
//! It is YAML with one fixed layout, and megabytes long in a large program. One fact is needed of
//! it, so its lines are scanned and no tree is built.

use std::collections::HashMap;

/// The SIMD width that the compiler has chosen for each kernel, which is its sub-group size.
pub fn simd_sizes(ze_info: &[u8]) -> HashMap<String, u32> {
    let (mut sizes, mut kernel) = (HashMap::new(), None);
    let lines =
        ze_info.split(|&byte| byte == b'\n').skip_while(|line| !line.starts_with(b"kernels:"));
    for line in lines.skip(1).take_while(|line| line.starts_with(b" ")) {
        if let Some(name) = line.strip_prefix(b"  - name:") {
            kernel = Some(name.trim_ascii());
        } else if let Some(size) = line.strip_prefix(b"      simd_size:")
            && let Some(size) =
                str::from_utf8(size.trim_ascii()).ok().and_then(|it| it.parse().ok())
            && let Some(name) = kernel.take()
        {
            sizes.insert(String::from_utf8_lossy(name).trim_matches('\'').to_owned(), size);
        }
    }
    sizes
}
