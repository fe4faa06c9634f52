//! `zemock capture`: prints the topology of this machine's real cards.

use anyhow::{Result, ensure};

use crate::hardware_option::{self, HardwareOption};
use crate::{environment, library};

#[derive(clap::Args)]
pub struct Capture {
    #[command(flatten)]
    hardware: HardwareOption,
}

impl Capture {
    pub fn run(&self) -> Result<()> {
        hardware_option::ensure_built("capture")?;
        let preload = environment::get("LD_PRELOAD").unwrap_or_default();
        let is_preloaded = library::preloads(&preload).any(library::is_ours);
        ensure!(!is_preloaded, "zemock is in LD_PRELOAD, and would capture itself");
        let _loader = self.hardware.choice()?.other();
        #[cfg(feature = "hardware")]
        print_topology(_loader.as_deref())?;
        Ok(())
    }
}

#[cfg(feature = "hardware")]
fn print_topology(loader: Option<&std::ffi::OsStr>) -> Result<()> {
    use anyhow::Context;

    let changes_what_is_reported = [
        "ZE_AFFINITY_MASK",
        "ZEX_NUMBER_OF_CCS",
        "ZE_ENABLE_PCI_ID_DEVICE_ORDER",
        "NEO_FP64_EMULATION",
        "ZES_ENABLE_SYSMAN",
    ];
    // SAFETY: this process has one thread.
    unsafe {
        for name in changes_what_is_reported {
            std::env::remove_var(name);
        }
        std::env::set_var("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    }
    let text = zemock_hardware::capture(&zemock_hardware::Loader::find(loader)?)?;
    crate::console::print(&text)?;
    let description = zemock_topology::Description { name: "the capture".into(), text };
    crate::topology_option::parse(&description).map(drop).context("the file needs mending by hand")
}
