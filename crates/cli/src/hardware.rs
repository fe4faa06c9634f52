//! The option that asks for real cards.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use zemock_node::{Choice, Variable};

#[derive(clap::Args, Default)]
pub struct Hardware {
    /// Use the machine's real Level Zero loader, or this one (cargo feature `hardware`)
    #[arg(long, value_name = "LIBRARY", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    hardware: Option<OsString>,
}

impl Hardware {
    /// That of the option, or else of the variable. A path holds in any folder.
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

pub fn ensure_built(asker: &str) -> Result<()> {
    ensure!(
        cfg!(feature = "hardware"),
        "{asker} asks for a real driver, and this zemock was built without the cargo feature \"hardware\""
    );
    Ok(())
}
