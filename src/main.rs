fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_glibc();
    parqway::cli::main()
}

/// Left to itself, glibc keeps freed memory in an arena for each thread, and in the gaps between
/// small blocks. That more than doubles the peak of many transfers, and a long one creeps up.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "these calls take only integers, and `mallopt` runs before any other thread")]
fn tune_glibc() {
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
        libc::mallopt(libc::M_MXFAST, 0);
    }
    // What is handed back must be faulted in again, which costs a tenth of the speed if it is done
    // often. So that is done often only while the process is larger than one transfer needs.
    // The program's own pages are left out, since a lake's code alone can be larger.
    const ROOMY_BYTES: u64 = 67_000_000;
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let resident = move || {
        let counts = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages = |field: usize| counts.split(' ').nth(field)?.parse::<u64>().ok();
        Some(page_bytes * pages(1)?.saturating_sub(pages(2)?))
    };
    std::thread::spawn(move || {
        let pause = |milliseconds| std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        loop {
            pause(100);
            (0..36).take_while(|_| resident().is_none_or(|bytes| bytes < ROOMY_BYTES)).for_each(|_| pause(25));
            unsafe { libc::malloc_trim(0) };
        }
    });
}
