//! One WebAssembly instance, run in short fuel-limited steps. This is the only file that uses the
//! engine, `wasmi`.

use crate::limits::{Limit, MEMORY, OUTPUT, TABLE, UNINTERRUPTED_TIME};
use madake_module::{Error, Result, Time};
use madake_world::sandbox::ENTRY;
use wasmi::errors::LimiterError;
use wasmi::{
    Caller, CompilationMode, Config, EnforcedLimits, Engine, Linker, Memory, Module,
    ResourceLimiter, Store, TrapCode, TypedFunc, TypedResumableCall, TypedResumableCallHostTrap,
    TypedResumableCallOutOfFuel, Val,
};

const IMPORTS: [&str; 4] = ["read", "write", "ask", "fail"];
/// The instructions in one step. It is small enough that a step of the slowest instructions causes
/// no noticeable stall.
const FUEL_PER_STEP: u64 = 200_000;
const OUT_OF_BOUNDS: &str = "it gave a pointer that is out of bounds";

/// The arguments of the guest's entry point: the slot number, the time in nanoseconds, and the
/// input's length in bytes.
type EntryArguments = (u32, i64, u32);

/// A call of the entry point that has not finished.
enum ResumableCall {
    New(EntryArguments),
    Paused(TypedResumableCallOutOfFuel<()>),
    AwaitingAnswer(TypedResumableCallHostTrap<()>),
}

/// Why a step ended.
pub(crate) enum StepResult {
    /// The step's fuel ran out.
    Paused,
    /// The guest made this encoded query, and continues after [`WasmInstance::answer`].
    Query(Vec<u8>),
    /// The call returned, and [`WasmInstance::output`] is complete.
    Done,
}

/// The host-side state that the imported functions work on.
#[derive(Default)]
struct HostState {
    memory: Option<Memory>,
    input: Vec<u8>,
    output: Vec<u8>,
    query: Option<Vec<u8>>,
    limiter: MemoryLimiter,
}

pub(crate) struct WasmInstance {
    store: Store<HostState>,
    entry: TypedFunc<EntryArguments, ()>,
    call: Option<ResumableCall>,
    depth: Limit,
}

impl WasmInstance {
    /// Validates, compiles and instantiates a program, without running any of its code.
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
        // An engine keeps the code of all its modules until it is dropped, so each instance has its
        // own.
        let engine = Engine::new(&config);
        let module = Module::new(&engine, code).map_err(|why| {
            format!("it is no WebAssembly that the sandbox takes ({:.200})", why.to_string())
        })?;
        if let Some(import) = module
            .imports()
            .find(|import| import.module() != "madake" || !IMPORTS.contains(&import.name()))
        {
            return Err(format!(
                "it imports {:.80}.{:.80}, which the sandbox does not have",
                import.module(),
                import.name()
            )
            .into());
        }

