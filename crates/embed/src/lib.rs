//! Embeds the shared library that cargo built for a dependency.
//!
//! Cargo installs no libraries, and stable cargo does not tell a crate where a dependency's cdylib is. It does tell
//! rustc where the rlib is, the same compilation wrote the cdylib beside it, and a procedural macro runs inside rustc.
//! So the library is compiled once, and cargo's own freshness rules keep the embedded copy current.

use proc_macro::{Literal, TokenStream};
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;

/// `cdylib!(name)` is `(&[u8], &str)`: the cdylib of the dependency `name`, and a hash of it.
///
/// Both are empty where no program comes out, as in `cargo check` or an editor.
#[proc_macro]
pub fn cdylib(name: TokenStream) -> TokenStream {
    let code = expand(&name.to_string())
        .unwrap_or_else(|why| format!("compile_error!({})", Literal::string(&why)));
    code.parse().expect("the code is a tuple or a macro call")
}

fn expand(name: &str) -> Result<String, String> {
    let arguments: Vec<_> =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let links = |argument: &String| {
        argument.strip_prefix("--emit=").is_some_and(|kinds| kinds.contains("link"))
    };
    if !arguments.iter().any(links) {
        return Ok(r#"(&[], "")"#.to_owned());
    }
    let prefix = format!("{name}=");
    let rlib = arguments
        .windows(2)
        .filter(|pair| pair[0] == "--extern")
        .find_map(|pair| pair[1].strip_prefix(&prefix));
    let path = PathBuf::from(rlib.ok_or(format!("rustc was given no dependency named {name}"))?)
        .with_extension("so");
    let bytes = std::fs::read(&path)
        .map_err(|error| format!("cannot embed {}: {error}", path.display()))?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    Ok(format!(
        r#"(include_bytes!({}), "{:016x}")"#,
        Literal::string(&path.to_string_lossy()),
        hasher.finish()
    ))
}
