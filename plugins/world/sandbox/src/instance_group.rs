//! A guest's machines: the object module's, and one of its own for each library.

use crate::limits::LIBRARIES;
use crate::wasm_instance::{StepResult, WasmInstance};
use madake_module::{Result, Time};
use madake_object::records::{self, Query};
use madake_world::sandbox::Program;

pub(crate) struct InstanceGroup {
    pub(crate) object: WasmInstance,
    libraries: Vec<(String, WasmInstance)>,
    /// The library for whose answer the object waits.
    calling: Option<usize>,
}

fn in_library(name: &str) -> impl Fn(madake_module::Error) -> String {
    move |why| format!("in its library {name}, {why}")
}

impl InstanceGroup {
    pub(crate) fn new(object: &Program, libraries: &[Program]) -> Result<Self> {
        LIBRARIES.check(libraries.len())?;
        let build = |Program { name, code }: &Program| {
            Ok((name.to_string(), WasmInstance::new(code).map_err(in_library(name))?))
        };
        let libraries = libraries.iter().map(build).collect::<Result<_>>()?;
        Ok(Self { object: WasmInstance::new(&object.code)?, libraries, calling: None })
    }

    /// A step of whichever is running. It is the object's that it returns: a library's is a pause.
    pub(crate) fn step(&mut self) -> Result<(StepResult, u64)> {
        if let Some((name, library)) = self.calling.map(|nth| &mut self.libraries[nth]) {
            let (step, instructions) = library.step().map_err(in_library(name))?;
            match step {
                StepResult::Paused => {}
                StepResult::Query(_) => library.answer(Vec::new()),
                StepResult::Done => {
                    self.object.answer(library.output().into());
                    self.calling = None;
                }
            }
            return Ok((StepResult::Paused, instructions));
        }
        let (step, instructions) = self.object.step()?;
        if let StepResult::Query(query) = &step
            && let Some(Query::Call(name, request)) = records::read(query).next()
        {
            self.call(name, request);
            return Ok((StepResult::Paused, instructions));
        }
        Ok((step, instructions))
    }

    fn call(&mut self, name: &str, request: &[u8]) {
        self.calling = self.libraries.iter().position(|(known, _)| known == name);
        match self.calling {
            Some(nth) => self.libraries[nth].1.begin(0, Time::default(), request.iter().copied()),
            None => self.object.answer(records::one(&Err::<(), _>(records::unknown_library(name)))),
        }
    }
}
