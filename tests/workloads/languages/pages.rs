//! Page faults inside a Rust method, on a spawned thread.

mod store {
    pub struct Table;

    impl Table {
        #[inline(never)]
        pub fn fill(bytes: usize) {
            let mut cells = std::hint::black_box(vec![0u8; bytes]);
            cells.iter_mut().step_by(4096).for_each(|cell| *cell = 1);
            std::hint::black_box(cells);
        }
    }
}

fn main() {
    let worker = std::thread::spawn(|| (0..4).for_each(|_| store::Table::fill(64 << 20)));
    worker.join().unwrap();
}
