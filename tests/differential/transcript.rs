//! What a client has done, as lines that survive its crash.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// The calls of each run, by its scenario and seed.
#[derive(Default)]
pub struct Transcript(pub BTreeMap<String, Vec<Call>>);

#[derive(Default)]
pub struct Call {
    pub function: String,
    pub arguments: String,
    /// None if the client crashed or hung.
    pub result: Option<String>,
    /// What the driver says of an error.
    pub description: String,
    /// The names and values of what it has answered.
    pub fields: Vec<(String, String)>,
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}({})", self.function, self.arguments)
    }
}

impl Transcript {
    pub fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut runs: Vec<(String, Vec<Call>)> = Vec::new();
        for line in text.lines() {
            let [kind, first, second] = line
                .splitn(3, '\t')
                .map(String::from)
                .collect::<Vec<_>>()
                .try_into()
                .expect("a line has three parts");
            if kind == "run" {
                runs.push((format!("{first}, seed {second}"), Vec::new()));
                continue;
            }
            let (_, calls) = runs.last_mut().expect("a run has begun");
            if kind == "call" {
                calls.push(Call { function: first, arguments: second, ..Call::default() });
                continue;
            }
            let call = calls.last_mut().expect("a call has begun");
            if kind == "result" {
                (call.result, call.description) = (Some(first), second);
            } else {
                call.fields.push((first, second));
            }
        }
        Self(runs.into_iter().collect())
    }

    pub fn ends_in_a_call(path: &Path) -> bool {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        text.lines().next_back().is_some_and(|last| last.starts_with("call\t"))
    }
}

pub struct Writer(File);

impl Writer {
    pub fn append_to(path: &Path) -> Self {
        Self(File::options().create(true).append(true).open(path).expect("the folder is writable"))
    }

    pub fn run(&self, scenario: &str, seed: u64) {
        self.line("run", scenario, &seed.to_string());
    }

    pub fn call(&self, function: &str, arguments: &str) {
        self.line("call", function, arguments);
    }

    pub fn result(&self, result: &str, description: &str) {
        self.line("result", result, description);
    }

    pub fn field(&self, name: &str, value: &str) {
        self.line("field", name, value);
    }

    fn line(&self, kind: &str, first: &str, second: &str) {
        let line = format!("{kind}\t{first}\t{}\n", second.replace('\n', " "));
        (&self.0).write_all(line.as_bytes()).expect("the folder is writable");
    }
}
