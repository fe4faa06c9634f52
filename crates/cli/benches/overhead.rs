//! Measures what `zemock run` costs programs that use no GPU, with the tree in `/sys` and without.
//! An empty library shows the least that any preload costs.
//!
//!     cargo bench -p zemock --bench overhead
#![allow(clippy::print_stdout)]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 31;
/// Each is a shell script, which finds the repository in `$0`.
const WORKLOADS: [(&str, &str); 5] = [
    ("`cc -O2` on 250 lines", r#"cc -O2 -c "$0/crates/cli/tests/command/paths.c" -o out"#),
    (
        "the same ten times",
        r#"for i in 0 1 2 3 4 5 6 7 8 9; do cc -O2 -c "$0/crates/cli/tests/command/paths.c" -o out; done"#,
    ),
    ("`c++` on the standard headers", "echo '#include <regex>' | c++ -x c++ -c - -o out"),
    (
        "a shell that tests and reads files",
        "i=0; while [ $i -lt 30000 ]; do [ -e none$i ] || read line </etc/passwd >/dev/null; i=$((i + 1)); done",
    ),
    (
        "a shell that only starts `cat`",
        "i=0; while [ $i -lt 300 ]; do cat /etc/passwd; i=$((i + 1)); done",
    ),
];

fn main() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let with_tree = [env!("CARGO_BIN_EXE_zemock"), "run", "-t", "aurora", "sh"];
    let without_tree = [with_tree[0], "run", "-t", "aurora", "--no-sysfs", "sh"];
    let empty = folder.path().join("empty.so");
    let mut cc = Command::new("cc");
    cc.args([
        "-shared",
        "-nostdlib",
        "-Wl,-z,noseparate-code,-z,norelro",
        "-xc",
        "/dev/null",
        "-o",
    ]);
    assert!(cc.arg(&empty).status().expect("cc starts").success());
    let ways =
        [(&["sh"][..], None), (&["sh"], Some(&empty)), (&without_tree, None), (&with_tree, None)];

    println!("| Workload | Alone | With an empty preload | With `--no-sysfs` | With the tree |");
    println!("|---|--:|--:|--:|--:|");
    for (name, script) in WORKLOADS {
        let seconds = |(start, preload): (&[&str], Option<&PathBuf>)| {
            let mut command = Command::new(start[0]);
            command.args(&start[1..]).args(["-c", script]).arg(&repository).current_dir(&folder);
            command.env_remove("LD_LIBRARY_PATH").stdout(Stdio::null()).stderr(Stdio::null());
            command.envs(preload.map(|library| ("LD_PRELOAD", library)));
            let began = Instant::now();
            assert!(command.status().expect("it starts").success(), "{command:?}");
            began.elapsed().as_secs_f64()
        };
        // In turns, so that a busy machine slows them alike.
        let rounds = [(); ROUNDS].map(|()| ways.map(seconds));
        let median = |value: fn([f64; 4]) -> f64| {
            let mut values = rounds.map(value);
            values.sort_by(f64::total_cmp);
            values[ROUNDS / 2]
        };
        println!(
            "| {name} | {:.0} ms | {:.3} | {:.3} | {:.3} |",
            median(|[alone, ..]| alone * 1e3),
            median(|[alone, empty, ..]| empty / alone),
            median(|[alone, _, without, _]| without / alone),
            median(|[alone, .., with]| with / alone),
        );
    }
}
