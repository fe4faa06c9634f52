//! Nodes that are running: joining, watching and disturbing them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use zemock_testkit::{or_skip, program};

use crate::{User, assert_refused, outcome, printed};

/// A `zemock run` of `worker.c`.
struct Worker(Child);

impl Worker {
    fn start(user: &User, options: &str) -> Self {
        let mut command = user.shell(&format!(r#"exec "$ZEMOCK" run {options} ./worker"#));
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Self(piped.spawn().expect("the command starts"))
    }

    fn ask(&mut self, request: &str) -> String {
        writeln!(self.0.stdin.as_mut().expect("a pipe"), "{request}").expect("the worker listens");
        let mut lines = BufReader::new(self.0.stdout.as_mut().expect("a pipe")).lines();
        lines.next().and_then(Result::ok).expect("the worker answers")
    }

    fn end(mut self) -> Option<i32> {
        self.0.wait().expect("a child").code()
    }
}

fn with_worker() -> Option<(User, String)> {
    let user = User::new().with_program(&["cc"], &[], "crates/cli/tests/command/worker.c")?;
    let name = user.path("").file_name()?.to_str()?.to_owned();
    Some((user, name))
}

fn status(user: &User, node: &str) -> Value {
    let text = printed(&mut user.zemock(&["status", "--json", "--node", node]));
    serde_json::from_str(&text).expect("JSON")
}

#[test]
fn runs_join_by_name_and_leave_nothing() {
    let Some((user, node)) = with_worker() else { return };
    let mut first = Worker::start(&user, &format!("--node {node} -t aurora"));
    assert_eq!([first.ask("allocate"), first.ask("fill")], ["0", "0"]);
    let mut second = Worker::start(&user, &format!("--node {node} env ZE_AFFINITY_MASK=3"));
    assert_eq!(second.ask("allocate"), "0");

    let tiles = &status(&user, &node)["tiles"];
    let used: Vec<_> = (0..5).map(|tile| tiles[tile]["memory_used"].as_u64()).collect();
    assert_eq!(used, [1 << 20, 0, 0, 1 << 20, 0].map(Some));
    let process = &tiles[0]["processes"][0];
    assert_eq!([&process["name"], &process["bytes_copied"]], [&json!("worker"), &json!(100)]);
    let table = printed(&mut user.zemock(&["status", "--node", &node]));
    assert!(
        table.lines().any(|row| row.starts_with("1.1 ") && row.ends_with("worker (1.0 MiB)")),
        "{table}"
    );
    assert_refused(
        &mut user.zemock(&["run", "--node", &node, "-t", "npu", "true"]),
        125,
        "runs aurora",
    );

    let mut watch = user.zemock(&["status", "--watch", "--json", "--node", &node]);
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut snapshots = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert!(snapshots.next().is_some());
    first.0.kill().unwrap();
    assert_eq!([first.end(), second.end()], [None, Some(0)]);
    assert!(watch.wait().unwrap().success());
    assert_refused(&mut user.zemock(&["status", "--node", &node]), 1, "no node is");
}

#[test]
fn faults_reach_a_running_node() {
    let Some((user, node)) = with_worker() else { return };
    let mut worker = Worker::start(&user, &format!("--node {node}"));
    let inject = |rule: &[&str]| printed(user.zemock(&["inject", "--node", &node]).args(rule));
    assert_eq!(worker.ask("allocate"), "0");
    inject(&["call=zeMemAlloc*", "nth=2", "result=OUT_OF_DEVICE_MEMORY"]);
    assert_eq!([(); 3].map(|()| worker.ask("allocate")), ["0", "70000003", "0"]);
    inject(&["effect=slow,tile=1", "delay=5 ms"]);
    assert_eq!(status(&user, &node)["tiles"][1]["state"], "slow");
    inject(&["effect=lose"]);
    assert_eq!(worker.ask("fill"), "70000001");
    assert_eq!(status(&user, &node)["tiles"][0]["state"], "lost");
    assert_refused(
        &mut user.zemock(&["inject", "--node", &node, "effect=loose"]),
        1,
        r#"did you mean "lose"?"#,
    );
    assert_eq!(worker.end(), Some(0));
}

#[test]
fn a_rule_that_never_fires_fails_the_run() {
    let Some((user, _)) = with_worker() else { return };
    let run = |nth| {
        let rule = format!("at=allocation,nth={nth},result=OUT_OF_HOST_MEMORY");
        outcome(
            &mut user.shell(&format!(r#"echo allocate | "$ZEMOCK" run --fault {rule} ./worker"#)),
        )
    };
    let (fired, idle) = (run(1), run(2));
    assert_eq!((fired.code, &*fired.stdout, &*fired.stderr), (Some(0), "70000002\n", ""));
    assert!(
        idle.code == Some(66)
            && idle.stderr.contains("nth=2")
            && idle.stderr.ends_with("never fired\n"),
        "{idle:?}"
    );
}

#[test]
fn a_rule_without_a_call_applies_once_for_all_processes() {
    let Some((user, _)) = with_worker() else { return };
    let script = r#""$ZEMOCK" run --fault effect=lose sh -c '
        ./worker; echo $?; "$ZEMOCK" inject effect=repair; ./worker; echo $?'"#;
    assert_eq!(printed(&mut user.shell(script)), "3\n0\n");
}

#[test]
fn twelve_ranks_exchange_buffers_on_aurora() {
    let Some(_) = or_skip(program(&["mpiexec.mpich"])) else { return };
    let Some(user) = User::new().with_program(&["mpicc.mpich"], &[], "examples/mpi/ring.c") else {
        return;
    };
    let mut ranks =
        user.shell(r#"mpiexec.mpich -n 12 "$ZEMOCK" run --node "mpi-$$" -t aurora --check --report r.json -- "$0" ./ring"#);
    let run = outcome(ranks.arg(crate::repository("examples/mpi/tile-per-rank.sh")));
    let expected = "12 of 12 ranks read their neighbour's buffer\n";
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (Some(0), expected, ""));
    let report: Value =
        serde_json::from_slice(&std::fs::read(user.path("r.json")).unwrap()).unwrap();
    let place =
        |rank: &Value| [&rank["tiles"][0]["card"], &rank["tiles"][0]["tile"]].map(Value::as_u64);
    let places: Vec<_> = report["processes"].as_array().unwrap().iter().map(place).collect();
    assert_eq!(places, (0..12).map(|rank| [Some(rank / 2), Some(rank % 2)]).collect::<Vec<_>>());
}

#[test]
fn the_placement_table_shows_what_a_binding_script_has_done() {
    let Some(_) = or_skip(program(&["mpiexec.mpich"])) else { return };
    let Some(user) = User::new().with_program(&["mpicc.mpich"], &[], "examples/mpi/ring.c") else {
        return;
    };
    let mut job =
        user.shell(r#""$ZEMOCK" run -t aurora --placement mpiexec.mpich -n 7 "$0" ./ring"#);
    let run = outcome(job.arg(crate::repository("examples/mpi/near-tile.sh")));
    let rows =
        Vec::from_iter(run.stderr.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert!(run.code == Some(0) && rows.len() > 8 && !run.stderr.contains("shared"), "{run:?}");
    for (rank, row) in rows[1..8].iter().enumerate() {
        let expected =
            [rank.to_string(), format!("{}.{}", rank / 2, rank % 2), (rank / 6).to_string()];
        assert_eq!([row[1], row[4], row[8]], expected, "{run:?}");
    }
    assert!(run.stderr.ends_with("zemock: idle: tiles 3.1,4.0,4.1,5.0,5.1\n"), "{run:?}");

    let mut job =
        user.shell(r#"mpiexec.mpich -n 2 "$ZEMOCK" run -t aurora --placement "$0" ./ring"#);
    let run = outcome(job.arg(crate::repository("examples/mpi/near-tile.sh")));
    assert!(run.stderr.contains("alone: rank 1") && !run.stderr.contains("idle:"), "{run:?}");
}

#[test]
fn each_run_on_a_lasting_node_answers_for_itself() {
    let Some((user, node)) = with_worker() else { return };
    let Some(user) = user.with_program(&["cc"], &[], "examples/bugs/stale-handle.c") else {
        return;
    };
    let mut first_run = Worker::start(&user, &format!("--node {node}"));
    assert_eq!(first_run.ask("allocate"), "0");
    let run = |rest: &[&str]| outcome(user.zemock(&["run", "--node", &node]).args(rest));
    assert_eq!(
        [run(&["--check", "./stale-handle"]).code, run(&["./worker"]).code],
        [Some(66), Some(0)]
    );
    let idle = run(&["--fault=call=zeFenceCreate,result=UNKNOWN", "./worker"]);
    assert!(idle.code == Some(66) && idle.stderr.contains("never fired"), "{idle:?}");
    for _ in 0..2 {
        assert_eq!(run(&["--fault=effect=lose", "./worker"]).code, Some(3));
        printed(&mut user.zemock(&["inject", "--node", &node, "effect=repair"]));
    }
    assert_eq!(first_run.end(), Some(0));
}

#[test]
fn runs_on_different_nodes_share_a_report() {
    let Some((user, _)) = with_worker() else { return };
    let Some(user) = user.with_program(&["cc"], &[], "examples/bugs/stale-handle.c") else {
        return;
    };
    let sizes = || {
        let text = std::fs::read(user.path("r.json")).unwrap();
        let report: Value = serde_json::from_slice(&text).unwrap();
        ["findings", "processes"].map(|key| report[key].as_array().unwrap().len())
    };
    let mut first = Worker::start(&user, "--report r.json");
    assert_eq!(first.ask("allocate"), "0");
    outcome(&mut user.zemock(&["run", "--check", "--report", "r.json", "./stale-handle"]));
    assert_eq!((first.end(), sizes()), (Some(0), [1, 2]));
    printed(&mut user.zemock(&["run", "--report", "r.json", "./worker"]));
    assert_eq!(sizes(), [0, 1]);
}
