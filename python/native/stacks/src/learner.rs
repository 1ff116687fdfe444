//! The threads that read mappings.
//!
//! Reading `/proc/PID/maps` waits for the target's address-space lock, perhaps for ever. Nobody
//! joins these threads, and the kernel's wait is killable, so they hold up neither us nor our exit.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use crate::event::ProcessId;
use crate::mappings::{Mappings, OpenFiles};

/// A process has one read under way at most, so it takes this many stuck ones to stop learning.
const THREADS: usize = 4;

pub struct Learner {
    requests: Sender<ProcessId>,
    proc: PathBuf,
}

impl Learner {
    /// `answer` is called once for each request, with None if the process could not be read.
    pub fn start(
        proc: &Path,
        answer: impl Fn(ProcessId, Option<Mappings>) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (requests, queue) = channel::<ProcessId>();
        let shared = Arc::new((Mutex::new(queue), OpenFiles::new()));
        for _ in 0..THREADS {
            let (shared, answer, proc) = (shared.clone(), answer.clone(), proc.to_owned());
            thread::Builder::new()
                .name("mitrace-maps".into())
                .spawn(move || {
                    let (queue, files) = &*shared;
                    let next = || queue.lock().unwrap().recv();
                    while let Ok(process) = next() {
                        answer(process, Mappings::read(&proc, process.pid, files));
                    }
                })?;
        }
        Ok(Self {
            requests,
            proc: proc.into(),
        })
    }

    /// This takes no lock of the process's, so any thread may ask.
    pub fn exists(&self, process: ProcessId) -> bool {
        fs::exists(self.proc.join(process.pid.to_string())).unwrap_or(true)
    }

    pub fn request(&self, process: ProcessId) {
        // The threads outlive this sender.
        let _ = self.requests.send(process);
    }
}
