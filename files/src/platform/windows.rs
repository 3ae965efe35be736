//! Files on Windows, which has access lists in place of modes, and whose locks stop reads and writes.

use crate::names::{FOLDER_LOCK, TEMPORARY_PREFIX};
use std::ffi::c_void;
use std::fs::{self, File, TryLockError};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::Path;
use std::{io, ptr, time::Duration};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, ERROR_SUCCESS,
    GENERIC_READ, GENERIC_WRITE, HANDLE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
    GetNamedSecurityInfoW, SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, SECURITY_ATTRIBUTES, SetFileSecurityW,
    TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

/// In SDDL: all rights for the owner, the system and the administrators, and reading for everyone.
const READABLE_BY_EVERYONE: &str =
    "D:(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FRFX;;;WD)";
/// The pseudo-handle that `GetCurrentProcessToken` returns.
const PROCESS_TOKEN: HANDLE = ptr::without_provenance_mut(-4_isize as usize);
/// A virus scanner holds each new file for a moment, so a rename is tried this often.
const RENAME_ATTEMPTS: u32 = 20;
const RENAME_PAUSE: Duration = Duration::from_millis(25);

/// Memory that Windows has allocated for a result.
struct LocalAllocation(*mut c_void);

impl Drop for LocalAllocation {
    fn drop(&mut self) {
        // SAFETY: the pointer is from `LocalAlloc`, and nothing else frees it.
        unsafe { LocalFree(self.0) };
    }
}

fn check(has_succeeded: i32) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A path as Windows takes it. The folder is made canonical, which lifts the limit of 260 characters.
fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    let mut path = std::path::absolute(path)?;
    if let Some((folder, name)) = path.parent().zip(path.file_name()) {
        path = folder.canonicalize().unwrap_or(folder.into()).join(name);
    }
    let wide = Vec::from_iter(path.as_os_str().encode_wide());
    if wide.contains(&0) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    Ok([wide, vec![0]].concat())
}

/// The security identifier (SID) of this process's user, as text.
fn user_sid() -> io::Result<String> {
    // The SID follows the `TOKEN_USER`, and has 68 bytes at most.
    let mut buffer = [0_usize; 32];
    let mut text = ptr::null_mut();
    // SAFETY: the buffer is aligned and has the stated size. Each pointer is read only after the call that
    // sets it has succeeded, and the text ends in a zero.
    unsafe {
        let size = size_of_val(&buffer) as u32;
        let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
        check(GetTokenInformation(PROCESS_TOKEN, TokenUser, user.cast(), size, &mut 0))?;
        check(ConvertSidToStringSidW((*user).User.Sid, &mut text))?;
        let _allocation = LocalAllocation(text.cast());
        let units = (0..).map(|index| *text.add(index)).take_while(|unit| *unit != 0);
        Ok(String::from_utf16_lossy(&Vec::from_iter(units)))
    }
}

fn security_descriptor(sddl: &str) -> io::Result<LocalAllocation> {
    let sddl = Vec::from_iter(sddl.encode_utf16().chain([0]));
    let mut descriptor = ptr::null_mut();
    // SAFETY: the text ends in a zero, and the size is optional.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            sddl.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            ptr::null_mut(),
        )
    })?;
    Ok(LocalAllocation(descriptor))
}

/// An access list that inherits nothing, and admits only this user and the system.
fn private_descriptor() -> io::Result<LocalAllocation> {
    security_descriptor(&format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", user_sid()?))
}

fn access_list(path: &Path) -> io::Result<LocalAllocation> {
    let path = wide_path(path)?;
    let mut descriptor = ptr::null_mut();
    // SAFETY: the path ends in a zero, and the pointers to the descriptor's parts are optional.
    let code = unsafe {
        GetNamedSecurityInfoW(
            path.as_ptr(),
            SE_FILE_OBJECT,
            DACL_SECURITY_INFORMATION,
            ptr::null_mut(),
            ptr::null_mut(),
            ptr::null_mut(),
            ptr::null_mut(),
            &mut descriptor,
        )
    };
    match code {
        ERROR_SUCCESS => Ok(LocalAllocation(descriptor)),
        code => Err(io::Error::from_raw_os_error(code as i32)),
    }
}

fn set_access_list(path: &Path, descriptor: &LocalAllocation) -> io::Result<()> {
    let path = wide_path(path)?;
    // SAFETY: the path ends in a zero, and the descriptor is valid.
    check(unsafe { SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor.0) })
}

