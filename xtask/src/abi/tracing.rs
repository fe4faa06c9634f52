//! Writes what the tracing layer needs beyond the list of functions: the name under which each
//! function's callbacks are registered, and the order of the table of callbacks.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use super::header::Header;
use super::read;
use super::tables::fields;

pub fn emit(tree: &Path, header: &Header) -> Result<String> {
    let mut out = String::from(
        "/// Hands a macro each function that can be traced, with the one that registers its callbacks.\n\
         #[macro_export]\n\
         macro_rules! for_each_registration { ($then:ident) => { $then! {\n",
    );
    for function in &header.functions {
        if let Some(registration) = registration(&function.name) {
            writeln!(out, "    {}: {registration},", function.name)?;
        }
    }
    out += "} } }\n\n\
            /// Hands a macro the functions of `ze_callbacks_t`, in its order. It is frozen at API 1.0.\n\
            #[macro_export]\n\
            macro_rules! for_each_core_callback { ($then:ident) => { $then! {\n";
    let source = read(&tree.join("include/ze_api.h"))?;
    for (group, _) in fields(&source, "ze_callbacks_t")? {
        for (callback, _) in fields(&source, &group)? {
            let name = callback.trim_start_matches("ze_pfn").trim_end_matches("Cb_t");
            writeln!(out, "    ze{name}")?;
        }
    }
    Ok(out + "} } }\n")
}

/// The layer traces the core and runtime APIs, and neither sysman nor the tools.
pub fn registration(function: &str) -> Option<String> {
    let (api, name) = function.split_at(function.find(char::is_uppercase)?);
    matches!(api, "ze" | "zer").then(|| format!("zelTracer{name}RegisterCallback"))
}
