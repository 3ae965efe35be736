//! One WebAssembly instance, which runs a few instructions at a time. Only this file knows the engine.

use crate::limits::{Limit, MEMORY, OUTPUT, STRETCH, TABLE};
use madake_module::{Error, Result, Time};
use madake_world::sandbox::ENTRY;
use rustix::time::{ClockId, clock_gettime};
use wasmi::errors::LimiterError;
use wasmi::{
    Caller, CompilationMode, Config, EnforcedLimits, Engine, Linker, Memory, Module,
    ResourceLimiter, Store, TrapCode, TypedFunc, TypedResumableCall, TypedResumableCallHostTrap,
    TypedResumableCallOutOfFuel, Val,
};

const IMPORTS: [&str; 4] = ["read", "write", "ask", "fail"];
/// The instructions of a step: few enough that the slowest kind makes no gap.
const STEP: u64 = 200_000;
const OUT_OF_BOUNDS: &str = "it gave a pointer that is out of bounds";

/// A slot, the time in nanoseconds, and the length of the input.
type Arguments = (u32, i64, u32);

enum Call {
    New(Arguments),
    Paused(TypedResumableCallOutOfFuel<()>),
    Asking(TypedResumableCallHostTrap<()>),
}

pub(crate) enum Step {
    Paused,
    /// It goes on after `answer`.
    Asked(Vec<u8>),
    /// Its `output` is complete.
    Done,
}

/// What the imports work on.
#[derive(Default)]
struct Ports {
    memory: Option<Memory>,
    input: Vec<u8>,
    output: Vec<u8>,
    question: Option<Vec<u8>>,
    limiter: Limiter,
}

pub(crate) struct Machine {
    store: Store<Ports>,
    entry: TypedFunc<Arguments, ()>,
    call: Option<Call>,
    depth: Limit,
}

impl Machine {
    /// It runs none of the code.
    pub(crate) fn new(code: &[u8]) -> Result<Self> {
        let depth = Limit::on_depth(longest_function(code));
        let mut config = Config::default();
        config
            .consume_fuel(true)
            .allow_start_fn(false)
            .ignore_custom_sections(true)
            .compilation_mode(CompilationMode::Eager)
            .enforced_limits(EnforcedLimits::strict())
            .set_max_recursion_depth(depth.0 as usize);
        // An engine keeps the code of all its modules until it goes itself.
        let engine = Engine::new(&config);
        let module = Module::new(&engine, code).map_err(|why| {
            format!("it is no WebAssembly that the sandbox takes ({:.200})", why.to_string())
        })?;
        if let Some(it) =
            module.imports().find(|it| it.module() != "madake" || !IMPORTS.contains(&it.name()))
        {
            return Err(format!(
                "it imports {:.80}.{:.80}, which the sandbox does not have",
                it.module(),
                it.name()
            )
            .into());
        }

        let mut store = Store::new(&engine, Ports::default());
        store.limiter(|ports| &mut ports.limiter);
        let instance = linker(&engine).and_then(|it| it.instantiate_and_start(&mut store, &module));
        let instance = instance.map_err(|why| explain(&mut store, &why, depth))?;
        store.data_mut().memory = instance.get_memory(&store, "memory");
        let entry =
            instance.get_typed_func(&store, ENTRY).ok().filter(|_| store.data().memory.is_some());
        let entry =
            entry.ok_or(format!("it must export `memory`, and `{ENTRY}(i32, i64, i32)`"))?;
        Ok(Self { store, entry, call: None, depth })
    }

    pub(crate) fn begin(&mut self, slot: u32, now: Time, input: impl IntoIterator<Item = u8>) {
        let ports = self.store.data_mut();
        ports.output.clear();
        ports.input.clear();
        ports.input.extend(input);
        self.call = Some(Call::New((slot, now.as_nanos(), ports.input.len() as u32)));
    }

    pub(crate) fn answer(&mut self, answer: Vec<u8>) {
        self.store.data_mut().input = answer;
    }

    pub(crate) fn output(&self) -> &[u8] {
        &self.store.data().output
    }

