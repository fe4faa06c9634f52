//! `zemock capture`.

use std::ffi::OsString;

use anyhow::Result;

pub const HARDWARE: &str = "ZEMOCK_HARDWARE";
pub const WITHOUT_FEATURE: &str = "this zemock was built without the cargo feature \"hardware\"";

#[derive(clap::Args)]
pub struct Capture {
    /// The real Level Zero loader [default: the one that programs get]
    #[arg(long, value_name = "LIBRARY")]
    hardware: Option<OsString>,
}

impl Capture {
    #[cfg(not(feature = "hardware"))]
    pub fn run(&self) -> Result<()> {
        anyhow::bail!("capture needs a real driver, and {WITHOUT_FEATURE}")
    }

    #[cfg(feature = "hardware")]
    pub fn run(&self) -> Result<()> {
        use anyhow::Context;

        use crate::variables::inherited;

        let preload = inherited("LD_PRELOAD").unwrap_or_default();
        let is_preloaded = preload.to_string_lossy().contains(crate::library::FILE_NAME);
        anyhow::ensure!(!is_preloaded, "zemock is in LD_PRELOAD, and would capture itself");
        let choice = self.hardware.clone().or_else(|| inherited(HARDWARE).filter(|it| it != "0"));
        // SAFETY: this process has one thread.
        unsafe {
            let views = ["ZE_AFFINITY_MASK", "ZEX_NUMBER_OF_CCS", "ZE_ENABLE_PCI_ID_DEVICE_ORDER"];
            for name in views.into_iter().chain(["NEO_FP64_EMULATION", "ZES_ENABLE_SYSMAN"]) {
                std::env::remove_var(name);
            }
            std::env::set_var("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
        }
        let text = zemock_hardware::capture(&zemock_hardware::Loader::find(
            &choice.unwrap_or("1".into()),
        )?)?;
        crate::print(text.as_bytes())?;
        let description = zemock_topology::Description { name: "the capture".into(), text };
        crate::source::parse(&description).map(drop).context("the file needs mending by hand")
    }
}
