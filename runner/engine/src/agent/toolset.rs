//! The tools that one conversation offers, each with the function that carries it out.

use std::marker::PhantomData;
use std::time::Duration;

use runner_record::Failure;
use runner_remote::model::ToolDefinition;

use super::arguments::ToolArgs;
use super::tuning::Tuning;

/// What the model is told of one call.
#[derive(Debug, Default)]
pub struct ToolAnswer {
    /// Foreign text in it must be marked already.
    pub text: String,
    /// The call could not be carried out. A command that ran and failed is no error.
    pub is_error: bool,
    /// It let time pass on purpose, so to repeat it is not to be stuck.
    pub waited: bool,
}

impl ToolAnswer {
    pub fn done(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(problem: impl AsRef<str>) -> Self {
        Self { text: format!("Error: {}", problem.as_ref()), is_error: true, waited: false }
    }

    pub(super) fn not_run(reason: &str) -> Self {
        Self::error(format!("Not run: {reason}"))
    }

    pub(super) fn malformed(problem: &str) -> Self {
        Self::error(format!("{problem} Nothing was run."))
    }
}

/// How much one call may show, and how long it may take.
#[derive(Clone, Copy)]
pub struct ToolLimits {
    pub tuning: Tuning,
    pub time_left: Duration,
}

/// Tools, and the sandbox that they work in. Start from `sandbox_tools`, and add with [`Toolset::with_tool`].
pub trait Toolset: Sized {
    /// A real sandbox, or a stand-in in the loop's own tests.
    type Sandbox;

    fn sandbox(&mut self) -> &mut Self::Sandbox;

    fn definitions(&self) -> Vec<ToolDefinition>;

    /// Whether the tool leaves the sandbox's files as they are.
    fn is_read_only(&self, name: &str) -> bool;

    /// The error is for a broken sandbox or host, and ends the run.
    fn call(
        &mut self,
        name: &str,
        arguments: &str,
        limits: ToolLimits,
    ) -> impl Future<Output = Result<ToolAnswer, Failure>>;

    /// Also offers the tool `A`. Its `handler` runs on the host, and need not use the sandbox.
    fn with_tool<A: ToolArgs>(
        self,
        handler: impl AsyncFnMut(A, &mut Self::Sandbox, ToolLimits) -> Result<ToolAnswer, Failure>,
    ) -> impl Toolset<Sandbox = Self::Sandbox> {
        WithTool { others: self, handler, arguments: PhantomData }
    }

    /// Runs `save` after each call that may have changed a file, before the call is answered.
    fn saving_with(
        self,
        save: impl AsyncFnMut(&mut Self::Sandbox) -> Result<(), Failure>,
    ) -> impl Toolset<Sandbox = Self::Sandbox> {
        WithSave { tools: self, save }
    }
}

/// A sandbox with no tools yet.
pub(super) struct EmptyToolset<'a, S>(pub &'a mut S);

impl<S> Toolset for EmptyToolset<'_, S> {
    type Sandbox = S;

    fn sandbox(&mut self) -> &mut S {
        self.0
    }

    fn definitions(&self) -> Vec<ToolDefinition> {
        Vec::new()
    }

    fn is_read_only(&self, _: &str) -> bool {
        true
    }

    async fn call(&mut self, _: &str, _: &str, _: ToolLimits) -> Result<ToolAnswer, Failure> {
        Ok(ToolAnswer::malformed("There is no such tool."))
    }
}

struct WithTool<T, A, F> {
    others: T,
    handler: F,
    arguments: PhantomData<A>,
}

impl<T: Toolset, A: ToolArgs, F> Toolset for WithTool<T, A, F>
where
    F: AsyncFnMut(A, &mut T::Sandbox, ToolLimits) -> Result<ToolAnswer, Failure>,
{
    type Sandbox = T::Sandbox;

    fn sandbox(&mut self) -> &mut T::Sandbox {
        self.others.sandbox()
    }

    fn definitions(&self) -> Vec<ToolDefinition> {
        self.others.definitions().into_iter().chain([A::definition()]).collect()
    }

    fn is_read_only(&self, name: &str) -> bool {
        if name == A::NAME { A::READ_ONLY } else { self.others.is_read_only(name) }
    }

    async fn call(&mut self, name: &str, arguments: &str, limits: ToolLimits) -> Result<ToolAnswer, Failure> {
        if name != A::NAME {
            return self.others.call(name, arguments, limits).await;
        }
        match A::parse(arguments) {
            Ok(arguments) => (self.handler)(arguments, self.others.sandbox(), limits).await,
            Err(problem) => Ok(ToolAnswer::malformed(&problem)),
        }
    }
}

struct WithSave<T, F> {
    tools: T,
    save: F,
}

impl<T: Toolset, F: AsyncFnMut(&mut T::Sandbox) -> Result<(), Failure>> Toolset for WithSave<T, F> {
    type Sandbox = T::Sandbox;

    fn sandbox(&mut self) -> &mut T::Sandbox {
        self.tools.sandbox()
    }

    fn definitions(&self) -> Vec<ToolDefinition> {
        self.tools.definitions()
    }

    fn is_read_only(&self, name: &str) -> bool {
        self.tools.is_read_only(name)
    }

    async fn call(&mut self, name: &str, arguments: &str, limits: ToolLimits) -> Result<ToolAnswer, Failure> {
        let answer = self.tools.call(name, arguments, limits).await?;
        if !self.is_read_only(name) {
            (self.save)(self.tools.sandbox()).await?;
        }
        Ok(answer)
    }
}
