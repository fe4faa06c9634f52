//! Turns the mangled C++ names of kernels and stack frames into short readable ones.

const MAX_NAME: usize = 400;

/// A C++ name without its parameters. SYCL names a kernel by the type information of its class.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let plain = symbol.and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or(name.into());
    let plain = plain.trim_start_matches("typeinfo name for ").replace("sycl::_V1::", "sycl::");
    match plain.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("{}...", &plain[..end]),
        None => plain,
    }
}
