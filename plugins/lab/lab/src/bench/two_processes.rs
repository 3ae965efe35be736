//! Runs a session of two real processes on loopback, for `lab bench scene`. This process is the guest, so that
//! its thread can be timed. It starts the same command with `--host` as the host, which owns the objects.

use crate::runner::CANCEL_CHECK_INTERVAL;
use crate::simulator::{StandardTransport, StubServices};
use crate::{ExperimentRunner, Findings, RunnerMessage};
use madake_kernel::Report;
use madake_kernel_native::NativeKernel;
use madake_module::{Error, Module, Result, Time};
use madake_object::{Object, expansion::ObjectModule};
use madake_world::{channels::Channels, transport::Transport};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{cell::RefCell, rc::Rc, time::Duration};

const MODULE: &str = "madake/bench";
/// How much longer than its expected duration a measurement may take before it fails.
const MEASUREMENT_GRACE_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(id = "pair")]
pub(super) struct TwoProcessOptions {
    #[arg(long, value_enum, default_value = "auto")]
    pub(super) transport: StandardTransport,
    /// Of each measurement between two processes
    #[arg(long, default_value = "3s", value_parser = spell)]
    pub(super) spell: Duration,
    /// Be the other process, with this key, until the input ends
    #[arg(long, hide = true)]
    host: Option<u128>,
}

fn spell(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| allowed.contains(time)).ok_or("give a time from 10ms to 1h")
}

/// One end of the session: a real kernel with real sockets.
pub(super) struct BenchParticipant<'a> {
    pub(super) kernel: NativeKernel,
    pub(super) channels: Channels,
    /// The numbers that this participant's objects have logged, which is how they report results.
    logged: Rc<RefCell<Vec<f64>>>,
    runner: &'a ExperimentRunner,
    /// The address at which the other process can reach this one.
    contact: String,
    /// On the guest, the host's process.
    host_process: Option<Child>,
}

/// Starts a host process with `objects` objects of type `T`, each with `config`, joins it, and runs
/// `measure` on the guest. With `--host`, this process is the host instead.
pub(super) fn session<T: Object>(
    (objects, config): (u32, &str),
    options: &TwoProcessOptions,
    runner: &ExperimentRunner,
    measure: impl FnOnce(&mut BenchParticipant) -> Result<Findings>,
) -> Result<Findings> {
    let key = options.host.unwrap_or_else(|| fastrand::u128(..));
    let start = |contact| {
        let configs = vec![config.to_owned(); objects as usize];
        BenchParticipant::start::<T>(configs, key, contact, options.transport, runner)
    };
    if options.host.is_some() {
        return start(None)?.host();
    }
    let mut host_process = Command::new(std::env::current_exe()?)
        .args(["lab", "bench", "scene", "--transport", options.transport.name()])
        .args([format!("--objects={objects}"), format!("--host={key}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let contact =
        host_process.stdout.as_mut().and_then(|stdout| BufReader::new(stdout).lines().next());
    let mut guest = start(Some(contact.ok_or("the other process has failed")??))?;
    guest.host_process = Some(host_process);
    measure(&mut guest)
}

impl<'a> BenchParticipant<'a> {
    fn start<T: Object>(
        configs: Vec<String>,
        key: u128,
        contact: Option<String>,
        transport: StandardTransport,
        runner: &'a ExperimentRunner,
    ) -> Result<Self> {
        let logged = Rc::<RefCell<Vec<f64>>>::default();
        let log = logged.clone();
        let mut kernel = NativeKernel::new(Default::default(), move |_, report| {
            if let Report::Log(_, line) = report {
                log.borrow_mut()
                    .extend(line.split_once(": ").and_then(|parts| parts.1.parse::<f64>().ok()));
            }
        })?;
        kernel.adopt_linked("udp", &madake_udp::ENTRY)?;
        transport.start(&mut kernel)?;
        let module = (MODULE, kernel.adopt(MODULE, ObjectModule::<T>::start)?);
        let key = std::array::from_fn(|nth| key.to_le_bytes()[nth % 16]);
        let random = fastrand::Rng::new();
        StubServices { module, configs, grid: None, contact, key, random }.start(&mut kernel)?;
        let mut services = None;
        kernel.adopt("bench", |host| {
            services = Some((host.service()?, host.service::<Transport>()?.contacts()?.pop()));
            Ok(())
        })?;
        let (channels, contact) = services.ok_or("the benchmark did not start")?;
        let contact = contact.unwrap_or_default().into();
        Ok(Self { kernel, channels, logged, runner, contact, host_process: None })
    }

    /// Prints this participant's address for the guest, and runs until standard input ends.
    fn host(mut self) -> Result<Findings> {
        let listening = std::thread::Builder::new().spawn(|| std::io::stdin().lines().count())?;
        self.run_until(self.kernel.now() + CANCEL_CHECK_INTERVAL)?;
        self.runner.send(RunnerMessage::Result(self.contact.clone()));
        while !listening.is_finished() {
            self.run_until(self.kernel.now() + CANCEL_CHECK_INTERVAL)?;
        }
        // The guest measures and judges, so the host has nothing to report.
        Ok(Findings::default())
    }

    pub(super) fn run_until(&mut self, end: Time) -> Result<()> {
        while self.kernel.now() < end {
            let next_check = end.min(self.kernel.now() + CANCEL_CHECK_INTERVAL);
            while self.kernel.now() < next_check {
                self.kernel.turn(Some(next_check));
            }
            self.runner.check_cancelled()?;
        }
        Ok(())
    }

    /// Runs until the objects have logged `count` numbers, which should take `expected`, and
    /// returns them.
    pub(super) fn await_logged_numbers(
        &mut self,
        count: usize,
        expected: Duration,
    ) -> Result<Vec<f64>> {
        let deadline = self.kernel.now() + expected + MEASUREMENT_GRACE_TIME;
        while self.logged.borrow().len() < count {
            if self.kernel.now() > deadline {
                return Err(Error::new(
                    "the two processes do not hear each other; see `madake doctor`",
                ));
            }
            self.run_until(self.kernel.now() + CANCEL_CHECK_INTERVAL)?;
        }
        Ok(self.logged.take())
    }
}

impl Drop for BenchParticipant<'_> {
    fn drop(&mut self) {
        if let Some(mut host_process) = self.host_process.take() {
            // `wait` closes the host's standard input, which tells the host to exit.
            let _ = host_process.wait();
        }
    }
}
