//! Runs the files under `tests/filetests`. Each has a `; run:` line that names passes, a function,
//! and then, after a line of `; expect:`, what the passes make of it.
//!
//! Besides the passes there are `shapes` and `vcode`, which must come last, and give those forms. A
//! function that does not parse or verify gives its error.
//!
//! `ZEMOCK_TEST_BLESS=1 cargo test -p zemock-ir` rewrites what the files expect.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use zemock_ir::analysis::{LaneMode, Loops};
use zemock_ir::{passes, text, vcode, verify};

const SEPARATOR: &str = "; expect:\n";

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().expect("a folder").map(|entry| entry.expect("an entry").path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn run(input: &str) -> Result<String, Box<dyn Error>> {
    let names = input.lines().find_map(|line| line.strip_prefix("; run:")).expect("a `run` line");
    let mut f = text::parse(input)?;
    verify(&f)?;
    for name in names.split_whitespace() {
        if let "shapes" | "vcode" = name {
            let loops = Loops::new(&mut f)?;
            return Ok(match name {
                "shapes" => text::with_shapes(&f, &loops, LaneMode::Rows)?,
                _ => vcode::build(&f, &loops, LaneMode::Rows, vcode::Purpose::Run)?.to_string(),
            });
        }
        assert!(passes::run_by_name(&mut f, name)?, "there is no pass named {name}");
    }
    let printed = f.to_string();
    assert_eq!(text::parse(&printed)?.to_string(), printed, "the output does not round-trip");
    Ok(printed)
}

#[test]
fn files_give_what_they_expect() {
    let files = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests"));
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for path in files {
        let text = fs::read_to_string(&path).unwrap();
        let (input, expected) = text.split_once(SEPARATOR).unwrap_or((&text, ""));
        let output = run(input).unwrap_or_else(|error| format!("error: {error}\n"));
        if std::env::var_os("ZEMOCK_TEST_BLESS").is_some() {
            fs::write(&path, format!("{input}{SEPARATOR}{output}")).unwrap();
        } else if output != expected {
            failures.push(format!("{} gives:\n{output}", path.display()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
