//! The section `.ze_info` of a zebin, in which the compiler describes each kernel.
//!
//! It is YAML, and megabytes long in a large program that launches a few kernels. Its two writers,
//! Intel's compiler and the assembler of its libraries, both start each entry of a list on a line of
//! its own. So the text is cut there, and only what is asked for is parsed.

use std::collections::HashMap;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// An entry takes about 200 bytes for each argument, and has two or three lists in brackets.
const MAX_ENTRY_BYTES: usize = 4 << 20;
const MAX_BRACKETS: usize = 1000;
const ENTRY: &[u8] = b"  - ";

/// The entries of the lists at its top level.
#[derive(Default)]
pub struct ZeInfo {
    /// In the order of the file.
    names: Vec<String>,
    kernels: HashMap<String, Bytes>,
    arguments: HashMap<String, Bytes>,
    host_names: Vec<Bytes>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct KernelInfo {
    pub name: String,
    pub user_attributes: UserAttributes,
    pub execution_env: ExecutionEnvironment,
    pub payload_arguments: Option<Vec<PayloadArgument>>,
    pub per_thread_payload_arguments: Vec<PayloadArgument>,
    pub binding_table_indices: Vec<Binding>,
    pub per_thread_memory_buffers: Vec<MemoryBuffer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserAttributes {
    pub intel_reqd_sub_group_size: Option<u32>,
    pub work_group_size_hint: Option<[u32; 3]>,
    pub vec_type_hint: Option<String>,
}

/// What the compiler has chosen for a kernel.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct ExecutionEnvironment {
    /// The size of its sub-groups.
    pub simd_size: u32,
    /// The registers of each thread.
    pub grf_count: u32,
    pub barrier_count: u32,
    pub slm_size: u32,
    pub required_work_group_size: Option<[u32; 3]>,
    /// The dimensions of a group, from the one whose ids change fastest.
    pub work_group_walk_order_dimensions: Option<[u8; 3]>,
    /// Where a thread starts whose local ids are already in its registers.
    pub offset_to_skip_per_thread_data_load: u32,
    /// So many bytes of the cross-thread payload arrive in a register.
    pub inline_data_payload_size: u32,
    pub has_stack_calls: bool,
    pub require_iab: bool,
}

/// A value that the driver puts into a payload.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PayloadArgument {
    pub arg_type: String,
    pub offset: u16,
    pub size: u16,
    pub arg_index: Option<i16>,
    pub addrmode: String,
    pub addrspace: String,
    /// Where this piece starts in the argument.
    pub source_offset: Option<i16>,
    pub slm_alignment: u16,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Binding {
    pub bti_value: u8,
    pub arg_index: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct MemoryBuffer {
    pub r#type: String,
    pub size: u32,
    pub slot: u8,
    /// Whether the size is that for each work-item, and not for each thread.
    pub is_simt_thread: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ArgumentInfo {
    pub index: u16,
    /// With the size after a semicolon.
    pub type_name: String,
}

/// The name by which the host finds a variable.
#[derive(Deserialize)]
pub struct HostName {
    pub device_name: String,
    pub host_name: String,
}

impl ZeInfo {
    pub fn new(text: &Bytes) -> Self {
        let mut info = Self::default();
        let (mut list, mut start, mut end): (&[u8], _, _) = (b"", None, 0);
        for line in text.split_inclusive(|&byte| byte == b'\n').chain([&b"..."[..]]) {
            let starts_list = !line[0].is_ascii_whitespace();
            if starts_list || line.starts_with(ENTRY) {
                if let Some(start) = start {
                    info.add(list, text.slice(start..end));
                }
                start = (!starts_list).then_some(end);
            }
            if starts_list {
                list = line.trim_ascii();
            }
            end += line.len();
        }
        info
    }

    fn add(&mut self, list: &[u8], entry: Bytes) {
        let name = || {
            let line = entry.split(|&byte| byte == b'\n').next()?.strip_prefix(b"  - name:")?;
            Some(String::from_utf8_lossy(line.trim_ascii()).trim_matches(['\'', '"']).to_owned())
        };
        match (list, name()) {
            (b"kernels:", Some(name)) => {
                self.names.push(name.clone());
                self.kernels.insert(name, entry);
            }
            (b"kernels_misc_info:", Some(name)) => drop(self.arguments.insert(name, entry)),
            (b"global_host_access_table:", _) => self.host_names.push(entry),
            _ => {}
        }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn kernel(&self, name: &str) -> Option<Result<KernelInfo, Error>> {
        self.kernels.get(name).map(|entry| parse(entry))
    }

    /// Of the entry, this parses only what comes before the payloads, which is a small part.
    pub fn environment(&self, kernel: &str) -> Option<ExecutionEnvironment> {
        let lines = self.kernels.get(kernel)?.split_inclusive(|&byte| byte == b'\n');
        let head = lines.take_while(|line| !line.starts_with(b"    payload_arguments:"));
        Some(parse::<KernelInfo>(&Vec::from_iter(head).concat()).ok()?.execution_env)
    }

    /// Generated code has no such list.
    pub fn arguments(&self, kernel: &str) -> Result<Vec<ArgumentInfo>, Error> {
        #[derive(Deserialize)]
        struct Entry {
            #[serde(default)]
            args_info: Vec<ArgumentInfo>,
        }
        self.arguments.get(kernel).map_or(Ok(Vec::new()), |it| Ok(parse::<Entry>(it)?.args_info))
    }

    pub fn host_names(&self) -> impl Iterator<Item = Result<HostName, Error>> {
        self.host_names.iter().map(|entry| parse(entry))
    }
}

fn parse<T: DeserializeOwned>(entry: &[u8]) -> Result<T, Error> {
    let brackets = || entry.iter().filter(|byte| b"[{".contains(byte)).count();
    if entry.len() > MAX_ENTRY_BYTES || brackets() > MAX_BRACKETS {
        return Err(Error::Damaged(format!(
            "an entry of .ze_info has more than {MAX_ENTRY_BYTES} bytes or {MAX_BRACKETS} brackets"
        )));
    }
    // A generator may count its terminator as part of the section.
    let entry = entry.split(|&byte| byte == 0).next().unwrap_or_default();
    let [parsed] = serde_yaml_ng::from_slice(entry)
        .map_err(|why| Error::Damaged(format!("in an entry of .ze_info, {why}")))?;
    Ok(parsed)
}
