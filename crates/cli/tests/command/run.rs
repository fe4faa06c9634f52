//! `run` as a parent: arguments, statuses, signals and refusals.

use crate::{User, assert_refused, outcome, printed};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

/// Runs a script under zemock, and returns once it has printed a line.
fn started(user: &User, script: &str) -> Child {
    let mut command = user.zemock(&["run", "sh", "-c", script]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("it starts");
    BufReader::new(child.stdout.as_mut().expect("a pipe"))
        .read_line(&mut String::new())
        .expect("a line");
    child
}

#[test]
fn arguments_input_and_status_pass_through() {
    let user = User::new();
    assert_eq!(
        printed(&mut user.zemock(&["run", "printf", "%s|", "-t", "--help", "--", ""])),
        "-t|--help|--||"
    );
    assert_eq!(printed(&mut user.shell(r#"echo in | "$ZEMOCK" run -- cat"#)), "in\n");
    assert_eq!(outcome(&mut user.zemock(&["run", "--", "sh", "-c", "exit 7"])).code, Some(7));
}

#[test]
fn a_program_that_never_initialises_is_pointed_out() {
    let run = outcome(&mut User::new().zemock(&["run", "true"]));
    assert!(
        run.code == Some(0) && run.stderr.starts_with(r#"zemock: "true" never reached"#),
        "{run:?}"
    );
}

#[test]
fn it_dies_of_the_signal_that_killed_the_program() {
    let user = User::new();
    for signal in [Signal::TERM, Signal::SEGV, Signal::PIPE, Signal::KILL] {
        let script = format!("ulimit -c 0; kill -{} $$", signal.as_raw());
        let status = user.zemock(&["run", "sh", "-c", &script]).status().unwrap();
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal.as_raw()), false));
    }
}

#[test]
fn signals_reach_the_program() {
    let user = User::new();
    for signal in [Signal::TERM, Signal::USR1, Signal::ALARM] {
        let mut zemock = started(
            &user,
            &format!("trap 'exit 42' {}; echo; while :; do sleep 0.01; done", signal.as_raw()),
        );
        kill_process(Pid::from_child(&zemock), signal).unwrap();
        assert_eq!(zemock.wait().unwrap().code(), Some(42));
    }
}

#[test]
fn the_program_does_not_outlive_a_killed_zemock() {
    let user = User::new();
    let mut zemock = started(&user, "echo; read line; echo survived");
    let input = zemock.stdin.take();
    zemock.kill().unwrap();
    zemock.wait().unwrap();
    drop(input);
    let mut rest = String::new();
    zemock.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "");
}

#[test]
fn the_program_inherits_signal_settings_unchanged() {
    let user = User::new();
    for signals in ["--ignore-signal=HUP,CHLD,PIPE --block-signal=USR2", "--default-signal"] {
        let settings = |prefix| {
            // A sweep drops the program's output, and then refuses it for making no call.
            let copy = "cp --no-preserve=mode --remove-destination /proc/self/status seen";
            outcome(&mut user.shell(&format!("rm -f seen; exec env {signals} {prefix} {copy}")));
            printed(&mut user.shell("grep '^Sig[BI]' seen"))
        };
        assert_eq!(settings(r#""$ZEMOCK" run"#), settings(""));
        assert_eq!(settings(r#""$ZEMOCK" sweep"#), settings(""));
    }
}

#[test]
fn a_relative_topology_becomes_absolute() {
    let user = User::new();
    user.write("a b:c", "version = 1\ndriver.device.model = 'npu'");
    let seen = printed(&mut user.zemock(&["run", "-t", "a b:c", "printenv", "ZEMOCK_TOPOLOGY"]));
    assert_eq!(seen, format!("{}\n", user.path("a b:c").display()));
}

#[test]
fn nothing_runs_after_a_refusal() {
    let user = User::new();
    user.write(
        "typo.toml",
        "version = 1\n[[driver]]\n[[driver.device]]\nmodel = 'max1550'\ntils = 4",
    );
    let run = |options: &[&str]| user.zemock(&[&["run"], options, &["echo", "ran"]].concat());
    assert_refused(
        &mut run(&["-t", "typo.toml"]),
        125,
        r#"typo.toml:5: device has no key "tils"; did you mean "tiles"?"#,
    );
    if cfg!(not(feature = "hardware")) {
        assert_refused(&mut run(&["--hardware"]), 125, "built without");
        assert_refused(run(&[]).env("ZEMOCK_HARDWARE", "1"), 125, "built without");
    }
    assert_eq!(printed(run(&[]).env("ZEMOCK_HARDWARE", "0")), "ran\n");
    let piped = r#""$ZEMOCK" topologies npu | "$ZEMOCK" run -t /dev/stdin echo ran"#;
    assert_refused(&mut user.shell(piped), 125, "not a regular file");
    assert_refused(&mut user.zemock(&["run", "./typo.toml"]), 126, "Permission denied");
    assert_refused(&mut user.zemock(&["run", "./absent"]), 127, r#"cannot run "./absent""#);
}
