//! The callback tree, the loop and services, as a module sees them.

use madake_kernel::Report;
use madake_kernel_native::NativeKernel;
use madake_module::{Host, ModuleId, NodeId, Place, Result, interface};
use std::cell::RefCell;
use std::net::UdpSocket;
use std::rc::Rc;
use std::time::Duration;

/// A module that the test plays itself.
struct TestModule {
    kernel: NativeKernel,
    host: Rc<Host<()>>,
    module: ModuleId,
    log: Rc<RefCell<Vec<&'static str>>>,
}

impl TestModule {
    fn new() -> Self {
        let (mut kernel, mut host) =
            (NativeKernel::new(Default::default(), |_, _| ()).unwrap(), None);
        let module = kernel.adopt("rig", |given| {
            host = Some(Rc::new(given));
            Ok(())
        });
        Self { kernel, host: host.unwrap(), module: module.unwrap(), log: Rc::default() }
    }

    fn add(&self, name: &'static str, place: Place) -> NodeId {
        self.add_doing(name, place, |_| ())
    }

    fn add_doing(
        &self,
        name: &'static str,
        place: Place,
        work: impl Fn(&Host<()>) + 'static,
    ) -> NodeId {
        let (log, host) = (self.log.clone(), self.host.clone());
        let run = move |(): &mut ()| {
            log.borrow_mut().push(name);
            work(&host);
            Ok(())
        };
        self.host.add_callback(name, place, run).unwrap()
    }

    /// What runs in one turn that does not wait.
    fn turn(&mut self) -> String {
        self.kernel.turn(Some(self.kernel.now()));
        self.log.take().join(" ")
    }

    /// What runs in the next turn in which anything does.
    fn wait(&mut self) -> String {
        while self.log.borrow().is_empty() {
            self.kernel.turn(None);
        }
        self.log.take().join(" ")
    }
}

fn named(host: &Host<()>, name: &str) -> NodeId {
    host.callbacks().iter().find(|callback| callback.name == name).unwrap().id
}

#[test]
fn children_run_before_and_after_their_parent() {
    let mut rig = TestModule::new();
    let root = rig.add("root", Place::Root);
    let after = rig.add("after", Place::After(root));
    rig.add("last", Place::After(root));
    rig.add("before", Place::Before(root));
    rig.add("between", Place::Before(after));
    rig.host.wake(root);
    assert_eq!(rig.turn(), "before root between after last");
    rig.host.wake(after);
    assert_eq!(rig.turn(), "between after");
}

#[test]
fn a_paused_subtree_rests_and_catches_up_once() {
    let mut rig = TestModule::new();
    let root = rig.add("root", Place::Root);
    let branch = rig.add("branch", Place::After(root));
    rig.add("leaf", Place::After(branch));
    rig.host.pause(branch);
    for _ in 0..2 {
        rig.host.wake(root);
        assert_eq!(rig.turn(), "root");
    }
    rig.host.resume(branch);
    assert_eq!([rig.turn(), rig.turn()], ["branch leaf", ""]);
}

#[test]
fn a_callback_can_prune_or_pause_the_subtree_that_it_runs_in() {
    let mut rig = TestModule::new();
    let root = rig.add("root", Place::Root);
    let doomed = rig.add("doomed", Place::After(root));
    rig.add_doing("saw", Place::Before(doomed), |host| host.prune(named(host, "doomed")));
    rig.add_doing("brake", Place::After(root), |host| host.pause(named(host, "root")));
    rig.add("spared", Place::After(root));
    rig.host.wake(root);
    assert_eq!(rig.turn(), "root saw brake");
    assert_eq!(rig.host.callbacks().len(), 3);
    assert!(rig.host.add_callback("late", Place::After(doomed), |_| Ok(())).is_err());
}