    /// Also returns its instructions. The engine counts all those of a function, even if it skips most.
    pub(crate) fn step(&mut self) -> Result<(Step, u64)> {
        let (store, Some(call)) = (&mut self.store, self.call.take()) else {
            return Ok((Step::Done, 0));
        };
        // A long copy or block cannot be split.
        let fuel = STEP + if let Call::Paused(call) = &call { call.required_fuel() } else { 0 };
        store.set_fuel(fuel).map_err(Error::new)?;
        let length = Val::I32(store.data().input.len() as i32);
        // Only a call that is resumed can have paid in advance.
        let began = (!matches!(call, Call::New(_))).then(working_milliseconds);
        let outcome = match call {
            Call::New(arguments) => self.entry.call_resumable(&mut *store, arguments),
            Call::Paused(call) => call.resume(&mut *store),
            Call::Asking(call) => call.resume(&mut *store, &[length]),
        };
        STRETCH.check(began.map_or(0, |began| working_milliseconds() - began))?;
        let (step, rest) = match outcome.map_err(|why| explain(store, &why, self.depth))? {
            TypedResumableCall::Finished(()) => (Step::Done, None),
            TypedResumableCall::OutOfFuel(call) => (Step::Paused, Some(Call::Paused(call))),
            TypedResumableCall::HostTrap(call) => match store.data_mut().question.take() {
                Some(question) => (Step::Asked(question), Some(Call::Asking(call))),
                None => return Err(Error::new(call.host_error())),
            },
        };
        self.call = rest;
        Ok((step, fuel - store.get_fuel().map_err(Error::new)?))
    }
}

/// In bytes. What is wrong with the code is for the engine to say.
fn longest_function(code: &[u8]) -> usize {
    let length = |section| match section {
        wasmparser::Payload::CodeSectionEntry(body) => body.range().len(),
        _ => 0,
    };
    wasmparser::Parser::new(0).parse_all(code).map_while(Result::ok).map(length).max().unwrap_or(0)
}

/// Of this thread. A busy or a sleeping machine adds nothing to them.
fn working_milliseconds() -> i64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

fn explain(store: &mut Store<Ports>, error: &wasmi::Error, depth: Limit) -> Error {
    store.data_mut().limiter.refusal.take().unwrap_or_else(|| match error.as_trap_code() {
        Some(TrapCode::StackOverflow) => Error::new(depth),
        Some(trap) => format!("it trapped ({trap})").into(),
        None => format!("it does not fit the sandbox ({:.200})", error.to_string()).into(),
    })
}

fn linker(engine: &Engine) -> Result<Linker<Ports>, wasmi::Error> {
    let mut linker = Linker::new(engine);
    // The input goes once it is read, since copying it costs no instructions.
    linker.func_wrap("madake", "read", |mut caller: Caller<Ports>, to: u32| {
        let length = caller.data().input.len() as u32;
        let (bytes, ports) = window(&mut caller, to, length)?;
        bytes.copy_from_slice(&ports.input);
        ports.input.clear();
        Ok(())
    })?;
    linker.func_wrap("madake", "write", |mut caller: Caller<Ports>, from: u32, length: u32| {
        let (bytes, ports) = window(&mut caller, from, length)?;
        OUTPUT.check(ports.output.len() + bytes.len()).map_err(stop)?;
        ports.output.extend_from_slice(bytes);
        Ok(())
    })?;
    linker.func_wrap("madake", "ask", |mut caller: Caller<Ports>, from: u32, length: u32| {
        let (bytes, ports) = window(&mut caller, from, length)?;
        OUTPUT.check(length).map_err(stop)?;
        ports.question = Some(bytes.into());
        Err::<u32, _>(stop("it asked in a tail call"))
    })?;
    linker.func_wrap("madake", "fail", |mut caller: Caller<Ports>, from: u32, length: u32| {
        let (text, _) = window(&mut caller, from, length.min(400))?;
        Err::<(), _>(stop(format!("it gave up ({})", String::from_utf8_lossy(text))))
    })?;
    Ok(linker)
}

fn stop(why: impl ToString) -> wasmi::Error {
    wasmi::Error::new(why.to_string())
}

fn window<'a>(
    caller: &'a mut Caller<Ports>,
    start: u32,
    length: u32,
) -> Result<(&'a mut [u8], &'a mut Ports), wasmi::Error> {
    let memory = caller.data().memory.ok_or_else(|| stop(OUT_OF_BOUNDS))?;
    let (bytes, ports) = memory.data_and_store_mut(caller);
    let window = bytes.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length as usize));
    Ok((window.ok_or_else(|| stop(OUT_OF_BOUNDS))?, ports))
}

/// The engine's own would also trap when a growth only has to wait for the next step.
#[derive(Default)]
struct Limiter {
    refusal: Option<Error>,
}

impl Limiter {
    fn allow(&mut self, verdict: Result<()>) -> Result<bool, LimiterError> {
        self.refusal = verdict.err();
        self.refusal.is_none().then_some(true).ok_or(LimiterError::ResourceLimiterDeniedAllocation)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        _: usize,
        to: usize,
        _: Option<usize>,
    ) -> Result<bool, LimiterError> {
        self.allow(MEMORY.check(to))
    }

    fn table_growing(
        &mut self,
        _: usize,
        to: usize,
        _: Option<usize>,
    ) -> Result<bool, LimiterError> {
        self.allow(TABLE.check(to))
    }

    fn instances(&self) -> usize {
        1
    }

    fn tables(&self) -> usize {
        4
    }

    fn memories(&self) -> usize {
        1
    }
}
