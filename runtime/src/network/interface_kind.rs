//! What a network interface is, as the system describes it. Its name says nothing: a VPN may choose any.

use std::path::{Path, PathBuf};

/// Linux describes each interface in a folder here.
const SYSFS: &str = "/sys/class/net";
/// The flag of an interface that has no neighbours to look up.
const IFF_NOARP: u32 = 0x80;

/// The kinds of interface, from the likeliest to lead to other people to the least likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum InterfaceKind {
    /// A network adapter, or a bridge, bond or VLAN on top of one.
    Hardware,
    /// Ethernet in software, such as a container's end of a veth pair.
    Virtual,
    /// A bridge with no adapter among its ports: it joins this machine's containers or virtual machines.
    LocalBridge,
    /// A VPN, or any other link that is no local network: tun, tap, PPP, WireGuard.
    Tunnel,
}

impl InterfaceKind {
    pub(super) fn of(interface: &if_addrs::Interface) -> Self {
        if interface.is_p2p() {
            return Self::Tunnel;
        }
        match sysfs_folder(interface) {
            Some(folder) => Self::described_in(&folder),
            None if interface.mac_addr().is_none() => Self::Tunnel,
            None => Self::Virtual,
        }
    }

    fn described_in(folder: &Path) -> Self {
        let flags = read(folder, "flags")
            .and_then(|text| u32::from_str_radix(text.trim_start_matches("0x"), 16).ok());
        if folder.join("tun_flags").exists() || flags.is_some_and(|flags| flags & IFF_NOARP != 0) {
            Self::Tunnel
        } else if rests_on_hardware(folder) {
            Self::Hardware
        } else if folder.join("brif").exists() {
            Self::LocalBridge
        } else {
            Self::Virtual
        }
    }
}

/// An interface's folder in sysfs. `None` except on Linux, and where sysfs shows the interfaces of another network namespace.
fn sysfs_folder(interface: &if_addrs::Interface) -> Option<PathBuf> {
    // An address may have a label, such as `eth0:1`.
    let folder = Path::new(SYSFS).join(interface.name.split(':').next()?);
    let index = read(&folder, "ifindex")?.parse().ok();
    (index == interface.index).then_some(folder)
}

fn read(folder: &Path, attribute: &str) -> Option<String> {
    Some(std::fs::read_to_string(folder.join(attribute)).ok()?.trim().to_owned())
}

/// Whether the interface of this sysfs folder is a network adapter, or is stacked on one. Each
/// `lower_*` entry leads to an interface beneath it, and Linux allows no cycle of those.
fn rests_on_hardware(folder: &Path) -> bool {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut lower =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("lower_"));
    folder.join("device").exists() || lower.any(|entry| rests_on_hardware(&entry.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_is_known_by_what_sysfs_says_of_it() {
        for (folders, flags, kind) in [
            (&["device"][..], "0x1003", InterfaceKind::Hardware),
            (&["brif", "lower_a", "lower_b/lower_c/device"], "0x1003", InterfaceKind::Hardware),
            (&["brif", "lower_a"], "0x1003", InterfaceKind::LocalBridge),
            (&[], "0x1003", InterfaceKind::Virtual),
            (&["tun_flags"], "0x1003", InterfaceKind::Tunnel),
            (&[], "0x83", InterfaceKind::Tunnel),
        ] {
            let interface = tempfile::tempdir().unwrap();
            for folder in folders {
                std::fs::create_dir_all(interface.path().join(folder)).unwrap();
            }
            std::fs::write(interface.path().join("flags"), format!("{flags}\n")).unwrap();
            assert_eq!(InterfaceKind::described_in(interface.path()), kind, "{folders:?}");
        }
    }
}
