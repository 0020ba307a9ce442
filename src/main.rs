fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_glibc();
    parqway::cli::main()
}

/// Left to itself, glibc keeps freed memory in an arena for each thread, and in the gaps between
/// small blocks. That more than doubles the peak of many transfers, and a long one creeps up.
/// What is handed back must be faulted in again, so doing that more often costs a tenth of the speed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "these calls take only integers, and `mallopt` runs before any other thread")]
fn tune_glibc() {
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
        libc::mallopt(libc::M_MXFAST, 0);
    }
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(1));
            unsafe { libc::malloc_trim(0) };
        }
    });
}
