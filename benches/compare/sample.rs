//! Runs programs in turns, so that a busy machine slows them all alike.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use zemock_testkit::stdout;

const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub checksum: f64,
}

/// The quickest sample of each name.
pub type Samples = BTreeMap<String, Sample>;

/// The widest vectors that both zemock and Intel's runtime may use.
#[derive(Clone, Copy)]
pub enum Width {
    Avx2,
    /// A host that lacks it runs AVX2 again.
    Avx512,
}

pub const WIDTHS: [Width; 2] = [Width::Avx2, Width::Avx512];

impl Width {
    pub fn limit(self, mut command: Command) -> Command {
        if let Self::Avx2 = self {
            command.env("ZEMOCK_NATIVE", "avx2").env("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2");
            // On Intel's runtime, oneMKL runs its own code for CPUs.
            command.env("MKL_ENABLE_INSTRUCTIONS", "AVX2");
        }
        command
    }
}

/// A command that sees none of the caller's settings.
pub fn command(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().args(arguments);
    command
}

pub fn on_zemock(mut command: Command, topology: impl AsRef<Path>) -> Command {
    command.env("LD_PRELOAD", crate::library()).env("ZEMOCK_TOPOLOGY", topology.as_ref());
    command
}

/// Each command prints lines of a name, seconds and perhaps a checksum.
pub fn in_turns<const N: usize>(mut commands: [Command; N]) -> [Samples; N] {
    let mut all = [(); N].map(|()| Samples::new());
    for _ in 0..ROUNDS {
        for (command, samples) in commands.iter_mut().zip(&mut all) {
            for (name, rest) in stdout(command).lines().filter_map(|line| line.split_once(' ')) {
                let mut numbers = rest.split(' ').map(|word| word.parse().expect("a number"));
                let [seconds, checksum] = [(); 2].map(|()| numbers.next().unwrap_or(0.0));
                let best = samples.entry(name.to_owned()).or_insert(Sample { seconds, checksum });
                best.seconds = best.seconds.min(seconds);
            }
        }
    }
    all
}

/// To three digits, in the unit that suits it.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)];
        let (unit, size) =
            units.into_iter().find(|it| self.seconds >= it.1).unwrap_or(("ns", 1e-9));
        write!(f, "{} {unit}", Digits(self.seconds / size))
    }
}

pub struct Digits(pub f64);

impl fmt::Display for Digits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [100.0, 10.0].into_iter().filter(|&limit| self.0 < limit).count();
        write!(f, "{:.decimals$}", self.0)
    }
}
