//! What `--report` and `--trace` do to the files that they are given.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use serde_json::Value;

use crate::statuses::with_ending;
use crate::{User, assert_refused, outcome, printed};

/// Each way to name an output: a script that the file's name and then a program are to follow.
const LAUNCHERS: [&str; 4] = [
    r#""$ZEMOCK" run --report="#,
    r#""$ZEMOCK" run --trace="#,
    r#"eval "$("$ZEMOCK" env)"; ZEMOCK_REPORT="#,
    r#"eval "$("$ZEMOCK" env)"; ZEMOCK_TRACE="#,
];

/// It is exactly one JSON document, which names the program.
#[track_caller]
fn assert_whole(text: &str) {
    assert!(serde_json::from_str::<Value>(text).is_ok() && text.contains("\"ending\""), "{text}");
}

fn read(user: &User, name: &str) -> String {
    fs::read_to_string(user.path(name)).expect("the file is text")
}

#[test]
fn programs_and_inputs_are_spared() {
    let Some(user) = with_ending() else { return };
    let files = "cp ending elf; chmod -x elf; echo '#!/bin/sh' > script; echo '[ -f x ]' > plain; \
        chmod +x plain; ln -s plain link; \"$ZEMOCK\" topologies max1550 > node.toml";
    printed(&mut user.shell(files));
    for start in LAUNCHERS {
        for file in ["elf", "script", "plain", "link", "node.toml"] {
            let before = fs::read(user.path(file)).unwrap();
            let script = format!("export ZEMOCK_TOPOLOGY=node.toml; {start}{file} ./ending");
            let run = outcome(&mut user.shell(&script));
            assert!(run.code != Some(0) && run.stderr.contains(": it is "), "{script}: {run:?}");
            assert_eq!(fs::read(user.path(file)).unwrap(), before, "{script}");
        }
    }
    assert_refused(&mut user.zemock(&["run", "--report", "plain", "./plain"]), 125, "the program");
}

#[test]
fn a_refused_run_truncates_nothing() {
    let Some(user) = with_ending() else { return };
    user.write("kept", "text");
    for (rest, code) in [
        ("--trace no/t true", 125),
        ("--trace kept true", 125),
        ("--suppress racy true", 125),
        ("./kept-not", 127),
        ("./closing", 126),
    ] {
        assert_refused(
            &mut user.shell(&format!(r#""$ZEMOCK" run --report kept {rest}"#)),
            code,
            "",
        );
        assert_eq!(read(&user, "kept"), "text", "{rest}");
    }
    let script = format!("{}kept ZEMOCK_SHUFFLE=x ./ending", LAUNCHERS[2]);
    assert_eq!((outcome(&mut user.shell(&script)).code, &*read(&user, "kept")), (Some(3), "text"));
}

#[test]
fn links_and_modes_stay_what_they_are() {
    for start in LAUNCHERS {
        let Some(user) = with_ending() else { return };
        let write = |name| printed(&mut user.shell(&format!("{start}{name} ./ending")));
        printed(&mut user.shell("ln -s new dangling"));
        write("dangling");
        assert_whole(&read(&user, "new"));

        // An earlier output is replaced even if, as on some file systems, it is executable.
        printed(&mut user.shell("ln new hard; seq 9999 >> new; chmod 700 new"));
        write("dangling");
        assert_whole(&read(&user, "hard"));
        let file = fs::metadata(user.path("new")).unwrap();
        assert!(user.path("dangling").is_symlink(), "{start}");
        assert_eq!((file.mode() & 0o777, file.nlink()), (0o700, 2), "{start}");
    }
}

#[test]
fn a_writable_file_needs_no_writable_folder() {
    let Some(user) = with_ending() else { return };
    // In a user namespace, permissions bind root too.
    let launcher = if rustix::process::geteuid().is_root() { "unshare --user" } else { "" };
    if outcome(&mut user.shell(&format!("{launcher} true"))).code != Some(0) {
        let _ =
            writeln!(std::io::stderr(), "skipped a test of permissions, which do not bind root");
        return;
    }
    printed(&mut user.shell("mkdir shut; touch shut/out; chmod 555 shut"));
    for start in LAUNCHERS {
        printed(
            user.shell(&format!(r#"{launcher} sh -c "$0""#))
                .arg(format!("{start}shut/out ./ending")),
        );
        assert_whole(&read(&user, "shut/out"));
    }
    printed(&mut user.shell("chmod 755 shut"));
}

#[test]
fn a_pipe_gets_one_document() {
    let Some(user) = with_ending() else { return };
    printed(&mut user.shell("mkfifo fifo"));
    let through_fifo = |script: String| {
        printed(&mut user.shell(&format!("cat fifo & ({script}) > printed 2>&1; wait")))
    };
    for start in LAUNCHERS {
        assert_whole(&through_fifo(format!("export ZEMOCK_CHECK=1; {start}fifo ./ending err")));
    }
    for start in &LAUNCHERS[..2] {
        let script = "--check sh -c './ending err; ./ending err _exit; kill -9 $$'";
        assert_whole(&through_fifo(format!("{start}fifo {script}")));
    }
    assert!(fs::metadata(user.path("fifo")).unwrap().file_type().is_fifo());
}

#[test]
fn an_output_that_is_standard_output_follows_what_was_printed() {
    let Some(user) = with_ending() else { return };
    for start in LAUNCHERS {
        printed(&mut user.shell(&format!("(echo first; {start}/proc/self/fd/1 ./ending) > out")));
        let text = read(&user, "out").replace("main handler destructor", "");
        assert_whole(text.strip_prefix("first\n").unwrap());
    }
}
