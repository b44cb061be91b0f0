//! Running a stack's tests. Each file has a simulated cluster and a state of its own, which go when it ends.

mod actions;
mod conditions;
mod step;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use step::Step;

use super::{Capture, Error, Frontend, Result, ScratchCluster, StackSpec};
use crate::manifest::{self, Buffers, TESTS_FOLDER, TestFile};
use crate::model::{Diagnostic, Diagnostics, Sources};

/// How a step has ended.
pub enum StepOutcome {
    Passed,
    Failed(Diagnostics),
    /// An earlier step has failed.
    Skipped,
    /// The file cannot be run, so this stands for all of its steps.
    Invalid(Diagnostics),
}

/// One step that has ended.
pub struct StepReport<'a> {
    pub name: &'a str,
    pub outcome: StepOutcome,
    /// The files that its diagnostics point into.
    pub sources: &'a Sources,
    pub took: Duration,
}

/// What a front end lends to the tests.
pub struct Tests<'a> {
    pub frontend: &'a Frontend,
    /// Its state and its simulator are not used.
    pub spec: StackSpec,
    /// What a sandbox starts from if its file names no capture.
    pub capture: Option<Capture>,
    /// Words an error as the user would see it, which is what an expected refusal is looked for in.
    pub wording: fn(Error) -> Diagnostics,
}

/// The test files among `paths`, or else those of the stack with these manifests. It is an error if there are none.
pub fn find_tests(paths: &[PathBuf], manifests: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let first = manifests.first().map_or(Path::new(""), PathBuf::as_path);
    let usual = [if first.is_dir() { first } else { first.parent().unwrap_or(Path::new("")) }.join(TESTS_FOLDER)];
    let mut files = Vec::new();
    for path in if paths.is_empty() { &usual } else { paths } {
        let found = manifest::manifest_files(path, &Buffers::default()).map_err(|error| {
            Error::failed(format!("no tests were found: {}", error.message))
                .hint(format!("tests are YAML or HCL files in a folder `{TESTS_FOLDER}` beside the manifests"))
        })?;
        files.extend(found);
    }
    Ok(files)
}

impl Tests<'_> {
    /// Runs the steps of one file until one fails, and reports each as it ends.
    pub async fn run_file(&self, path: &Path, report: &mut dyn FnMut(StepReport)) -> Result<()> {
        let (mut sources, mut diagnostics) = (Sources::default(), Vec::new());
        // Those are places in the files of the test before.
        self.frontend.secrets.set_places(Vec::new());
        let file = manifest::load_test(path, &Buffers::default(), &mut sources, &mut diagnostics);
        let steps = file.iter().flat_map(|file| &file.steps);
        let steps: Vec<Step> = steps.map(|step| Step::new(step, &mut diagnostics)).collect();
        let spec = match &file {
            Some(file) if diagnostics.is_empty() => self.spec_for(file, &sources).await,
            _ => Err(Error::Invalid(diagnostics)),
        };
        let spec = match spec {
            Ok(spec) => spec,
            Err(error) => {
                let outcome = StepOutcome::Invalid(error.diagnostics());
                report(StepReport { name: "the file", outcome, sources: &sources, took: Duration::ZERO });
                return Ok(());
            }
        };
        let mut has_failed = false;
        for step in &steps {
            let (name, began) = (step.written.name.as_str(), Instant::now());
            if has_failed {
                report(StepReport { name, outcome: StepOutcome::Skipped, sources: &sources, took: Duration::ZERO });
                continue;
            }
            let (failures, sources) = step.run(self, spec.clone()).await?;
            has_failed = !failures.is_empty();
            let outcome = if has_failed { StepOutcome::Failed(failures) } else { StepOutcome::Passed };
            report(StepReport { name, outcome, sources: &sources, took: began.elapsed() });
        }
        Ok(())
    }

    /// The stack on a new sandbox, with the file's variables.
    async fn spec_for(&self, file: &TestFile, sources: &Sources) -> Result<StackSpec> {
        let own = file.sandbox_from.as_ref().map(|(path, span)| {
            let placed = |error: Diagnostic| error.at(*span);
            Capture::read(path).map_err(|error| Error::Invalid(error.diagnostics().into_iter().map(placed).collect()))
        });
        let own = own.transpose()?;
        let mut spec = self.spec.clone();
        spec.simulator = Some(ScratchCluster::start(own.as_ref().or(self.capture.as_ref())).await?);
        spec.manifests.inputs.sources = sources.clone();
        spec.manifests.inputs.assignments.clone_from(&file.variables);
        Ok(spec)
    }
}
