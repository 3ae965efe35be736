//! Reads the settings that only the HLA bridge has.

use madake_module::{Host, Result};

const DEFAULT_FEDERATION: &str = "Madake";

#[derive(Clone)]
pub(crate) struct HlaSettings {
    /// The RTI's local settings designator.
    pub(crate) designator: String,
    pub(crate) federation: String,
    /// Whether to create the federation if it does not exist. One that the user names is usually another
    /// program's to create, with that program's FOM.
    pub(crate) may_create: bool,
    /// The absolute paths of the FOM modules of a new federation.
    pub(crate) fom_modules: Vec<String>,
}

impl HlaSettings {
    pub(crate) fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let federation: Option<String> = host.setting("hla.federation")?;
        let mut fom_modules = Vec::new();
        for path in host.setting::<String>("hla.fom")?.unwrap_or_default().split_terminator(',') {
            let path = std::path::absolute(path.trim()).ok().filter(|path| path.is_file()).ok_or(format!(
                "hla.fom names {path:?}, which is no file; give the paths of FOM modules, separated by commas"
            ))?;
            fom_modules.push(path.display().to_string());
        }
        Ok(Self {
            designator: host.setting("hla.rti")?.unwrap_or_default(),
            may_create: host
                .setting("hla.create")?
                .unwrap_or(federation.is_none() || !fom_modules.is_empty()),
            federation: federation.unwrap_or(DEFAULT_FEDERATION.into()),
            fom_modules,
        })
    }
}
