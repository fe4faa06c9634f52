//! Measures zemock against other ways to do the same work. `docs/performance.md` gives the method.
//!
//!     cargo bench --bench compare [-- [kernels] [matrices] [libraries] [machine_code] [api] [start]]
#![allow(clippy::print_stdout)]

mod api;
mod chart;
mod kernels;
mod libraries;
mod machine_code;
mod matrices;
mod sample;

use std::path::{Path, PathBuf};

use zemock_testkit::Cache;

const CACHE: Cache = Cache(env!("CARGO_TARGET_TMPDIR"));

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/compare").join(name)
}

/// Cargo builds it beside this executable.
fn library() -> PathBuf {
    std::env::current_exe().expect("this program has a path").with_file_name("libzemock.so")
}

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    for (name, run) in [
        ("kernels", kernels::run as fn() -> _),
        ("matrices", matrices::run),
        ("libraries", libraries::run),
        ("machine_code", machine_code::run),
        ("api", api::run),
        ("start", api::start_up),
    ] {
        if (chosen.is_empty() || chosen.iter().any(|it| it == name))
            && let Err(missing) = run()
        {
            println!("\nSkipped {name}: {}", missing.skip_reason());
        }
    }
}
