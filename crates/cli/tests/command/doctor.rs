//! Why a program sees no device.

use zemock_testkit::{or_skip, program, system_loader};

use crate::{User, outcome, printed};

#[track_caller]
fn assert_problem(user: &User, script: &str, problem: &str) {
    let found = outcome(&mut user.shell(script));
    let is_it = |line: &str| line.starts_with("problem: ") && line.contains(problem);
    assert!(found.code == Some(1) && found.stdout.lines().any(is_it), "{found:?}");
}

#[test]
fn masks_and_selectors_are_judged() {
    let user = User::new();
    assert_problem(&user, r#"ZE_AFFINITY_MASK=7 "$ZEMOCK" doctor"#, "ZE_AFFINITY_MASK");
    let with = |selector| format!(r#"ONEAPI_DEVICE_SELECTOR='{selector}' "$ZEMOCK" doctor"#);
    for selector in
        ["opencl:*", "level_zero:2", "*:cpu", "!level_zero:*", "*:0;!*:gpu", "level_zero", "*:0.*"]
    {
        assert_problem(&user, &with(selector), "none of 2 GPUs");
    }
    for selector in ["", "*:*", "Level_Zero:GPU", "opencl:*;level_zero:5,1", "!level_zero:0"] {
        let verdict = printed(&mut user.shell(&with(selector)));
        assert!(verdict.ends_with("visible devices: 2\n"), "{selector}: {verdict}");
    }
    let run = outcome(user.zemock(&["run", "true"]).env("ONEAPI_DEVICE_SELECTOR", "opencl:*"));
    assert!(run.stderr.contains("leaves SYCL none"), "{run:?}");
}

#[test]
fn a_missing_compiler_is_a_note() {
    let text = printed(&mut User::new().shell(r#"ZEMOCK_OPENCL_PATH=. "$ZEMOCK" doctor"#));
    let advises = |line: &str| line.starts_with("note: ") && line.contains("apt install clang");
    assert!(text.lines().any(advises), "{text}");
}

#[test]
fn programs_that_take_no_preload_are_named() {
    let Some(_) = or_skip(program(&["cc"])) else { return };
    let user = User::new();
    user.write(
        "own.c",
        "int zeInit(int flags) { return flags; } int main(void) { return zeInit(0); }",
    );
    printed(&mut user.shell("cc own.c -o own && cc -static own.c -o static"));
    assert_problem(&user, r#""$ZEMOCK" doctor ./static"#, "statically linked");
    for (name, why) in [("./static", "statically linked"), ("./own", "loader linked into it")] {
        let run = outcome(&mut user.zemock(&["run", name]));
        assert!(run.code == Some(0) && run.stderr.contains(why), "{run:?}");
    }
}

#[test]
fn a_driver_needs_its_file_and_a_current_loader() {
    let Some(_) = or_skip(system_loader()) else { return };
    let user = User::new();
    printed(&mut user.shell("cc -shared -x c /dev/null -o libze_loader.so.1"));
    let script = r#"LD_LIBRARY_PATH=. ZE_ENABLE_ALT_DRIVERS=/no/libzemock.so "$ZEMOCK" doctor"#;
    assert_problem(&user, script, "which is no file");
    assert_problem(&user, script, "too old");
}

#[test]
fn our_own_variables_are_checked() {
    let user = User::new();
    for setting in
        ["CHECK=maybe", "SHUFFLE=x", "NATIVE=2", "NODE='a b'", "FAULT=junk", "SUPPRESS=racy"]
    {
        let value = setting.split_once('=').unwrap().1.trim_matches('\'');
        assert_problem(&user, &format!(r#"ZEMOCK_{setting} "$ZEMOCK" doctor"#), value);
        let run = format!(r#"ZEMOCK_{setting} "$ZEMOCK" run echo ran"#);
        crate::assert_refused(&mut user.shell(&run), 125, value);
    }
    let run = outcome(
        &mut user
            .shell(r#"ZEMOCK_TOPOLGY=npu ZEMOCK_CHECK=Off "$ZEMOCK" run printenv ZEMOCK_CHECK"#),
    );
    assert!(
        run.stdout == "Off\n" && run.stderr.contains("did you mean ZEMOCK_TOPOLOGY?"),
        "{run:?}"
    );
}
