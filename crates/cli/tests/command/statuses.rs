//! An error fails the job, however the program was started and however it ends.

use std::io::Write;

use crate::watching::json_in;
use crate::{User, outcome, printed};

const PRELOADED: &str = r#"eval "$("$ZEMOCK" env)"; export ZEMOCK_CHECK=1;"#;
const IN_A_NAMESPACE: &str = "unshare --user --map-root-user --pid --fork --mount-proc";
/// Runs its arguments with only the standard descriptors, as many launchers do.
const CLOSING: &str = r#"for fd in $(seq 3 63); do eval "exec $fd<&-"; done; exec "$@""#;

pub fn with_ending() -> Option<User> {
    let user = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/ending.c")?;
    user.write("closing", CLOSING);
    Some(user)
}

/// Whether the host allows this way of starting a program. No package can change that.
fn allows(user: &User, launcher: &str) -> bool {
    let is_allowed = outcome(&mut user.shell(&format!("{launcher} true"))).code == Some(0);
    if !is_allowed {
        let _ = writeln!(std::io::stderr(), "skipped a test, as the host forbids: {launcher}");
    }
    is_allowed
}

/// The script starts a program that makes a mistake, and drops its status.
#[track_caller]
fn assert_reaches_the_command(user: &User, script: &str) {
    let options = "run --check --summary --report r.json --trace t.json sh -c";
    let mut command = user.zemock(&Vec::from_iter(options.split(' ')));
    let run = outcome(command.arg(format!("{script}; echo \" $?\"")));
    assert!(run.code == Some(66) && run.stdout.ends_with(" 0\n"), "{script}: {run:?}");
    assert!(run.stderr.contains("errors: 1") && run.stderr.contains(" ending "), "{run:?}");
    assert_eq!(json_in(user, "r.json")["findings"][0]["kind"], "stale-handle", "{script}");
    assert!(json_in(user, "t.json").to_string().contains("zeContextCreate"), "{script}");
}

#[test]
fn without_a_command_the_process_fails_by_itself() {
    let Some(user) = with_ending() else { return };
    let run = |steps| outcome(&mut user.shell(&format!("{PRELOADED} ./ending {steps}")));
    for steps in ["err", "err-in-handler", "err-in-destructor", "close err", "err fork"] {
        let run = run(steps);
        assert_eq!((run.code, &*run.stdout), (Some(66), "main handler destructor"), "{steps}");
    }
    for steps in ["err _exit", "err _Exit", "err quick_exit"] {
        assert_eq!(run(steps).code, Some(66), "{steps}");
    }
    assert_eq!(["", "_exit", "err exit-7"].map(|steps| run(steps).code), [0, 0, 7].map(Some));
    let suppressed = format!("{PRELOADED} ZEMOCK_SUPPRESS=stale-handle ./ending err");
    assert_eq!(printed(&mut user.shell(&suppressed)), "main handler destructor");
}

#[test]
fn without_a_command_a_rule_that_never_fired_fails_the_process() {
    let Some(user) = with_ending() else { return };
    let code = |nth| {
        let rule = format!("call=zeContextDestroy,nth={nth},result=UNKNOWN");
        outcome(&mut user.shell(&format!("{PRELOADED} ZEMOCK_FAULT={rule} ./ending err"))).code
    };
    assert_eq!([code(2), code(3)], [Some(0), Some(66)]);
}

#[test]
fn an_error_reaches_the_command_from_any_descendant() {
    let Some(user) = with_ending() else { return };
    for script in [
        "./ending err _exit",
        "./ending err-in-destructor",
        "./ending clearenv close err",
        "ZEMOCK_TOPOLOGY=aurora ./ending err",
        "bash closing ./ending err",
        "env -i LD_PRELOAD=$LD_PRELOAD ./ending err",
        "bash closing env -i LD_PRELOAD=$LD_PRELOAD ./ending err",
    ] {
        assert_reaches_the_command(&user, script);
    }
}

#[test]
fn an_error_reaches_the_command_from_a_pid_namespace() {
    let Some(user) = with_ending().filter(|user| allows(user, IN_A_NAMESPACE)) else { return };
    assert_reaches_the_command(&user, &format!("{IN_A_NAMESPACE} ./ending err"));
    let cut_off = format!(r#""$ZEMOCK" run --check bash closing {IN_A_NAMESPACE} ./ending err"#);
    assert_eq!(outcome(&mut user.shell(&cut_off)).code, Some(66));
}

#[test]
fn an_error_reaches_the_command_from_another_user() {
    let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let Some(user) = with_ending().filter(|user| allows(user, nobody)) else { return };
    let share = "mkdir all; cp ending ${LD_PRELOAD%/*}/* all; chmod -R a+rx all .";
    let script =
        format!("{share}; LD_PRELOAD=$PWD/all/${{LD_PRELOAD##*/}} {nobody} all/ending err");
    assert_reaches_the_command(&user, &script);
}

#[test]
fn closed_standard_descriptors_stay_closed() {
    let Some(user) = with_ending() else { return };
    let outputs = "export ZEMOCK_REPORT=r.json ZEMOCK_TRACE=t.json ZEMOCK_NODE=closed-$$;";
    for start in [r#""$ZEMOCK" run --check"#, PRELOADED] {
        let script = format!("{outputs} {start} ./ending err no-stdio <&- >&- 2>&-");
        assert_eq!(outcome(&mut user.shell(&script)).code, Some(66), "{start}");
        assert_eq!(json_in(&user, "r.json")["findings"][0]["kind"], "stale-handle");
        assert!(json_in(&user, "t.json").is_array());
    }
}

#[test]
fn a_checked_program_starts_with_the_pool_turned_off() {
    let user = User::new();
    let pool = |start: &str| {
        outcome(&mut user.shell(&format!("{start} bash -c 'echo $UR_L0_USM_ALLOCATOR'"))).stdout
    };
    assert_eq!([pool(r#""$ZEMOCK" run --check"#), pool(PRELOADED)], ["1;0;0\n"; 2]);
    assert_eq!(pool(r#""$ZEMOCK" run env ZEMOCK_CHECK=1"#), "1;0;0\n");
    assert_eq!(pool(&format!("{PRELOADED} UR_L0_USM_ALLOCATOR=own")), "own\n");
    assert_eq!(pool(&format!("{PRELOADED} ZEMOCK_CHECK=0")), "\n");
}
