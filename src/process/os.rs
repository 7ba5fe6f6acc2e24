//! What Linux and macOS do differently.

pub use system::*;

#[cfg(target_os = "linux")]
mod system {
    use std::{
        ffi::CStr,
        fs::{self, File},
        io::{self, Read},
        path::PathBuf,
    };

    use rustix::process::{Pid, getpid, set_child_subreaper};

    use crate::support::graph::closure;

    /// Whether [`adopt_orphans`] works, so that having no children means having no descendants.
    pub const ADOPTS_ORPHANS: bool = true;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    pub fn rename_process(name: &CStr) {
        // SAFETY: the kernel copies the string.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }

    /// Whether [`own_executable`] works even after an upgrade has replaced the file.
    pub const EXECUTABLE_OUTLIVES_UPGRADE: bool = true;

    pub fn own_executable() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    /// The `/proc` of another pid namespace would give numbers that mean other processes here.
    fn proc_is_ours() -> bool {
        fs::read_link("/proc/self").is_ok_and(|pid| pid == getpid().to_string())
    }

    /// At a cost that does not grow with the machine's other processes. It can miss one whose parent
    /// or sibling ends meanwhile.
    pub fn likely_descendants() -> Vec<Pid> {
        // Kernels can be built without these lists.
        if !proc_is_ours() || !fs::exists("/proc/thread-self/children").unwrap_or(false) {
            return all_processes();
        }
        closure(vec![getpid()], children_of)
    }

    fn children_of(parent: &Pid) -> Vec<Pid> {
        let mut children = Vec::new();
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            children.extend(list.split(' ').filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
        }
        children
    }

    pub fn all_processes() -> Vec<Pid> {
        let entries =
            fs::read_dir("/proc").into_iter().filter(|_| proc_is_ours()).flatten().flatten();
        let pid = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        entries.filter_map(pid).collect()
    }

    /// `None` if it has gone.
    pub fn parent_of(pid: Pid) -> Option<Pid> {
        // `pid (name) state parent ...`, where the name can hold anything.
        let mut start = [0; 256];
        let size = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut start).ok()?;
        let stat = &start[..size];
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::{ffi::CStr, io, mem, ptr};

    use rustix::process::Pid;
    pub use std::env::current_exe as own_executable;

    pub use self::all_processes as likely_descendants;

    pub const ADOPTS_ORPHANS: bool = false;
    pub const EXECUTABLE_OUTLIVES_UPGRADE: bool = false;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn rename_process(_: &CStr) {}

    pub fn all_processes() -> Vec<Pid> {
        // SAFETY: with no buffer it only counts.
        let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
        let mut pids = vec![0; count.max(0) as usize * 2];
        // SAFETY: the size is that of the buffer, in bytes.
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as i32) };
        pids.into_iter().filter_map(Pid::from_raw).collect()
    }

    pub fn parent_of(pid: Pid) -> Option<Pid> {
        // SAFETY: the struct is plain integers, and the size is its own. A failure leaves it zero.
        let info = unsafe {
            let mut info: libc::proc_bsdinfo = mem::zeroed();
            let (buffer, size) = ((&raw mut info).cast(), size_of::<libc::proc_bsdinfo>() as i32);
            libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDTBSDINFO, 0, buffer, size);
            info
        };
        Pid::from_raw(info.pbi_ppid as i32)
    }
}
