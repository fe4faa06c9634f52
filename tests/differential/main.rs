//! The differential tester. It makes the same seeded calls on zemock and on Intel's driver, which runs
//! in simulation, and compares their result codes and the fields of their answers.
//!
//! The calls are the scenarios in `areas`. For each side, this program starts itself as a client, which
//! writes a transcript. docs/fidelity.md says how to run it.

#![allow(non_snake_case, clippy::print_stdout, clippy::too_many_arguments)]

mod areas;
mod client;
mod compare;
mod side;
mod transcript;

use std::collections::BTreeSet;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use areas::{AREAS, Area};
use compare::Tally;
use side::{SETUPS, Setup, Side};
use transcript::Transcript;

/// Enough to reach every function, and few enough for each run of the tests.
const DEFAULT_SEEDS: u64 = 8;

fn main() -> ExitCode {
    if let Some(job) = side::Job::of_this_process() {
        client::serve(job);
        return ExitCode::SUCCESS;
    }
    let pairs = SETUPS.iter().flat_map(|setup| AREAS.iter().map(move |area| (setup, area)));
    let mut trials: Vec<_> = pairs
        .map(|(setup, area)| {
            Trial::ignorable_test(format!("{}::{setup}", area.name), || agree(setup, area))
        })
        .collect();
    trials.push(Trial::ignorable_test("every_function_is_called", every_function_is_called));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn seeds() -> u64 {
    let given = std::env::var("ZEMOCK_TEST_SEEDS").ok();
    given.map_or(DEFAULT_SEEDS, |text| text.parse().expect("ZEMOCK_TEST_SEEDS is a number"))
}

fn agree(setup: &Setup, area: &Area) -> Result<Completion, Failed> {
    let Some(intel) = Side::intel() else {
        return Ok(Completion::ignored_with("needs Intel's driver under ZEMOCK_TEST_INTEL"));
    };
    if let Err(missing) = (area.prepare)() {
        return Ok(Completion::ignored_with(missing.skip_reason()));
    }
    let [card, mock] = [intel, Side::Zemock].map(|side| side.run(setup, area, seeds()));
    let tally = Tally::of(&card, &mock);
    println!("{}::{setup}: {tally}", area.name);
    tally.unexplained().map_or(Ok(Completion::Completed), |report| Err(report.into()))
}

/// This needs no driver of Intel's. It also shows that no scenario crashes zemock.
fn every_function_is_called() -> Result<Completion, Failed> {
    let mut called = BTreeSet::new();
    for area in AREAS {
        if let Err(missing) = (area.prepare)() {
            return Ok(Completion::ignored_with(missing.skip_reason()));
        }
        // The first has tiles, and the second has images.
        for setup in SETUPS.iter().filter(|it| it.is_composite || it.preset == "arc-b580") {
            let Transcript(runs) = Side::Zemock.run(setup, area, DEFAULT_SEEDS);
            for call in runs.into_values().flatten() {
                assert!(call.result.is_some(), "zemock crashes in {call}");
                called.insert(call.function);
            }
        }
    }
    let implemented = include_str!("../../docs/coverage.md").lines().filter_map(|row| {
        let name = row.strip_prefix("| `")?.strip_suffix("` | yes |")?;
        name.strip_prefix("ze")?.starts_with(char::is_uppercase).then_some(name)
    });
    let functions = implemented.chain(client::INTEL_FUNCTIONS.iter().copied());
    let missed: Vec<_> = functions.filter(|&name| !called.contains(name)).collect();
    assert!(missed.is_empty(), "no scenario calls {missed:?}");
    Ok(Completion::Completed)
}
