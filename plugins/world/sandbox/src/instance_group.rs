//! The WebAssembly instances of one guest: the object module's, and a separate one for each library
//! that it may call.

use crate::limits::LIBRARIES;
use crate::wasm_instance::{StepResult, WasmInstance};
use madake_module::{Result, Time};
use madake_object::records::{self, Query};
use madake_world::sandbox::Program;

/// A guest's instances, of which one runs at a time.
pub(crate) struct InstanceGroup {
    pub(crate) object: WasmInstance,
    libraries: Vec<(String, WasmInstance)>,
    /// The index of the library whose answer the object is waiting for.
    calling: Option<usize>,
}

/// Prefixes an error with the name of the library that it came from.
fn in_library(name: &str) -> impl Fn(madake_module::Error) -> String {
    move |why| format!("in its library {name}, {why}")
}

impl InstanceGroup {
    /// Validates and compiles all of a guest's programs, which may take a long time.
    pub(crate) fn new(object: &Program, libraries: &[Program]) -> Result<Self> {
        LIBRARIES.check(libraries.len())?;
        let build = |Program { name, code }: &Program| {
            Ok((name.to_string(), WasmInstance::new(code).map_err(in_library(name))?))
        };
        let libraries = libraries.iter().map(build).collect::<Result<_>>()?;
        Ok(Self { object: WasmInstance::new(&object.code)?, libraries, calling: None })
    }

    /// Runs one step of whichever instance is active, and returns the result with the instructions
    /// used. Library calls are handled here, so the caller sees a library's step as a pause of the
    /// object.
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

    /// Starts a call to the library `name`, or answers the object with an error if it has no such
    /// library.
    fn call(&mut self, name: &str, request: &[u8]) {
        self.calling = self.libraries.iter().position(|(known, _)| known == name);
        match self.calling {
            Some(nth) => self.libraries[nth].1.begin(0, Time::default(), request.iter().copied()),
            None => self.object.answer(records::one(&Err::<(), _>(records::unknown_library(name)))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wasm_instance::tests::endless_program;
    use madake_module::abi::RArc;

    #[test]
    fn a_guest_may_have_eight_libraries_and_no_more() {
        let program = Program { name: "test/a".into(), code: RArc::new(endless_program().into()) };
        let error_with = |count: usize| {
            let libraries = vec![program.clone(); count];
            InstanceGroup::new(&program, &libraries).err().map(|why| why.to_string())
        };
        assert_eq!(error_with(8), None);
        assert_eq!(error_with(9).as_deref(), Some("it passed the limit of 8 libraries"));
    }
}
