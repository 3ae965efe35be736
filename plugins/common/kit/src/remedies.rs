//! What a user should do about something that this machine lacks, for the system that it runs.

const fn for_system(
    linux: &'static str,
    macos: &'static str,
    windows: &'static str,
) -> &'static str {
    if cfg!(windows) {
        windows
    } else if cfg!(target_os = "macos") {
        macos
    } else {
        linux
    }
}

/// There is no graphics adapter.
pub const GRAPHICS: &str = for_system(
    "install mesa-vulkan-drivers, or your card's Vulkan driver",
    "Madake needs a Mac that has Metal",
    "install your card's driver, for Direct3D 12 or Vulkan",
);

/// There is no window system to connect to.
pub const DISPLAY: &str = for_system(
    "to make one on a server, install xvfb",
    "start Madake from the desktop, and not over SSH",
    "start Madake from the desktop, and not as a service",
);

/// A file dialog does not open.
pub const FILE_DIALOG: &str =
    for_system("install xdg-desktop-portal or zenity", "try again", "try again");

/// There is no OpenXR loader.
pub const OPENXR_LOADER: &str = for_system(
    "install libopenxr-loader1, and a runtime such as Monado or SteamVR",
    "macOS has none, so open the link in the headset's own browser",
    "put Khronos's openxr_loader.dll beside madake.exe, and install a runtime such as SteamVR",
);

/// The system refuses the microphone.
pub const MICROPHONE_ACCESS: &str = for_system(
    "check the system's sound settings",
    "allow it under System Settings, Privacy & Security, Microphone",
    "allow desktop apps under Settings, Privacy, Microphone",
);

/// The system refuses a serial port. Windows says the same of a port that is in use.
pub const SERIAL_PORT_ACCESS: &str = for_system(
    "join its group, usually dialout, and log in again",
    "use its /dev/cu name, and allow its driver under System Settings",
    "close the program that is using it",
);

/// A UDP socket is granted a receive buffer of less than 4 MiB.
pub const RECEIVE_BUFFER: &str = for_system(
    "raise that with `sudo sysctl -w net.core.rmem_max=4194304`",
    "raise that with `sudo sysctl -w kern.ipc.maxsockbuf=8388608`",
    "Windows has no setting for that, so check for a network filter",
);

/// A UDP socket's send buffer is full.
pub const SEND_BUFFER: &str =
    for_system("raise net.core.wmem_max", "raise kern.ipc.maxsockbuf", "use a faster network");

/// The quotation mark that keeps a link whole in the system's shell.
pub const SHELL_QUOTE: &str = for_system("'", "'", "\"");