        let mut store = Store::new(&engine, HostState::default());
        store.limiter(|state| &mut state.limiter);
        let instance =
            linker(&engine).and_then(|linker| linker.instantiate_and_start(&mut store, &module));
        let instance = instance.map_err(|why| explain_trap(&mut store, &why, depth))?;
        store.data_mut().memory = instance.get_memory(&store, "memory");
        let entry =
            instance.get_typed_func(&store, ENTRY).ok().filter(|_| store.data().memory.is_some());
        let entry =
            entry.ok_or(format!("it must export `memory`, and `{ENTRY}(i32, i64, i32)`"))?;
        Ok(Self { store, entry, call: None, depth })
    }

    /// Prepares a call of the entry point, which the next `step` starts.
    pub(crate) fn begin(&mut self, slot: u32, now: Time, input: impl IntoIterator<Item = u8>) {
        let state = self.store.data_mut();
        state.output.clear();
        state.input.clear();
        state.input.extend(input);
        self.call = Some(ResumableCall::New((slot, now.as_nanos(), state.input.len() as u32)));
    }

    pub(crate) fn answer(&mut self, answer: Vec<u8>) {
        self.store.data_mut().input = answer;
    }

    pub(crate) fn output(&self) -> &[u8] {
        &self.store.data().output
    }

    /// Runs the current call for one step, and also returns the instructions charged. The engine
    /// charges for all the instructions of a function, even if it skips most of them.
    pub(crate) fn step(&mut self) -> Result<(StepResult, u64)> {
        self.step_timed_by(thread_cpu_milliseconds)
    }

    fn step_timed_by(&mut self, milliseconds: impl Fn() -> i64) -> Result<(StepResult, u64)> {
        let Some(call) = self.call.take() else { return Ok((StepResult::Done, 0)) };
        let store = &mut self.store;
        // A bulk memory operation or a long block cannot be split, so it gets all the fuel that it
        // needs.
        let fuel = FUEL_PER_STEP
            + if let ResumableCall::Paused(call) = &call { call.required_fuel() } else { 0 };
        store.set_fuel(fuel).map_err(Error::new)?;
        let length = Val::I32(store.data().input.len() as i32);
        // Only a resumed call can run code whose fuel was charged in an earlier step, so only its
        // CPU time needs measuring.
        let began = (!matches!(call, ResumableCall::New(_))).then(&milliseconds);
        let outcome = match call {
            ResumableCall::New(arguments) => self.entry.call_resumable(&mut *store, arguments),
            ResumableCall::Paused(call) => call.resume(&mut *store),
            ResumableCall::AwaitingAnswer(call) => call.resume(&mut *store, &[length]),
        };
        UNINTERRUPTED_TIME.check(began.map_or(0, |began| milliseconds() - began))?;
        let (step, rest) = match outcome.map_err(|why| explain_trap(store, &why, self.depth))? {
            TypedResumableCall::Finished(()) => (StepResult::Done, None),
            TypedResumableCall::OutOfFuel(call) => {
                (StepResult::Paused, Some(ResumableCall::Paused(call)))
            }
            TypedResumableCall::HostTrap(call) => match store.data_mut().query.take() {
                Some(query) => {
                    (StepResult::Query(query), Some(ResumableCall::AwaitingAnswer(call)))
                }
                None => return Err(Error::new(call.host_error())),
            },
        };
        self.call = rest;
        Ok((step, fuel - store.get_fuel().map_err(Error::new)?))
    }
}

/// The size of a program's longest function, in bytes. Parse errors are ignored here, since the
/// engine reports them.
fn longest_function(code: &[u8]) -> usize {
    let length = |section| match section {
        wasmparser::Payload::CodeSectionEntry(body) => body.range().len(),
        _ => 0,
    };
    wasmparser::Parser::new(0).parse_all(code).map_while(Result::ok).map(length).max().unwrap_or(0)
}

/// The CPU time of this thread in milliseconds. It does not advance while the thread is descheduled
/// or the computer sleeps.
#[cfg(not(target_family = "wasm"))]
fn thread_cpu_milliseconds() -> i64 {
    cpu_time::ThreadTime::try_now().map_or(0, |time| time.as_duration().as_millis() as i64)
}

/// A browser has no such clock, and by the wall clock a guest would be stopped for a tab that was frozen.
#[cfg(target_family = "wasm")]
fn thread_cpu_milliseconds() -> i64 {
    0
}

/// Turns an engine error into the reason that the user is given for stopping the guest.
fn explain_trap(store: &mut Store<HostState>, error: &wasmi::Error, depth: Limit) -> Error {
    store.data_mut().limiter.refusal.take().unwrap_or_else(|| match error.as_trap_code() {
        Some(TrapCode::StackOverflow) => Error::new(depth),
        Some(trap) => format!("it trapped ({trap})").into(),
        None => format!("it does not fit the sandbox ({:.200})", error.to_string()).into(),
    })
}

