//! Hosts where little can be written.

use std::fs;
use std::io::Write;

use crate::{User, assert_refused, outcome, printed};

/// Allocates and fills on a named node, and prints the two result codes.
const WORK: &str = r#"printf 'allocate\nfill\n' | "$ZEMOCK" run --node "survive-$$" --check --suppress leak ./worker"#;

fn with_worker() -> Option<User> {
    User::new().with_program(&["cc"], &[], "crates/cli/tests/command/worker.c")
}

/// Makes these folders read-only for one script, if the host lets users have mounts of their own.
fn read_only(user: &User, folders: &str, script: &str) -> Option<std::process::Command> {
    let within = |script: &str| {
        let mounts = format!(
            r#"for it in {folders}; do mount --rbind "$it" "$it" && mount -o remount,bind,ro "$it" || exit; done"#
        );
        let mut command = user.shell(r#"exec unshare -rm sh -c "$0""#);
        command.arg(format!("{mounts}; {script}"));
        command
    };
    let probe = outcome(&mut within("true"));
    if probe.code != Some(0) {
        // Containers often forbid it, and no package can change that.
        let _ =
            writeln!(std::io::stderr(), "skipped a test of mounts: {}", probe.stderr.trim_end());
        return None;
    }
    Some(within(script))
}

#[test]
fn a_read_only_home_and_dev_shm_do_not_matter() {
    let Some(user) = with_worker() else { return };
    fs::create_dir(user.path("home")).unwrap();
    let script = format!("export HOME=$HOME/home; {WORK}");
    let Some(mut run) = read_only(&user, "home /dev/shm", &script) else { return };
    assert_eq!(printed(&mut run), "0\n0\n");
    assert_eq!(fs::read_dir(user.path("home")).unwrap().count(), 0);
}

#[test]
fn with_no_folder_to_write_to_the_refusal_says_what_to_set() {
    let Some(user) = with_worker() else { return };
    let Some(mut run) = read_only(&user, "$HOME /tmp /var/tmp /dev/shm", WORK) else { return };
    assert_refused(&mut run, 125, "set XDG_CACHE_HOME");
}

#[test]
fn a_limit_on_file_size_is_a_refusal_and_not_a_signal() {
    let user = User::new();
    assert_refused(&mut user.shell(r#"ulimit -f 8; "$ZEMOCK" run true"#), 125, "ulimit -f");
}
