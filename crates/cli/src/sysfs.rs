//! `zemock sysfs`: writes the files that show a node's cards to a folder.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use zemock_os::FileLimit;
use zemock_os::cpus::HostCpus;
use zemock_sysfs::Tree;

use crate::topology_option::TopologyOption;

#[derive(clap::Args)]
pub struct Sysfs {
    #[command(flatten)]
    topology: TopologyOption,
    /// Where to put the folders sys, dev and proc. It must be new or empty
    folder: PathBuf,
}

impl Sysfs {
    pub fn run(&self) -> Result<()> {
        let tree = Tree::of_machine(&self.topology.load()?, HostCpus::read());
        let write = || {
            FileLimit::get().check(tree.largest_file())?;
            fs::create_dir_all(&self.folder)?;
            ensure!(fs::read_dir(&self.folder)?.next().is_none(), "it is not empty");
            Ok(tree.write(&self.folder)?)
        };
        write().with_context(|| format!("cannot write the tree to {}", self.folder.display()))
    }
}
