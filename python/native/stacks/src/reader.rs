//! The thread that empties the ring buffer, and the handle that talks to it.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::event::Event;
use crate::intake::Intake;
use crate::learner::{Install, Learned, Learner};
use crate::stack::Stack;
use crate::stalls::{self, Watched};
use crate::tracker::{Drained, Tracker};

/// The kernel wakes the reader only for what is urgent; the rest waits this long at most.
const NAP: Duration = Duration::from_millis(100);
/// After one in which nothing came.
const IDLE_NAP: Duration = Duration::from_millis(300);
/// The same while a runtime shows code that is new to us, whose names may not last.
const EAGER_NAP: Duration = Duration::from_millis(8);

/// Unwinding gives way to the target. With much more, an overloaded host would never get its stacks.
/// The learners keep their priority, since they take the target's address-space lock.
const NICENESS: i32 = 5;

enum Message {
    Record(Vec<u8>),
    Learned(Learned),
    /// Dropped once no mappings are being read.
    Waiter(Sender<()>),
    Drain,
    Close,
}

/// A channel whose receiver can sleep in `poll`.
#[derive(Clone)]
pub struct Mailbox {
    messages: Sender<Message>,
    bell: Arc<UnixStream>,
}

impl Mailbox {
    pub fn add(&self, record: Vec<u8>) {
        self.send(Message::Record(record));
    }

    /// The channel is closed once no mappings are being read.
    pub fn when_learned(&self) -> Receiver<()> {
        let (waiter, dropped) = channel();
        self.send(Message::Waiter(waiter));
        dropped
    }

    pub fn ask_for_stacks(&self) {
        self.send(Message::Drain);
    }

    fn send(&self, message: Message) {
        if self.messages.send(message).is_ok() {
            // A full socket has rung already.
            let _ = (&*self.bell).write(&[0]);
        }
    }
}

/// What one reader passes on to the next.
pub struct Setting {
    pub intake: Arc<Intake>,
    pub install: Install,
    pub proc: PathBuf,
}

pub struct Reader {
    pub mailbox: Mailbox,
    pub replies: Receiver<Drained>,
    pub thread: Watched,
}

impl Reader {
    pub fn start(setting: &Setting) -> io::Result<Self> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let (messages, inbox) = channel();
        let (reply, replies) = channel();
        let mailbox = Mailbox {
            messages,
            bell: Arc::new(bell),
        };
        let (answers, intake) = (mailbox.clone(), setting.intake.clone());
        let answer = move |learned| answers.send(Message::Learned(learned));
        let learner = Learner::start(&setting.proc, setting.install.clone(), answer)?;
        let work = move || run(&intake, Tracker::new(learner), &inbox, &ear, &reply);
        Ok(Self {
            mailbox,
            replies,
            thread: Watched::spawn("mitrace-stacks", work)?,
        })
    }

    /// Gives up a reader that is stuck, and returns what is left of its samples.
    pub fn replace(&mut self, setting: &Setting) -> io::Result<Vec<Stack>> {
        self.thread.give_up();
        let lost = setting.intake.write_off();
        *self = Self::start(setting)?;
        Ok(lost)
    }
}

impl Drop for Reader {
    /// Joins no thread, because any of them may be stuck in the kernel.
    fn drop(&mut self) {
        self.mailbox.send(Message::Close);
    }
}

fn run(
    intake: &Intake,
    mut tracker: Tracker,
    inbox: &Receiver<Message>,
    mut ear: &UnixStream,
    reply: &Sender<Drained>,
) {
    // SAFETY: this takes no pointers. On Linux it changes only the calling thread.
    unsafe { libc::nice(NICENESS) };
    let mut drain_asked = None;
    let mut waiter = None;
    let mut was_empty = false;
    loop {
        let next_read = tracker.start_due_reads(drain_asked.is_some());
        let nap = match (tracker.is_eager(), was_empty) {
            (true, _) => EAGER_NAP,
            (_, true) => IDLE_NAP,
            _ => NAP,
        };
        stalls::rest();
        sleep_on(
            [intake.ring_fd, ear.as_raw_fd()],
            next_read.map_or(nap, |wait| wait.min(nap)),
        );
        let _ = ear.read(&mut [0; 1024]);

        // The ring goes first: what was sampled before a message was sent must be unwound with
        // the mappings of that time, and be part of that drain.
        let messages: Vec<_> = inbox.try_iter().collect();
        was_empty = messages.is_empty() && drain_asked.is_none();
        for record in intake.take() {
            was_empty = false;
            if let Some(event) = Event::parse(&record) {
                tracker.handle(event);
            }
        }
        for message in messages {
            match message {
                Message::Record(record) => {
                    if let Some(Event::Sample(sample)) = Event::parse(&record) {
                        tracker.sampled_asleep(&sample);
                    }
                }
                Message::Learned(Learned::Mappings(id, read)) => tracker.learned(id, read),
                Message::Learned(Learned::Names(id, answer)) => tracker.named(id, answer),
                Message::Learned(Learned::KnownProgram(of, read)) => tracker.reopened(&of, read),
                Message::Waiter(new) => waiter = Some(new),
                Message::Drain => drain_asked = Some(Instant::now()),
                Message::Close => return,
            }
        }
        tracker.tidy();
        waiter.take_if(|_| !tracker.is_learning());
        if let Some(stacks) = drain_asked.and_then(|asked| tracker.take_stacks(asked)) {
            drain_asked = None;
            let _ = reply.send(stacks);
        }
    }
}

fn sleep_on(descriptors: [RawFd; 2], timeout: Duration) {
    let mut polled = descriptors.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let timeout_ms = timeout.as_micros().div_ceil(1000) as i32;
    // SAFETY: the length is the array's.
    unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, timeout_ms) };
}
