//! `--check`, `--report`, `--summary`, `--trace` and `sweep`.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use zemock_testkit::{Cache, oneapi, or_skip};

use crate::{User, assert_refused, outcome, repository};

pub fn json_in(user: &User, file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(user.path(file)).expect("the file exists")).expect("JSON")
}

/// Each example is named for its kind, and `place` is where its finding must point.
fn example_is_found(file: &str, place: &str) {
    let (kind, language) = file.split_once('.').expect("an extension");
    let (source, mut libraries) = (format!("examples/bugs/{file}"), None);
    let user = User::new();
    let user = if language == "c" {
        let Some(user) = user.with_program(&["cc"], &["-g"], &source) else { return };
        user
    } else {
        let cache = Cache(env!("CARGO_TARGET_TMPDIR"));
        let Some(program) = or_skip(cache.sycl(&["-g", "-O1"], &repository(&source))) else {
            return;
        };
        symlink(program, user.path(kind)).expect("the folder is writable");
        libraries = oneapi("lib").ok();
        user
    };
    let mut command =
        user.zemock(&["run", "--check", "--report", "report.json", &format!("./{kind}")]);
    command.envs(libraries.map(|path| ("LD_LIBRARY_PATH", path)));
    let run = outcome(command.env("ONEAPI_DEVICE_SELECTOR", "level_zero:*"));
    let finding = &json_in(&user, "report.json")["findings"][0];
    assert!(
        run.code != Some(0) && run.stderr.starts_with(&format!("zemock: error[{kind}]")),
        "{run:?}"
    );
    assert!(finding["kind"] == kind && finding.to_string().contains(place), "{finding:#}");
}

macro_rules! examples {
    ($($name:ident: $file:literal, $place:literal;)*) => {$(
        #[test]
        fn $name() {
            example_is_found($file, $place);
        }
    )*};
}

examples! {
    out_of_bounds: "out-of-bounds.cpp", "out-of-bounds.cpp:7";
    use_after_free: "use-after-free.cpp", "use-after-free.cpp:7";
    race: "race.cpp", "race.cpp:8";
    race_with_the_host: "race.host.cpp", "race.host.cpp:8";
    race_in_a_kernel: "race.kernel.cpp", "race.kernel.cpp:11";
    uninitialised: "uninitialised.cpp", "uninitialised.cpp:7";
    host_access: "host-access.cpp", "host-access.cpp:8";
    divergent_barrier: "divergent-barrier.cpp", "25 of the 32";
    deadlock: "deadlock.c", "deadlock.c:9";
    stale_handle: "stale-handle.c", "stale-handle.c:8";
}

#[test]
fn a_bare_preload_finds_a_small_overrun_in_sycl() {
    let (cache, source) = (Cache(env!("CARGO_TARGET_TMPDIR")), "examples/bugs/out-of-bounds.cpp");
    let Some(program) = or_skip(cache.sycl(&["-g", "-O1"], &repository(source))) else { return };
    let user = User::new();
    let mut command = user.shell(r#"eval "$("$ZEMOCK" env)"; ZEMOCK_CHECK=1 "$0""#);
    command.arg(program).envs(oneapi("lib").ok().map(|path| ("LD_LIBRARY_PATH", path)));
    let run = outcome(command.env("ONEAPI_DEVICE_SELECTOR", "level_zero:*"));
    assert!(run.code == Some(66) && run.stderr.contains("allocation of 100 bytes"), "{run:?}");
}

#[test]
fn processes_share_one_report_and_the_programs_status_wins() {
    let Some(user) = User::new().with_program(&["cc"], &["-g"], "examples/bugs/stale-handle.c")
    else {
        return;
    };
    let run = |script| {
        outcome(&mut user.zemock(&["run", "--check", "--report", "r.json", "sh", "-c", script]))
    };
    assert_eq!(run("./stale-handle; cd /; ~/stale-handle").code, Some(66));
    let report = json_in(&user, "r.json");
    assert_eq!(
        [&report["findings"][0]["count"], &report["findings"][1]],
        [&json!(2), &Value::Null]
    );
    assert_eq!(run(r#""$ZEMOCK" run ./stale-handle; true"#).code, Some(66));
    assert_eq!(run("./stale-handle; exit 3").code, Some(3));
    assert_eq!(
        outcome(&mut user.zemock(&[
            "run",
            "--check",
            "--suppress",
            "stale-handle",
            "./stale-handle"
        ]))
        .code,
        Some(0)
    );

    std::fs::remove_file(user.path("r.json")).unwrap();
    assert_eq!(run("./stale-handle; kill -9 $PPID; sleep 9").code, None);
    assert_eq!(json_in(&user, "r.json")["findings"][0]["kind"], "stale-handle");
}

#[test]
fn wrong_options_are_refused_before_anything_runs() {
    let user = User::new();
    let refusals = [
        ("--suppress=racy", "unknown kind `racy`"),
        ("--report=.", "Is a directory"),
        ("--trace=no/t", "cannot write"),
    ];
    for (option, message) in refusals {
        assert_refused(&mut user.zemock(&["run", option, "echo", "ran"]), 125, message);
    }
}

#[test]
fn the_summary_and_the_trace_show_where_work_ran() {
    let Some(user) = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/worker.c")
    else {
        return;
    };
    let script = "for tile in 3 8; do printf 'allocate\\nfill\\nfill\\n' | ZE_AFFINITY_MASK=$tile ./worker; done";
    let run = outcome(&mut user.zemock(&[
        "run",
        "-t",
        "aurora",
        "--summary",
        "--trace",
        "t.json",
        "sh",
        "-c",
        script,
    ]));
    let rows: Vec<_> = run
        .stderr
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().skip(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(rows, ["1 1", "4 0"].map(|tile| format!("worker {tile} c-slice 0 0 200 B 1.0 MiB")));

    let trace = json_in(&user, "t.json");
    let events = trace.as_array().unwrap();
    let count = |is_it: &dyn Fn(&Value) -> bool| events.iter().filter(|event| is_it(event)).count();
    assert_eq!(count(&|event| event["name"] == "fill" && event["ph"] == "X"), 4);
    assert_eq!(count(&|event| event["args"]["name"] == "card 4 tile 0 c-slice 0"), 1);
    let mut arrows = BTreeMap::<_, Vec<_>>::new();
    for event in events.iter().filter(|event| event["cat"] == "order") {
        arrows.entry(event["id"].to_string()).or_default().push(event["ts"].as_f64());
    }
    assert!(
        arrows.len() == 8 && arrows.values().all(|ends| ends.len() == 2 && ends[0] <= ends[1]),
        "{arrows:?}"
    );
}

#[test]
fn a_sweep_lists_crashes_and_hangs() {
    let Some(user) = User::new().with_program(&["cc"], &["-g"], "examples/bugs/careless.c") else {
        return;
    };
    let sweep = outcome(&mut user.zemock(&["sweep", "--timeout", "3", "./careless"]));
    let lines: Vec<_> = sweep.stdout.lines().collect();
    assert!(sweep.code == Some(66) && sweep.stderr.contains("5 of 5"), "{sweep:?}");
    assert_eq!(lines[0], "crashed with signal 11 after zeMemAllocHost gave OUT_OF_HOST_MEMORY");
    assert!(lines[1].ends_with("careless.c:14)") && lines[3].starts_with("hung"), "{lines:?}");
    assert_eq!(lines.last(), Some(&"call sites: 5, crashed or hung: 2, not reached again: 0"));
    let again = outcome(&mut user.shell(&lines[2].replace("zemock", r#"exec "$ZEMOCK""#)));
    assert_eq!(again.code, None);
}
