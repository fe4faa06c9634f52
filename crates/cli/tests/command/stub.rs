//! The stub that `zemock run` preloads, which opens the library only in processes that call it.

use std::collections::BTreeSet;

use zemock_testkit::{library, or_skip, program};

use crate::{User, assert_refused, outcome, printed};

const CLIENT: &str = "crates/cli/tests/command/client.c";

#[test]
fn it_has_every_export_of_the_library_and_needs_only_libc() {
    let Some(_) = or_skip(program(&["nm"])) else { return };
    let user = User::new();
    let names = |start: &str| {
        let script = format!(r#"{start} sh -c 'nm -D --defined-only -j "$LD_PRELOAD"'"#);
        let listing = printed(user.shell(&script).env("LIBRARY", library()));
        BTreeSet::from_iter(listing.lines().map(str::to_owned))
    };
    let mut wanted = names("LD_PRELOAD=$LIBRARY");
    assert!(wanted.remove("zemock_attach_stub") && wanted.remove("zemock_checkpoint"));
    assert_eq!(names(r#""$ZEMOCK" run --no-sysfs"#), wanted);
    assert!(names(r#""$ZEMOCK" run"#).is_superset(&wanted));

    let dynamic = printed(&mut user.zemock(&["run", "sh", "-c", r#"objdump -p "$LD_PRELOAD""#]));
    let needed = dynamic.lines().filter_map(|line| line.trim().strip_prefix("NEEDED"));
    let others = needed.map(str::trim).filter(|name| !name.starts_with("ld-linux"));
    assert_eq!(Vec::from_iter(others), ["libc.so.6"]);
}

#[test]
fn a_process_that_uses_no_gpu_never_opens_the_library() {
    for options in ["--check", "--no-sysfs"] {
        let maps = printed(&mut User::new().zemock(&["run", options, "cat", "/proc/self/maps"]));
        assert!(maps.contains("/libzemock-") && !maps.contains("/libzemock.so"), "{maps}");
    }
}

#[test]
fn the_first_call_of_a_function_keeps_its_arguments() {
    let source = "crates/cli/tests/command/first_calls.c";
    let Some(user) = User::new().with_program(&["cc"], &["-lOpenCL", "-ldl"], source) else {
        return;
    };
    // A C library that comes first has the `dlsym` that the program calls.
    for (preload, opened) in [("", 1), ("libc.so.6", 0)] {
        let mut command = user.zemock(&["run", "./first_calls"]);
        let run = outcome(command.env("LD_PRELOAD", preload).env("ZEMOCK_LOG", "zesPerf*"));
        assert_eq!(run.stdout, format!("linked 1, opened {opened}, fill 42\n"), "{run:?}");
        assert!(run.stderr.contains("37.5"), "{run:?}");
    }
}

#[test]
fn a_library_that_has_gone_ends_the_process_with_the_cause() {
    let Some(user) = User::new().with_program(&["cc"], &[], CLIENT) else { return };
    let script = r#"rm "${LD_PRELOAD%/*}/libzemock.so"; ./client"#;
    assert_refused(
        &mut user.zemock(&["run", "sh", "-c", script]),
        125,
        "libzemock.so: cannot open",
    );
}

#[test]
fn a_child_that_asks_for_hardware_does_not_pass_on_the_mock() {
    let Some(user) = User::new().with_program(&["cc"], &[], CLIENT) else { return };
    let run = outcome(&mut user.zemock(&["run", "env", "ZEMOCK_HARDWARE=/none.so", "./client"]));
    assert!(run.code != Some(0) && run.stderr.contains("ZEMOCK_HARDWARE is set, but"), "{run:?}");
}