/// Defines the four functions that a guest may import.
fn linker(engine: &Engine) -> Result<Linker<HostState>, wasmi::Error> {
    let mut linker = Linker::new(engine);
    // The input can be read only once, since copying it costs the guest no fuel.
    linker.func_wrap("madake", "read", |mut caller: Caller<HostState>, to: u32| {
        let length = caller.data().input.len() as u32;
        let (bytes, state) = guest_bytes(&mut caller, to, length)?;
        bytes.copy_from_slice(&state.input);
        state.input.clear();
        Ok(())
    })?;
    linker.func_wrap(
        "madake",
        "write",
        |mut caller: Caller<HostState>, from: u32, length: u32| {
            let (bytes, state) = guest_bytes(&mut caller, from, length)?;
            OUTPUT.check(state.output.len() + bytes.len()).map_err(trap_with)?;
            state.output.extend_from_slice(bytes);
            Ok(())
        },
    )?;
    linker.func_wrap(
        "madake",
        "ask",
        |mut caller: Caller<HostState>, from: u32, length: u32| {
            let (bytes, state) = guest_bytes(&mut caller, from, length)?;
            OUTPUT.check(length).map_err(trap_with)?;
            state.query = Some(bytes.into());
            // The trap suspends the call until the answer is ready. Its text is seen only if the
            // call cannot be resumed.
            Err::<u32, _>(trap_with("it asked in a tail call"))
        },
    )?;
    linker.func_wrap(
        "madake",
        "fail",
        |mut caller: Caller<HostState>, from: u32, length: u32| {
            let (text, _) = guest_bytes(&mut caller, from, length.min(400))?;
            Err::<(), _>(trap_with(format!("it gave up ({})", String::from_utf8_lossy(text))))
        },
    )?;
    Ok(linker)
}

fn trap_with(why: impl ToString) -> wasmi::Error {
    wasmi::Error::new(why.to_string())
}

/// A bounds-checked range of the guest's memory, together with the host's state.
fn guest_bytes<'a>(
    caller: &'a mut Caller<HostState>,
    start: u32,
    length: u32,
) -> Result<(&'a mut [u8], &'a mut HostState), wasmi::Error> {
    let memory = caller.data().memory.ok_or_else(|| trap_with(OUT_OF_BOUNDS))?;
    let (bytes, state) = memory.data_and_store_mut(caller);
    let guest_bytes =
        bytes.get_mut(start as usize..).and_then(|rest| rest.get_mut(..length as usize));
    Ok((guest_bytes.ok_or_else(|| trap_with(OUT_OF_BOUNDS))?, state))
}

/// Enforces the limits on memory and tables. The engine's own limiter would also trap when growth
/// only lacks fuel, and so merely has to wait for the next step.
#[derive(Default)]
struct MemoryLimiter {
    /// The limit that the last request exceeded, if any.
    refusal: Option<Error>,
}

impl MemoryLimiter {
    fn allow(&mut self, verdict: Result<()>) -> Result<bool, LimiterError> {
        self.refusal = verdict.err();
        if self.refusal.is_some() {
            Err(LimiterError::ResourceLimiterDeniedAllocation)
        } else {
            Ok(true)
        }
    }
}

impl ResourceLimiter for MemoryLimiter {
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

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use std::cell::Cell;

    /// A program whose entry point is `(loop (br 0))`.
    pub(crate) fn endless_program() -> Vec<u8> {
        let sections: [&[u8]; 6] = [
            b"\0asm\x01\0\0\0",
            b"\x01\x07\x01\x60\x03\x7f\x7e\x7f\0",
            b"\x03\x02\x01\0",
            b"\x05\x03\x01\0\x01",
            b"\x07\x1a\x02\x06memory\x02\0\x0dmadake_handle\0\0",
            b"\x0a\x09\x01\x07\0\x03\x40\x0c\0\x0b\x0b",
        ];
        sections.concat()
    }

    #[test]
    fn a_table_may_have_a_hundred_thousand_entries_and_no_more() {
        // The table section, which comes before the memory section, with the size in LEB128.
        let error_with = |size: &[u8; 3]| {
            let program = endless_program();
            let (before, after) = program.split_at(21);
            let program = [before, b"\x04\x06\x01\x70\0", size, after].concat();
            WasmInstance::new(&program).err().map(|why| why.to_string())
        };
        assert_eq!(error_with(b"\xa0\x8d\x06"), None);
        assert!(error_with(b"\xa1\x8d\x06").unwrap().contains("100000 entries in a table"));
    }

    #[test]
    fn a_step_may_take_100_ms_and_no_more() {
        let mut instance = WasmInstance::new(&endless_program()).unwrap();
        instance.begin(0, Time::default(), Vec::new());
        assert!(matches!(instance.step(), Ok((StepResult::Paused, _))));
        let mut error_after = |milliseconds: i64| {
            let clock = Cell::new(0);
            instance.step_timed_by(|| clock.replace(milliseconds)).err().map(|why| why.to_string())
        };
        assert_eq!(error_after(100), None);
        assert_eq!(
            error_after(101).as_deref(),
            Some("it passed the limit of 100 ms of work that cannot be suspended")
        );
    }
}