#[test]
fn a_root_fires_on_a_timer_a_descriptor_or_another_thread() {
    let mut rig = TestModule::new();
    let [timer, socket, thread] =
        ["timer", "socket", "thread"].map(|name| rig.add(name, Place::Root));
    let due = rig.kernel.now() + Duration::from_millis(20);
    rig.host.wake_at(timer, Some(due));
    assert!(rig.wait() == "timer" && rig.kernel.now() >= due);

    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    rig.host.wake_when_readable(socket, &udp).unwrap();
    udp.send_to(b"hello", udp.local_addr().unwrap()).unwrap();
    assert_eq!(rig.wait(), "socket");
    assert_eq!(udp.recv(&mut [0; 8]).unwrap(), 5);

    let waker = rig.host.waker(thread);
    std::thread::spawn(move || waker.wake());
    assert_eq!(rig.wait(), "thread");
}

#[test]
fn a_callback_that_wakes_itself_starves_nobody() {
    let mut rig = TestModule::new();
    let flush = rig.add("flush", Place::Root);
    let busy = rig.add_doing("busy", Place::Root, move |host| {
        host.wake_last(flush);
        host.wake(named(host, "busy"));
        host.wake(named(host, "other"));
    });
    rig.add("other", Place::Root);
    rig.host.wake(busy);
    assert_eq!([rig.turn(), rig.turn()], ["busy other flush"; 2]);
}

interface! {
    /// A service for the tests.
    pub struct Narrow = "answer/1";
    pub trait NarrowProvider {
        /// Divides 42, and panics on zero.
        fn divide(&mut self, by: u8) -> Result<u8>;
    }
}

interface! {
    /// The same name, wrongly given to another layout.
    pub struct Wide = "answer/1";
    pub trait WideProvider {
        /// Divides 42.
        fn divide(&mut self, by: u64) -> Result<u64>;
    }
}

interface! {
    /// A revision that `answer/1` has replaced.
    pub struct Retired = "answer/0";
    pub trait RetiredProvider {
        /// Does nothing.
        fn idle(&mut self) -> Result<()>;
    }
}

struct Answer;

impl NarrowProvider for Answer {
    fn divide(&mut self, by: u8) -> Result<u8> {
        Ok(42 / by)
    }
}

#[test]
fn a_watched_service_comes_is_checked_and_goes_with_its_panic() {
    let mut rig = TestModule::new();
    rig.host.watch::<Narrow>(rig.add("watcher", Place::Root));
    let provider =
        rig.kernel.adopt("provider", |host| host.offer::<Narrow>().map(|()| Answer)).unwrap();
    assert_eq!((rig.turn(), rig.host.providers::<Narrow>()), ("watcher".into(), vec![provider]));

    let mismatch = rig.host.service_of::<Wide>(provider).err().unwrap().to_string();
    assert!(mismatch.contains("answer/1") && mismatch.lines().count() == 1, "{mismatch}");
    let retired = rig.host.service::<Retired>().err().unwrap().to_string();
    assert!(retired.contains("has answer/1 in place of answer/0; rebuild"), "{retired}");
    let answer: Narrow = rig.host.service_of(provider).unwrap();
    assert_eq!(answer.divide(2), Ok(21));
    assert!(answer.divide(0).unwrap_err().is_stopped());

    assert_eq!((rig.turn(), rig.host.providers::<Narrow>()), ("watcher".into(), vec![]));
    assert!(answer.divide(2).unwrap_err().is_stopped());
    assert!(!rig.kernel.is_running(provider) && rig.kernel.is_running(rig.module));
}

#[test]
fn a_panic_in_the_kernels_answer_fails_the_caller_and_nobody_else() {
    let failures = Rc::new(RefCell::new(Vec::new()));
    let heard = failures.clone();
    let observer = move |name: &str, report: Report<'_>| match report {
        Report::Log(_, text) => panic!("cannot show {text}"),
        Report::Failed(reason) => heard.borrow_mut().push(format!("{name}: {reason}")),
        _ => {}
    };
    let mut kernel = NativeKernel::new(Default::default(), observer).unwrap();
    let bystander = kernel.adopt("bystander", |_| Ok(())).unwrap();
    let talker = kernel.adopt("talker", |host: Host<()>| {
        host.info("hello");
        Ok(())
    });
    kernel.turn(Some(kernel.now()));
    assert_eq!(
        failures.take(),
        ["talker: in answering its call, Madake's kernel panicked: cannot show hello"]
    );
    assert!(!kernel.is_running(talker.unwrap()) && kernel.is_running(bystander));
}
