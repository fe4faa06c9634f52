//! `zemock capture`.

use anyhow::{Result, ensure};

use crate::hardware::{self, Hardware};
use crate::variables::inherited;

#[derive(clap::Args)]
pub struct Capture {
    #[command(flatten)]
    hardware: Hardware,
}

impl Capture {
    pub fn run(&self) -> Result<()> {
        hardware::ensure_built("capture")?;
        let preload = inherited("LD_PRELOAD").unwrap_or_default();
        let is_preloaded = preload.to_string_lossy().contains(crate::library::FILE_NAME);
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

    // SAFETY: this process has one thread.
    unsafe {
        let views = ["ZE_AFFINITY_MASK", "ZEX_NUMBER_OF_CCS", "ZE_ENABLE_PCI_ID_DEVICE_ORDER"];
        for name in views.into_iter().chain(["NEO_FP64_EMULATION", "ZES_ENABLE_SYSMAN"]) {
            std::env::remove_var(name);
        }
        std::env::set_var("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    }
    let text = zemock_hardware::capture(&zemock_hardware::Loader::find(loader)?)?;
    crate::print(text.as_bytes())?;
    let description = zemock_topology::Description { name: "the capture".into(), text };
    crate::source::parse(&description).map(drop).context("the file needs mending by hand")
}
