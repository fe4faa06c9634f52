//! The option `--hardware`, which asks for real cards in place of virtual ones.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use zemock_config::{Choice, Variable};

#[derive(clap::Args, Default)]
pub struct HardwareOption {
    /// Use the machine's real Level Zero loader, or this one (cargo feature `hardware`)
    #[arg(long, value_name = "LIBRARY", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    hardware: Option<OsString>,
}

impl HardwareOption {
    /// The value of the option, or else of its variable. A path is made absolute.
    pub fn choice(&self) -> Result<Choice> {
        let given = self.hardware.clone().map(Choice::from);
        ensure!(given != Some(Choice::Off), "--hardware= needs the path of a loader");
        let choice = given.unwrap_or_else(|| Variable::HARDWARE.choice());
        if choice != Choice::Off {
            ensure_built(&format!("--hardware or {}", Variable::HARDWARE))?;
        }
        Ok(match choice {
            Choice::Other(path) if path.as_encoded_bytes().contains(&b'/') => {
                Choice::Other(std::path::absolute(path)?.into())
            }
            choice => choice,
        })
    }
}

/// `requester` is the option or subcommand that needs the feature.
pub fn ensure_built(requester: &str) -> Result<()> {
    ensure!(
        cfg!(feature = "hardware"),
        "{requester} asks for a real driver, and this zemock was built without the cargo feature \"hardware\""
    );
    Ok(())
}
