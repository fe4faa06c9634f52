//! Forwarding and capture. Where there is no card, zemock as a driver under a real loader is the card.

use std::path::PathBuf;
use std::process::Command;

use zemock_testkit::{oneapi, or_skip, stand_in_driver, system_loader};
use zemock_topology::PRESETS;

use crate::{User, assert_refused, outcome, printed};

const QUERIES: &str = "crates/cli/tests/command/queries.c";

/// The loader is the one in `libraries`, or else the system's.
fn on_stand_in(mut command: Command, preset: &str, libraries: Option<&PathBuf>) -> Command {
    command.env("ZE_ENABLE_ALT_DRIVERS", stand_in_driver()).env("ZEMOCK_TOPOLOGY", preset);
    command.envs(libraries.map(|path| ("LD_LIBRARY_PATH", path)));
    command
}

#[test]
fn a_capture_of_each_preset_gives_its_answers() {
    let Some(user) = User::new().with_program(&["cc"], &[], QUERIES) else { return };
    let Some(current) = or_skip(oneapi("lib")) else { return };
    let on_current = PRESETS.iter().map(|preset| (preset.name, Some(&current)));
    for (preset, libraries) in on_current.chain([("aurora", None)]) {
        let mut capture = on_stand_in(user.zemock(&["capture"]), preset, libraries);
        user.write(
            "node.toml",
            &printed(capture.env("ZE_AFFINITY_MASK", "1").env("ZE_FLAT_DEVICE_HIERARCHY", "FLAT")),
        );
        let slices = if ["max1550", "max1100", "aurora", "all-features"].contains(&preset) {
            "0:4"
        } else {
            "4"
        };
        for hierarchy in ["COMPOSITE", "FLAT", "COMBINED"] {
            let answers = |topology| {
                let mut command = user.zemock(&["run", "-t", topology, "./queries", "all"]);
                printed(
                    command
                        .env("ZE_FLAT_DEVICE_HIERARCHY", hierarchy)
                        .env("ZEX_NUMBER_OF_CCS", slices),
                )
            };
            assert_eq!(answers("node.toml"), answers(preset), "{preset} {hierarchy}");
        }
    }
}

/// With `ZEMOCK_TEST_HARDWARE` this is a check of the mock's fidelity.
#[test]
fn the_machine_and_its_capture_give_the_same_answers() {
    let Some(user) = User::new().with_program(&["cc"], &[], QUERIES) else { return };
    let real = |arguments: &[&str]| {
        let mut command = user.zemock(arguments);
        match zemock_testkit::hardware() {
            Some(variables) => printed(command.envs(variables)),
            None => printed(&mut on_stand_in(command, "all-features", None)),
        }
    };
    user.write("node.toml", &real(&["capture"]));
    let mocked = printed(&mut user.zemock(&["run", "-t", "node.toml", "./queries", "all"]));
    assert_eq!(mocked, real(&["run", "--hardware", "./queries", "all"]));
}