/// Opens a file for reading and writing. If it is new, it is private from its first moment.
pub(crate) fn create_private(path: &Path, must_be_new: bool) -> io::Result<File> {
    if !must_be_new && path.exists() {
        return File::options().read(true).write(true).truncate(true).open(path);
    }
    let path = wide_path(path)?;
    let descriptor = private_descriptor()?;
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    };
    // SAFETY: the path ends in a zero, the descriptor outlives the call, and the result is owned or invalid.
    let handle = unsafe {
        HandleOrInvalid::from_raw_handle(CreateFileW(
            path.as_ptr(),
            GENERIC_READ | GENERIC_WRITE,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            &attributes,
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            ptr::null_mut(),
        ))
    };
    OwnedHandle::try_from(handle).map(File::from).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn keep_private(path: &Path) -> io::Result<()> {
    set_access_list(path, &private_descriptor()?)
}

pub(crate) fn let_everyone_read(path: &Path) -> io::Result<()> {
    set_access_list(path, &security_descriptor(READABLE_BY_EVERYONE)?)
}

/// Where there are no access lists, or a file server lets users set none, `to` keeps its folder's.
pub(crate) fn copy_access_list(from: &Path, to: &Path) {
    let _ = access_list(from).and_then(|descriptor| set_access_list(to, &descriptor));
}

/// Locks one byte far beyond the file's end. The standard library locks every byte, and then no other handle
/// could read the file.
fn lock_with(file: &File, flags: u32) -> io::Result<()> {
    let mut position = OVERLAPPED::default();
    position.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    // SAFETY: the handle is open and synchronous, so `position` is not used after the call.
    check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut position) })
}

fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

fn try_lock_with(file: &File, flags: u32) -> Result<(), TryLockError> {
    lock_with(file, flags | LOCKFILE_FAIL_IMMEDIATELY).map_err(|error| {
        match has_code(&error, ERROR_LOCK_VIOLATION) {
            true => TryLockError::WouldBlock,
            false => TryLockError::Error(error),
        }
    })
}

pub(crate) fn lock(file: &File) -> io::Result<()> {
    lock_with(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub(crate) fn try_lock(file: &File) -> Result<(), TryLockError> {
    try_lock_with(file, LOCKFILE_EXCLUSIVE_LOCK)
}

pub(crate) fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    try_lock_with(file, 0)
}

/// Opens what is locked to show that `folder` is in use. A folder itself cannot be locked.
pub(crate) fn open_folder_lock(folder: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(folder.join(FOLDER_LOCK))
}

pub(crate) fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    for _ in 1..RENAME_ATTEMPTS {
        match rename_over_open_file(from, to) {
            Err(error) if has_code(&error, ERROR_SHARING_VIOLATION) => {
                std::thread::sleep(RENAME_PAUSE)
            }
            outcome => return outcome,
        }
    }
    rename_over_open_file(from, to)
}

/// A loaded DLL cannot be replaced, and nor can any open file except on NTFS. Both can be renamed.
fn rename_over_open_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if has_code(&error, ERROR_ACCESS_DENIED) && to.is_file() => {}
        outcome => return outcome,
    }
    let unique = format!("{:016x}", fastrand::u64(..));
    // If the process ends between the next two steps, the old file stays, under a name that is not swept.
    let old = to.with_added_extension(format!("{unique}.old"));
    fs::rename(to, &old)?;
    if let Err(error) = fs::rename(from, to) {
        return fs::rename(&old, to).and(Err(error));
    }
    // What cannot be deleted yet is left for a sweep.
    let abandoned = to.with_file_name(format!("{TEMPORARY_PREFIX}{unique}"));
    let _ = fs::rename(&old, &abandoned).and_then(|()| fs::remove_file(&abandoned));
    Ok(())
}
