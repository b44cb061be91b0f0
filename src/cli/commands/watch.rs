//! `pxctl watch`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use crate::cli::args::{Format, StackArgs, WatchArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome, Result};
use crate::cli::metrics_server::MetricsServer;
use crate::cli::saved_run::SavedRun;
use crate::cli::stack_flags::StackFlags;
use crate::engine::watch::{Response, WatchEvent, Watcher};
use crate::engine::{Event, Frontend, Listener, Workspace};
use crate::eval::Variables;
use crate::render::watch::Line;
use crate::render::{WatchFigures, metrics};

pub async fn run(console: &Console, args: WatchArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let flags = SavedRun::recall(&args.stack_args)?.stack_flags;
    // A fault in the command line would never go away.
    flags.require_manifests(&args.stack_args)?;
    if let Some(path) = flags.paths.iter().find(|path| !path.exists()) {
        return Err(Failure::new(format!("there is no {}", path.display())));
    }
    flags.spec(console, &args.stack_args, Variables::Required)?;
    console.catch_signals();
    let mut watch = Watch {
        flags,
        watcher: Watcher::new(if args.heal { Response::Heal } else { Response::Report }),
        figures: WatchFigures::default(),
        failure: None,
        warnings: Arc::default(),
    };
    let server = MetricsServer::new(metrics(&watch.figures, &watch.watcher));
    if let Some(address) = args.listen {
        print(console, Line::listening(server.listen(address).await?));
    }
    loop {
        let exit = watch.cycle(&console.for_next_run(), &args.stack_args).await;
        server.publish(metrics(&watch.figures, &watch.watcher));
        if args.cycles == Some(watch.figures.cycles) && !console.interrupt.is_cancelled() {
            return Ok(exit);
        }
        if console.interrupt.run_until_cancelled(tokio::time::sleep(args.interval)).await.is_none() {
            // Being stopped is how a watch ends, unless it was to end by itself.
            return Ok(if args.cycles.is_some() { Exit::Interrupted } else { Exit::Done });
        }
    }
}

fn print(console: &Console, line: Line) {
    console.print(&if console.events().is_some() { line.json() } else { line.text() });
}

/// What lasts from one cycle to the next.
struct Watch {
    flags: StackFlags,
    watcher: Watcher,
    figures: WatchFigures,
    /// Why the latest cycle failed.
    failure: Option<String>,
    warnings: Arc<Mutex<Warnings>>,
}

impl Watch {
    /// Runs one cycle, and says so if it fails otherwise than the one before, or no longer does.
    async fn cycle(&mut self, console: &Console, args: &StackArgs) -> Exit {
        let began = Instant::now();
        let outcome = self.compare(console, args).await;
        let figures = &mut self.figures;
        let was_up = std::mem::replace(&mut figures.is_up, outcome.is_ok());
        figures.cycles += 1;
        figures.duration = began.elapsed();
        let Err(failure) = outcome else {
            figures.last_success = Some(SystemTime::now());
            self.failure = None;
            let outcome = self.watcher.outcome;
            if !was_up {
                print(console, Line::watching(&figures.stack, outcome.objects, self.watcher.drifted().count()));
            }
            return match (outcome.has_failed_heal, outcome.is_incomplete) {
                (true, _) => Exit::Error,
                (_, true) => Exit::Deferred,
                _ => Exit::Done,
            };
        };
        figures.failures += 1;
        let message = failure.diagnostics.first().map(|first| first.message.clone()).unwrap_or_default();
        if failure.exit != Exit::Interrupted && self.failure.as_ref() != Some(&message) {
            print(console, Line::failed(&message, &console.secrets));
            console.report(&failure.diagnostics);
        }
        self.failure = Some(message);
        failure.exit
    }

    async fn compare(&mut self, console: &Console, args: &StackArgs) -> Result<()> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).next_cycle();
        let frontend = console.frontend();
        let listener = Arc::new(Quiet { inner: frontend.listener.clone(), warnings: self.warnings.clone() });
        let spec = self.flags.spec(console, args, Variables::Required)?;
        let workspace = Workspace::open(&Frontend { listener, ..frontend }, spec)?;
        self.figures.stack.clone_from(&workspace.name);
        let report = |event: WatchEvent| print(console, Line::of(&event, &console.secrets));
        Ok(self.watcher.cycle(&workspace, &report).await?)
    }
}

/// The warnings of this cycle and of the one before.
#[derive(Default)]
struct Warnings {
    now: BTreeSet<String>,
    before: BTreeSet<String>,
}

impl Warnings {
    fn next_cycle(&mut self) {
        self.before = std::mem::take(&mut self.now);
    }

    fn is_new(&mut self, message: &str) -> bool {
        self.now.insert(message.to_owned()) && !self.before.contains(message)
    }
}

/// Passes on no warning twice in a row, and no step of a heal, whose outcome is an event of the watch.
struct Quiet {
    inner: Arc<dyn Listener>,
    warnings: Arc<Mutex<Warnings>>,
}

impl Listener for Quiet {
    fn notice(&self, event: Event) {
        let is_shown = match &event {
            Event::Warning(warning) => {
                self.warnings.lock().unwrap_or_else(PoisonError::into_inner).is_new(&warning.message)
            }
            Event::Step(step) => matches!(step, crate::apply::Event::Warning { .. }),
            _ => true,
        };
        if is_shown {
            self.inner.notice(event);
        }
    }
}
