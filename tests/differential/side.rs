//! Starts clients, on zemock or on Intel's simulated driver.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use zemock_testkit::library;

use crate::areas::{AREAS, Area};
use crate::transcript::Transcript;

/// A preset, and how Intel's driver simulates it.
pub struct Setup {
    pub preset: &'static str,
    /// Whether a program sees whole cards, where the default is tiles.
    pub is_composite: bool,
    family: &'static str,
    device_id: &'static str,
    /// Slices, sub-slices and execution units.
    shape: &'static str,
    gibibytes: u32,
    cards: u32,
    /// 0 for a card of one.
    tiles: u32,
}

const MAX_1550: Setup = Setup {
    preset: "max1550",
    is_composite: false,
    family: "pvc",
    device_id: "0x0BD5",
    shape: "1x64x8",
    gibibytes: 64,
    cards: 1,
    tiles: 2,
};
const ONE_TILE: Setup = Setup { gibibytes: 16, tiles: 0, ..MAX_1550 };

#[rustfmt::skip]
pub const SETUPS: &[Setup] = &[
    MAX_1550,
    Setup { is_composite: true, ..MAX_1550 },
    Setup { preset: "aurora", device_id: "0x0BD6", shape: "1x56x8", cards: 6, ..MAX_1550 },
    Setup { preset: "max1100", device_id: "0x0BDA", shape: "1x56x8", gibibytes: 48, ..ONE_TILE },
    Setup { preset: "arc-a770", family: "dg2", device_id: "0x56A0", shape: "8x4x16", ..ONE_TILE },
    Setup { preset: "flex170", family: "dg2", device_id: "0x56C0", shape: "1x32x16", ..ONE_TILE },
    Setup { preset: "arc-b580", family: "bmg", device_id: "0xE20B", shape: "5x4x8", gibibytes: 12, ..ONE_TILE },
    Setup { preset: "iris-xe", family: "tgllp", device_id: "0x9A49", shape: "1x6x16", ..ONE_TILE },
];

/// Receiver 1 only pretends to submit. 2 and 4 would connect to a TCP port.
const SIMULATION: [(&str, &str); 8] = [
    ("NEOReadDebugKeys", "1"),
    ("SetCommandStreamReceiver", "1"),
    ("UseAubStream", "0"),
    // Without this, a card of two tiles never finishes starting.
    ("EnableStaticPartitioning", "0"),
    ("Force32BitDriverSupport", "0"),
    ("DoNotReportTile1BscWaActive", "0"),
    ("UseExternalAllocatorForSshAndDsh", "0"),
    ("NEO_CACHE_PERSISTENT", "0"),
];

impl fmt::Display for Setup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.preset, if self.is_composite { "-composite" } else { "" })
    }
}

/// What a client is to do.
pub struct Job {
    pub area: &'static Area,
    pub seeds: u64,
    /// How many of the area's runs earlier clients have begun.
    pub first_run: usize,
    pub transcript: PathBuf,
}

impl Job {
    const FLAG: &str = "--client";

    pub fn of_this_process() -> Option<Self> {
        let arguments: Vec<_> = std::env::args().collect();
        let [_, flag, area, seeds, first_run, transcript] = &arguments[..] else { return None };
        (flag == Self::FLAG).then_some(Self {
            area: AREAS.iter().find(|it| it.name == area)?,
            seeds: seeds.parse().ok()?,
            first_run: first_run.parse().ok()?,
            transcript: transcript.into(),
        })
    }
}

pub enum Side {
    Zemock,
    /// The folder with the driver, its compiler and a loader.
    Intel(PathBuf),
}

impl Side {
    pub fn intel() -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("ZEMOCK_TEST_INTEL")?);
        folder.join("libze_intel_gpu.so.1").exists().then_some(Self::Intel(folder))
    }

    /// All the runs of an area. After a crash, a new client goes on with the next.
    pub fn run(&self, setup: &Setup, area: &Area, seeds: u64) -> Transcript {
        // Intel's driver may leave files where it runs.
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let (path, mut transcript) = (folder.path().join("transcript"), Transcript::default());
        while transcript.0.len() < area.runs(seeds).count() {
            let first_run = transcript.0.len();
            let mut command = self.command(setup);
            command.args([Job::FLAG, area.name, &seeds.to_string(), &first_run.to_string()]);
            command.arg(&path).current_dir(&folder).stdout(Stdio::null());
            let ended = command.output().expect("the client starts");
            transcript = Transcript::read(&path);
            let said = String::from_utf8_lossy(&ended.stderr);
            assert!(transcript.0.len() > first_run, "{command:?}: {}\n{said}", ended.status);
            assert!(!said.contains("panicked at"), "{said}");
            // Only a crash in a call is compared, so one between two calls must not pass unseen.
            let is_in_a_call = Transcript::ends_in_a_call(&path);
            assert!(
                ended.status.success() || is_in_a_call,
                "{command:?}: {}\n{said}",
                ended.status
            );
        }
        transcript
    }

    fn command(&self, setup: &Setup) -> Command {
        let this = std::env::current_exe().expect("this program has a path");
        let mut command = match self {
            Self::Zemock => Command::new(this),
            Self::Intel(folder) => with_libraries_of(folder, &this),
        };
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
        command.envs(setup.is_composite.then_some(("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")));
        match self {
            Self::Zemock => {
                command.env("LD_PRELOAD", library()).env("ZEMOCK_TOPOLOGY", setup.preset)
            }
            Self::Intel(folder) => command
                .envs(SIMULATION)
                .env("ZE_ENABLE_ALT_DRIVERS", folder.join("libze_intel_gpu.so.1"))
                .env("ProductFamilyOverride", setup.family)
                .env("ForceDeviceId", setup.device_id)
                .env("HardwareInfoOverride", setup.shape)
                .env("HBMSizePerTileInGigabytes", setup.gibibytes.to_string())
                .env("CreateMultipleRootDevices", setup.cards.to_string())
                .env("CreateMultipleSubDevices", setup.tiles.to_string()),
        };
        command
    }
}

/// The folder has a C library and a dynamic linker too, so it can come from a newer system.
fn with_libraries_of(folder: &Path, program: &Path) -> Command {
    let mut command = Command::new(folder.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").arg(folder).arg(program);
    command
}