/// An enclosing run plays the machine, with the real loader preloaded ahead of its tree.
#[test]
fn a_capture_reads_sockets_and_classes_from_sysfs_and_a_run_on_hardware_shows_no_tree() {
    let Some(current) = or_skip(oneapi("lib")) else { return };
    let user = User::new();
    let on_machine = |script: &str| {
        let mut command =
            on_stand_in(user.zemock(&["run", "sh", "-c", script]), "aurora", Some(&current));
        outcome(&mut command).stdout
    };
    let file = on_machine(
        r#"cp "$LD_PRELOAD" tree.so; LD_PRELOAD=libze_loader.so.1:./tree.so "$ZEMOCK" capture"#,
    );
    let host = zemock_os::cpus::HostCpus::read();
    let sockets = [0, 0, 0, 1, 1, 1].map(|socket| host.package_of(&host.divide(2)[socket]));
    let listed = sockets
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .map(|sockets| format!("socket = {sockets:?}"));
    assert_eq!(file.lines().find(|line| line.starts_with("socket")), listed.as_deref(), "{file}");
    assert!(file.contains("pciClass = 0x038000"), "{file}");
    let real = printed(&mut user.shell("ls /sys/bus/pci/devices"));
    assert_eq!(on_machine(r#""$ZEMOCK" run --hardware ls /sys/bus/pci/devices"#), real);
}

#[test]
fn calls_are_logged_traced_and_failed_once() {
    let Some(user) = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/worker.c")
    else {
        return;
    };
    let Some(current) = or_skip(oneapi("lib")) else { return };
    for libraries in [None, Some(&current)] {
        let script = r#"printf 'allocate\nallocate\nfill\n' | ZEMOCK_LOG='zeMem*' "$ZEMOCK" run --hardware --trace t.json \
            --fault call=zeMemAllocDevice,nth=1,result=OUT_OF_DEVICE_MEMORY ./worker"#;
        let run = outcome(&mut on_stand_in(user.shell(script), "arc-b580", libraries));
        assert_eq!(
            (run.code, &*run.stdout, run.stderr.lines().count()),
            (Some(0), "70000003\n0\n0\n", 2),
            "{run:?}"
        );
        let trace = std::fs::read_to_string(user.path("t.json")).unwrap();
        assert_eq!(
            ["\"zeInit\"", "\"zeMemAllocDevice\"", "\"fill\""]
                .map(|name| trace.matches(name).count()),
            [1, 2, 0]
        );
    }
}

#[test]
fn it_never_falls_back() {
    let Some(user) = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/client.c")
    else {
        return;
    };
    let Some(loader) = or_skip(system_loader()) else { return };
    let refused = |script: &str, why: &str| {
        // The driver that is named does not exist, whatever cards this machine has.
        let mut command = user.shell(script);
        let run = outcome(
            command
                .env("ZE_ENABLE_ALT_DRIVERS", "none.so")
                .env("MOCK", stand_in_driver())
                .env("LOADER", &loader),
        );
        assert!(
            run.code != Some(0) && run.stdout.is_empty() && run.stderr.contains(why),
            "{script}: {run:?}"
        );
    };
    refused(r#""$ZEMOCK" run --hardware ./client"#, "found no driver");
    refused(r#""$ZEMOCK" run --hardware sh -c './client; true'"#, "never reached a real driver");
    refused(r#""$ZEMOCK" run --hardware= ./client"#, "needs the path");
    refused(
        r#""$ZEMOCK" run --hardware env -u ZEMOCK_HARDWARE ./client"#,
        "has lost ZEMOCK_HARDWARE",
    );
    refused(r#"ZEMOCK_HARDWARE=1 "$ZEMOCK" sweep ./client"#, "needs virtual cards");
    refused(r#""$ZEMOCK" capture"#, "found no driver");
    refused(r#""$ZEMOCK" run --hardware=./none.so ./client"#, "cannot be loaded");
    refused(r#""$ZEMOCK" run --hardware="$MOCK" ./client"#, "is zemock, and not a real loader");
    refused(
        r#"ln -s "$MOCK" libze_loader.so.1; LD_LIBRARY_PATH=. "$ZEMOCK" run --hardware ./client"#,
        "is zemock",
    );
    refused(
        r#""$ZEMOCK" run --hardware="$LOADER" sh -c 'ZE_ENABLE_ALT_DRIVERS=$LD_PRELOAD ./client'"#,
        "would forward to itself",
    );
    refused(r#""$ZEMOCK" run "$ZEMOCK" capture"#, "would capture itself");
}

#[test]
fn what_needs_the_mock_is_refused_by_name() {
    let user = User::new();
    for option in
        ["--topology=aurora", "--node=n", "--check", "--report=r", "--summary", "--shuffle=1"]
    {
        let name = option.split('=').next().unwrap();
        assert_refused(
            &mut user.zemock(&["run", "--hardware", option, "true"]),
            125,
            &format!("{name} cannot work"),
        );
    }
    assert_refused(
        &mut user.zemock(&["run", "--hardware", "--fault=effect=hang", "true"]),
        125,
        "effect cannot work",
    );
}

#[test]
fn a_programs_own_loader_is_the_one_that_is_used() {
    for tags in ["--enable-new-dtags", "--disable-new-dtags"] {
        let flags = [&*format!("-Wl,{tags},-rpath,own")];
        let source = "crates/cli/tests/command/client.c";
        let Some(user) = User::new().with_program(&["cc"], &flags, source) else { return };
        let Some(loader) = or_skip(system_loader()) else { return };
        std::fs::create_dir(user.path("own")).unwrap();
        std::fs::copy(loader, user.path("own/libze_loader.so.1")).unwrap();
        let mut command = user.zemock(&["run", "--hardware", "./client"]);
        let run = outcome(command.env("ZE_ENABLE_ALT_DRIVERS", "none.so"));
        assert!(run.stderr.contains("own/libze_loader.so.1\" found no driver"), "{run:?}");
    }
}
