//! A C program that is linked to the system's loader finds the virtual node.

use crate::{User, outcome, printed};
use zemock_testkit::stand_in_driver;

fn with_client(compilers: &[&str], flags: &[&str]) -> Option<User> {
    User::new().with_program(compilers, flags, "crates/cli/tests/command/client.c")
}

#[track_caller]
fn assert_quietly_sees(user: &User, script: &str, devices: u32) {
    let run = outcome(&mut user.shell(script));
    assert_eq!(
        (run.code, run.stdout, run.stderr),
        (Some(0), format!("{devices}\n"), String::new()),
        "{script}"
    );
}

#[test]
fn every_way_to_start_it_reaches_the_node() {
    let Some(user) = with_client(&["cc"], &[]) else { return };
    user.write("my node.toml", "version = 1\ndriver.device = { model = 'max1100', count = 3 }");
    let scripts = [
        (r#""$ZEMOCK" run ./client"#, 2),
        (r#""$ZEMOCK" run -t 'my node.toml' sh -c 'cd / && ~/client'"#, 3),
        (r#"eval "$("$ZEMOCK" env -t aurora)"; ./client"#, 12),
        (r#"LD_PRELOAD=libm.so.6 ZE_AFFINITY_MASK=1,4,5,6 "$ZEMOCK" run -t aurora ./client"#, 4),
        (r#""$ZEMOCK" run -t aurora "$ZEMOCK" run -t npu ./client"#, 1),
    ];
    for (script, devices) in scripts {
        assert_quietly_sees(&user, script, devices);
    }
}

fn sanitized_program_runs_and_is_still_checked(compilers: &[&str]) {
    let Some(user) = with_client(compilers, &["-fsanitize=address"]) else { return };
    assert_quietly_sees(&user, r#""$ZEMOCK" run ./client"#, 2);
    let bug = outcome(
        user.zemock(&["run", "./client", "bug"]).env("ASAN_OPTIONS", "exitcode=55:symbolize=0"),
    );
    assert!(bug.code == Some(55) && bug.stderr.contains("heap-use-after-free"), "{bug:?}");
}

#[test]
fn address_sanitizer_of_gcc() {
    sanitized_program_runs_and_is_still_checked(&["gcc"]);
}

#[test]
fn address_sanitizer_of_clang() {
    sanitized_program_runs_and_is_still_checked(&["clang", "clang-15"]);
}

/// The second copy plays the real driver.
#[test]
fn two_drivers_appear_side_by_side() {
    let Some(user) = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/queries.c")
    else {
        return;
    };
    std::fs::copy(stand_in_driver(), user.path("other.so")).unwrap();
    let drivers = format!("{},{}", user.path("other.so").display(), stand_in_driver().display());
    let answers = printed(
        user.shell("./queries all")
            .env("ZE_ENABLE_ALT_DRIVERS", drivers)
            .env("ZEMOCK_HARDWARE", "1"),
    );
    assert_eq!(["driver ", "Max 1550"].map(|text| answers.matches(text).count()), [2, 4]);
}
