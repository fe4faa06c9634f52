//! Which cards a binary's machine code is for.

use std::fmt::{self, Display, Formatter};

/// A card's hardware version, packed as `ze_device_ip_version_ext_t` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpVersion(pub u32);

/// The cards that share an instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    XeLp,
    XeHpg,
    #[default]
    XeHpc,
    Xe2,
    Xe3,
}

/// Intel's compiler builds for one version. The libraries generate code for a whole architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Version(IpVersion),
    /// Its number among the core families of Intel's driver.
    CoreFamily(u32),
}

impl IpVersion {
    /// The architecture, the release and the revision.
    fn parts(self) -> [u32; 3] {
        [self.0 >> 22, self.0 >> 14 & 0xff, self.0 & 0x3f]
    }

    pub fn architecture(self) -> Option<Architecture> {
        match self.parts() {
            [12, 0..=10, _] => Some(Architecture::XeLp),
            [12, 55..=57 | 70..=74, _] => Some(Architecture::XeHpg),
            [12, 60 | 61, _] => Some(Architecture::XeHpc),
            [20, ..] => Some(Architecture::Xe2),
            [30, ..] => Some(Architecture::Xe3),
            _ => None,
        }
    }
}

impl Target {
    pub fn architecture(self) -> Option<Architecture> {
        match self {
            Self::Version(version) => version.architecture(),
            Self::CoreFamily(0x12) => Some(Architecture::XeLp),
            Self::CoreFamily(0xc07) => Some(Architecture::XeHpg),
            Self::CoreFamily(0xc08) => Some(Architecture::XeHpc),
            Self::CoreFamily(0xc09) => Some(Architecture::Xe2),
            Self::CoreFamily(0x1e00) => Some(Architecture::Xe3),
            Self::CoreFamily(_) => None,
        }
    }

    pub fn runs_on(self, card: IpVersion) -> bool {
        match self {
            Self::Version(version) => version == card,
            Self::CoreFamily(_) => {
                self.architecture().is_some_and(|it| Some(it) == card.architecture())
            }
        }
    }
}

impl Display for IpVersion {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let [architecture, release, revision] = self.parts();
        write!(out, "{architecture}.{release}.{revision}")
    }
}

impl Display for Architecture {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::XeLp => "Xe-LP",
            Self::XeHpg => "Xe-HPG",
            Self::XeHpc => "Xe-HPC",
            Self::Xe2 => "Xe2",
            Self::Xe3 => "Xe3",
        })
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match (self, self.architecture()) {
            (Self::Version(version), _) => write!(out, "the IP version {version}"),
            (Self::CoreFamily(_), Some(architecture)) => architecture.fmt(out),
            (Self::CoreFamily(number), None) => write!(out, "the core family {number:#x}"),
        }
    }
}
