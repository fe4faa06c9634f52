//! A SYCL program needs no variable to be set for it, and keeps those that are.

use zemock_testkit::{or_skip, program};

use crate::{User, assert_refused, outcome, printed};

#[test]
fn the_selector_is_set_unless_the_user_has_chosen() {
    let user = User::new();
    for start in [r#""$ZEMOCK" run"#, r#"eval "$("$ZEMOCK" env)";"#] {
        let selector = |setup: &str| {
            printed(
                &mut user
                    .shell(&format!(r#"{setup}; {start} sh -c 'echo "$ONEAPI_DEVICE_SELECTOR"'"#)),
            )
        };
        assert_eq!(selector(":"), "level_zero:*\n");
        assert_eq!(selector("export ONEAPI_DEVICE_SELECTOR='*:gpu'"), "*:gpu\n");
        assert_eq!(selector("export SYCL_DEVICE_FILTER=gpu"), "\n");
    }
}

#[test]
fn env_prints_json_and_refuses_what_the_library_would() {
    let user = User::new();
    let text = printed(user.zemock(&["env", "--json", "-t", "npu"]).env("ZEMOCK_CHECK", "1"));
    let variables: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        [&variables["ZEMOCK_TOPOLOGY"], &variables["UR_L0_USM_ALLOCATOR"]],
        ["npu", "1;0;0"]
    );
    assert_refused(user.zemock(&["env"]).env("ZEMOCK_FAULT", "effect=loose"), 1, "loose");
}

/// `sdk` is a prefix with a compiler and a runtime, and `app` prints the search path that it has got.
#[test]
fn a_runtime_that_would_not_be_found_is_looked_for() {
    let Some(_) = or_skip(program(&["cc"])) else { return };
    let user = User::new();
    user.write("sycl.c", "int in_runtime;");
    user.write(
        "app.c",
        r#"#include <stdio.h>
        #include <stdlib.h>
        extern int in_runtime;
        int main(void) { return puts(getenv("LD_LIBRARY_PATH")) < in_runtime; }"#,
    );
    printed(&mut user.shell(
        "mkdir -p sdk/bin sdk/lib own && cc -shared -fPIC sycl.c -o sdk/lib/libsycl.so.0 && cp sdk/lib/* own && \
         cc app.c -Lown -l:libsycl.so.0 -o app && cp app sdk/bin/icpx",
    ));
    let lib = user.path("sdk/lib").display().to_string();
    for (script, search_path) in [
        (r#"PATH=$PWD/sdk/bin:$PATH "$ZEMOCK" run ./app"#, lib.clone()),
        (r#"CONDA_PREFIX=$PWD/sdk "$ZEMOCK" run env ./app"#, lib.clone()),
        (
            r#"VIRTUAL_ENV=$PWD/sdk LD_LIBRARY_PATH=/mine "$ZEMOCK" run ./app"#,
            format!("/mine:{lib}"),
        ),
        (r#"VIRTUAL_ENV=$PWD/sdk LD_LIBRARY_PATH=own "$ZEMOCK" run ./app"#, "own".into()),
        (r#"VIRTUAL_ENV=$PWD/sdk "$ZEMOCK" run sh -c 'echo $LD_LIBRARY_PATH'"#, String::new()),
    ] {
        assert_eq!(printed(&mut user.shell(script)), search_path + "\n", "{script}");
    }
    let lost = outcome(&mut user.zemock(&["run", "./app"]));
    assert!(lost.stderr.contains("needs libsycl.so.0, which was not found"), "{lost:?}");
}
