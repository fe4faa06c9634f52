//! The cards in `/sys` and `/dev`, and `zemock sysfs`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use zemock_testkit::{or_skip, program};
use zemock_topology::{PRESETS, Topology};

use crate::{User, assert_refused, outcome};

/// No host has this address.
const CARD: &str = "version = 1\ndriver.device = { model = 'max1550', pci = '7ab0:10:00.0' }";
/// Prints how many cards with the id of Aurora's the bus has.
const COUNT: &str = "cat /sys/bus/pci/devices/*/device | grep -c 0x0bd6";

#[track_caller]
fn quietly(user: &User, script: &str) -> String {
    let run = outcome(user.shell(script).env("COUNT", COUNT));
    assert_eq!((run.code, &*run.stderr), (Some(0), ""), "{script}");
    run.stdout
}

fn with_paths() -> Option<User> {
    let flags = ["-O2", "-D_FORTIFY_SOURCE=2", "-pthread", "-ldl"];
    let user = User::new().with_program(&["cc"], &flags, "crates/cli/tests/command/paths.c")?;
    user.write("card.toml", CARD);
    Some(user)
}

#[test]
fn level_zero_sysman_and_sysfs_agree_on_every_preset() {
    let source = "crates/cli/tests/command/agreement.c";
    let Some(user) = User::new().with_program(&["cc"], &["-ldl"], source) else { return };
    for preset in PRESETS {
        let cards = Topology::parse("", preset.text, &[]).unwrap().cards.len();
        let script = format!(r#""$ZEMOCK" run -t {} ./agreement"#, preset.name);
        assert_eq!(quietly(&user, &script), format!("{cards}\n"));
    }
    user.write("many.toml", "version = 1\ndriver.device = { model = 'arc-b580', count = 70 }");
    assert_eq!(quietly(&user, r#""$ZEMOCK" run -t many.toml ./agreement"#), "70\n");
}

#[test]
fn every_kind_of_call_reaches_the_tree() {
    let Some(user) = with_paths() else { return };
    for case in ["files", "relative", "writes", "nodes", "listings", "contexts"] {
        quietly(&user, &format!(r#""$ZEMOCK" run -t card.toml ./paths {case}"#));
    }
}

#[test]
fn walks_find_what_the_c_library_finds_in_a_copy() {
    let Some(user) = with_paths() else { return };
    let walk = r#""$ZEMOCK" run -t card.toml sh -c 'cp -r $0 . && ./paths walks $0' /sys/devices/pci7ab0:10"#;
    let ours = quietly(&user, &format!("{walk} | sort"));
    assert!(ours.contains("/gt/gt0/addr_range"), "{ours}");
    assert_eq!(ours, quietly(&user, r#"./paths walks "$PWD/pci7ab0:10" | sort"#));
}

#[test]
fn the_hosts_entries_stay_and_the_runs_folder_is_not_listed() {
    let user = User::new();
    user.write("card.toml", CARD);
    let list = "find /dev /sys/class /sys/devices /sys/module /sys/dev/char /sys/bus/pci/devices \
                -maxdepth 1 -printf '%p %y %l\\n'";
    user.write("list", &format!("{list}; folder=${{ZEMOCK_INTERNAL_SYSFS%%:*}}; ! ls ${{folder%/*}} | grep -qx \"x${{folder##*/}}\\|${{folder##*/}}\""));
    let (before, during) =
        (quietly(&user, list), quietly(&user, r#""$ZEMOCK" run -t card.toml sh list"#));
    assert!(before.lines().all(|line| during.lines().any(|other| other == line)), "{during}");
    assert!(
        during.contains("/sys/bus/pci/devices/7ab0:10:00.0 l") && during.contains("/dev/dri d")
    );
}

#[test]
fn a_real_device_at_a_cards_address_keeps_its_folder() {
    let Some(Ok(real)) = fs::read_dir("/sys/bus/pci/devices").ok().and_then(|mut all| all.next())
    else {
        return;
    };
    let (user, folder) = (User::new(), real.path().canonicalize().unwrap());
    user.write("card.toml", &CARD.replace("7ab0:10:00.0", real.file_name().to_str().unwrap()));
    let script =
        format!(r#""$ZEMOCK" run -t card.toml cat {:?}/device {folder:?}/device"#, real.path());
    assert_eq!(
        quietly(&user, &script),
        format!("0x0bd5\n{}", fs::read_to_string(folder.join("device")).unwrap())
    );
    let relative = format!("cd /sys; cat bus/pci/devices/{}/device", real.file_name().display());
    assert_eq!(
        quietly(&user, &format!(r#""$ZEMOCK" run -t card.toml sh -c '{relative}'"#)),
        "0x0bd5\n"
    );
}

#[test]
fn each_process_sees_its_own_runs_cards_or_none() {
    let user = User::new();
    let on_host: u32 = quietly(&user, r#"eval "$COUNT"; true"#).trim().parse().unwrap();
    for (start, cards) in [
        ("run -t aurora", 6),
        (r#"run "$ZEMOCK" run -t aurora"#, 6),
        (r#"run -t aurora "$ZEMOCK" run -t npu"#, 0),
        (r#"run -t aurora sh -c 'exec env -i LD_PRELOAD=$LD_PRELOAD "$0" "$@"'"#, 6),
        ("run -t aurora env ZEMOCK_TOPOLOGY=npu", 0),
        ("run -t aurora env -u ZEMOCK_TOPOLOGY", 0),
        (
            r#"run -t aurora sh -c 'exec env -i LD_PRELOAD=$LD_PRELOAD ZEMOCK_TOPOLOGY=npu "$0" "$@"'"#,
            0,
        ),
        ("run -t aurora env ZEMOCK_HARDWARE=1", 0),
        ("run -t aurora --no-sysfs", 0),
        (r#"run -t aurora env ZEMOCK_SYSFS=0 "$ZEMOCK" run"#, 0),
    ] {
        let run = outcome(user.shell(&format!(r#""$ZEMOCK" {start} sh -c "$0""#)).arg(COUNT));
        assert_eq!(run.stdout, format!("{}\n", on_host + cards), "{start}: {run:?}");
        assert!(cards == 0 || run.stderr.is_empty(), "{start}: {run:?}");
    }
    let nodes =
        |start: &str| quietly(&user, &format!(r#""$ZEMOCK" {start} run -t aurora ls /dev/dri"#));
    assert_eq!(nodes(r#"run "$ZEMOCK""#), nodes(""));
}

#[test]
fn a_run_that_reads_only_the_hosts_files_is_still_told() {
    let run = outcome(&mut User::new().zemock(&[
        "run",
        "cat",
        "/sys/devices/system/cpu/online",
        "/dev/null",
    ]));
    assert!(run.stderr.contains("never reached the virtual GPUs"), "{run:?}");
}

/// A run in a process group of its own that has read the tree and waits for its input, and its folder.
fn start_run(user: &User) -> (Child, PathBuf) {
    let script = "test -e /dev/dri/by-path/pci-0000:10:00.0-card; echo ${ZEMOCK_INTERNAL_SYSFS%%:*}; exec cat";
    let mut command = user.zemock(&["run", "sh", "-c", script]);
    let mut run = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("it starts");
    let line = run.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
    let folder = PathBuf::from(line.expect("it prints the folder"));
    assert!(folder.join("tree/sys").is_dir());
    (run, folder)
}

#[track_caller]
fn assert_goes(folder: &Path) {
    let is_gone = (0..3000).any(|_| {
        !folder.exists() || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }
    });
    assert!(is_gone, "{folder:?}");
}

#[test]
fn nothing_is_left_however_a_run_ends() {
    let user = User::new();
    let (mut run, folder) = start_run(&user);
    assert!(run.wait().unwrap().success() && !folder.exists());
    for kill in [kill_process, kill_process_group] {
        let (mut run, folder) = start_run(&user);
        kill(Pid::from_child(&run), Signal::KILL).unwrap();
        run.wait().unwrap();
        assert_goes(&folder);
    }
}

#[test]
fn the_next_run_removes_a_folder_whose_keeper_was_killed() {
    let user = User::new();
    let ((mut live, kept), (mut run, folder)) = (start_run(&user), start_run(&user));
    let holds_folder = |pid: &Pid| {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero()))
            .into_iter()
            .flatten()
            .flatten();
        *pid != Pid::from_child(&run)
            && descriptors.filter_map(|it| fs::read_link(it.path()).ok()).any(|it| it == folder)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut pids = processes.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
    let is_child = |pid: &Pid| {
        let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero()))
            .unwrap_or_default();
        status.contains(&format!("PPid:\t{}\n", run.id()))
    };
    kill_process(pids.find(|pid| is_child(pid) && holds_folder(pid)).unwrap(), Signal::KILL)
        .unwrap();
    run.wait().unwrap();
    outcome(&mut user.zemock(&["run", "true"]));
    assert_goes(&folder);
    assert!(File::open(kept).is_ok() && live.wait().unwrap().success());
}

#[test]
fn the_systems_tools_list_auroras_cards() {
    let user = User::new();
    for (tool, script) in [
        ("lspci", "lspci -Dvvv -d 8086:0bd6 2>&1 | grep -c 'LnkSta:.*32GT/s.*x16'"),
        (
            "udevadm",
            "udevadm info /sys/module/i915/drivers/pci:i915/* 2>&1 | grep -c 'P: /devices/pci000.:[146][82c]/'",
        ),
        ("lstopo-no-graphics", "lstopo-no-graphics --of xml | grep -c 'pci_type=.0380 .8086:0bd6'"),
    ] {
        let Some(_) = or_skip(program(&[tool])) else { continue };
        let run = outcome(&mut user.zemock(&["run", "-t", "aurora", "sh", "-c", script]));
        assert_eq!((&*run.stdout, &*run.stderr), ("6\n", ""), "{tool}");
    }
}

#[test]
fn the_written_tree_stands_alone_and_overwrites_nothing() {
    let user = User::new();
    quietly(&user, r#""$ZEMOCK" sysfs -t aurora new/root && mv new/root moved"#);
    assert_eq!(
        quietly(&user, "find moved -xtype l; cat moved/sys/class/drm/card5/device/device"),
        "0x0bd6\n"
    );
    let is_file =
        r#""$ZEMOCK" run sh -c 'ls /dev/dri > /dev/null; stat -c %F moved/dev/dri/card0'"#;
    assert_eq!(quietly(&user, is_file), "regular empty file\n");
    user.write("new/mine", "");
    assert_refused(&mut user.zemock(&["sysfs", "new"]), 1, "not empty");
    assert_refused(&mut user.zemock(&["sysfs", "new/mine"]), 1, "cannot write the tree");
    assert_eq!(quietly(&user, "ls new"), "mine\n");

    let Some(_) = or_skip(program(&["lstopo-no-graphics"])) else { return };
    let drawn = quietly(&user, "HWLOC_FSROOT=moved HWLOC_COMPONENTS=linux,stop lstopo-no-graphics");
    assert_eq!(drawn.matches("(Display)").count(), 6, "{drawn}");
}
