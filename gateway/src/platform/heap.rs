//! Has glibc keep free memory while there is work, and return it after. Elsewhere this does nothing.
//!
//! By default it shrinks the heap after each large request and faults it in again for the next,
//! which triples the cost of an image. Yet it keeps for good what lies below anything in use.

pub use imp::{keep_free_memory, return_free_memory, shrink_own};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
mod imp {
    use libc::{M_MMAP_THRESHOLD, M_MXFAST, M_TRIM_THRESHOLD, c_int};
    use parking_lot::Mutex;

    /// Free bytes at the top of a thread's heap.
    const MOST_KEPT: c_int = 128 << 20;

    fn set(option: c_int, value: c_int) {
        // SAFETY: it takes no pointer, and glibc locks what it changes.
        unsafe { libc::mallopt(option, value) };
    }

    pub fn keep_free_memory() {
        // The most that glibc accepts.
        set(M_MMAP_THRESHOLD, 32 << 20);
        set(M_TRIM_THRESHOLD, MOST_KEPT);
        // Each large allocation would first sweep these lists of small ones.
        set(M_MXFAST, 0);
    }

    /// Returns the top of this thread's heap, which glibc looks at only when 64 KiB or more are freed.
    pub fn shrink_own() {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock();
        set(M_TRIM_THRESHOLD, 0);
        drop(std::hint::black_box(Vec::<u8>::with_capacity(64 << 10)));
        set(M_TRIM_THRESHOLD, MOST_KEPT);
    }

    /// Returns all that is free below the tops of the heaps, and holds up each thread meanwhile.
    pub fn return_free_memory() {
        // SAFETY: it takes no pointer, and locks each heap itself.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod imp {
    pub fn keep_free_memory() {}
    pub fn shrink_own() {}
    pub fn return_free_memory() {}
}
