//! Finds the cases in a folder of programs, and judges what each one prints.

use std::fs;
use std::path::Path;

use libtest_mimic::{Completion, Trial};
use wildmatch::WildMatch;
use zemock_report::ERROR_EXIT_STATUS;
use zemock_testkit::{Result, hardware};

use crate::launch::Launch;
use crate::{source, trial};

const CHECKED: &str = "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1";
/// The exit status of a case that cannot go on on a card.
const NEEDS_THE_MOCK: i32 = 77;
/// The same under valgrind. The case's last line says why.
const NOT_UNDER_VALGRIND: i32 = 78;

pub fn in_folder(folder: &str) -> Vec<Trial> {
    let files = fs::read_dir(source(folder)).expect("the folder exists");
    let mut files: Vec<_> =
        files.map(|file| file.expect("the folder is readable").path()).collect();
    files.retain(|file| file.extension().is_some_and(|kind| kind == "c" || kind == "cpp"));
    files.sort();
    files.iter().flat_map(|file| in_file(file)).collect()
}

fn in_file(file: &Path) -> Vec<Trial> {
    let text = fs::read_to_string(file).expect("the program is text");
    let area = file.file_stem().unwrap_or_default().display();
    let mut trials = Vec::new();
    for rest in text.split("\nCASE(").skip(1) {
        let (head, _) = rest.split_once(") {").expect("a case has a body");
        let name = head.split(',').next().unwrap_or_default().trim();
        let mut variants: Vec<_> = head.split('"').skip(1).step_by(2).map(String::from).collect();
        variants.extend(variants.is_empty().then(String::new));
        // A SYCL case that expects no message is a correct program, in which nothing must be found.
        let body = rest.split("\n}").next().unwrap_or_default();
        let is_checked = head.contains("ZEMOCK_CHECK=1");
        if file.starts_with(source("sycl")) && !body.contains("says(") && !is_checked {
            variants.extend(variants.clone().iter().map(|usual| format!("{usual} {CHECKED}")));
        }
        if hardware().is_some() {
            let chooses_a_mock = |settings: &String| {
                ["on=", "via=", "ZEMOCK_"].iter().any(|key| settings.contains(key))
            };
            variants
                .retain(|settings| text.contains("#define PORTABLE") && !chooses_a_mock(settings));
        }
        for settings in &variants {
            let title = match variants.len() {
                0 | 1 => format!("{area}::{name}"),
                _ => format!("{area}::{name}[{settings}]"),
            };
            let (file, name, settings) = (file.to_owned(), name.to_owned(), settings.to_owned());
            trials.push(trial(title, move || run(&file, &name, &settings)));
        }
    }
    trials
}

fn run(file: &Path, name: &str, settings: &str) -> Result<Completion> {
    let mut launch = Launch::new(file, settings)?;
    let output = launch.run(name);
    if output.status.code() == Some(NEEDS_THE_MOCK) {
        return Ok(Completion::ignored_with("needs the mock"));
    }
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.code() == Some(NOT_UNDER_VALGRIND) {
        return Ok(Completion::ignored_with(stdout.lines().last().unwrap_or_default()));
    }
    let expected: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("says ")).collect();
    let is_expected = |(line, text)| WildMatch::new(&format!("zemock: *{text}*")).matches(line);
    let said_just_that =
        stderr.lines().count() == expected.len() && stderr.lines().zip(expected).all(is_expected);
    let said = launch.diverted() + &stderr;
    let has_errors = said.contains("error[") || said.contains("never fired");
    let has_ended_well = output.status.success()
        || has_errors && output.status.code() == Some(ERROR_EXIT_STATUS.into());
    assert!(
        has_ended_well && stdout.ends_with("passed\n") && said_just_that,
        "{}\n-- stdout\n{stdout}-- stderr\n{stderr}",
        output.status
    );
    Ok(Completion::Completed)
}
