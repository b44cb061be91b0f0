//! The reader's shell. It keeps its folder and its variables from one command to the next.

use std::fs;
use std::path::{Path, PathBuf};

use super::page::Start;
use crate::support::*;

/// All that is on the path besides pxctl, so that no page can reach a network or install anything.
const PROGRAMS: &str = "cat chmod cp diff dirname git grep head ls mkdir mv rm sed sh tail tee touch";

pub struct Shell<'a> {
    lab: &'a Lab,
    /// Holds the shell's own files, and is its home.
    home: PathBuf,
}

impl<'a> Shell<'a> {
    /// `stand_ins` is a folder of further programs.
    pub fn new(lab: &'a Lab, stand_ins: &Path) -> Self {
        let home = lab.path("").parent().unwrap().join("home");
        fs::create_dir_all(home.join("bin")).unwrap();
        let access = &lab.access;
        let profile = format!(
            "export HOME='{home}'
            for program in pxctl {PROGRAMS}; do ln -s \"$(type -P $program)\" ~/bin; done
            export PATH=~/bin:'{stand_ins}' NO_COLOR=1
            export PXCTL_ENDPOINT='{endpoint}' PXCTL_TOKEN='{token}' PXCTL_FINGERPRINT='{fingerprint}'
            export GITHUB_ENV=~/github.env GITHUB_STEP_SUMMARY=~/summary.md
            git config --global user.name reader && git config --global user.email reader@example.net",
            home = home.display(),
            stand_ins = stand_ins.display(),
            endpoint = access.endpoint,
            token = access.token,
            fingerprint = access.fingerprint,
        );
        fs::write(home.join("session"), profile).unwrap();
        // The session holds these, so that a page can unset them.
        for name in ["PXCTL_ENDPOINT", "PXCTL_TOKEN", "PXCTL_FINGERPRINT"] {
            lab.unset_env(name);
        }
        let shell = Self { lab, home };
        shell.run("true", Start::AtTerminal, &[]).exits(0);
        shell
    }

    pub fn folder(&self) -> PathBuf {
        fs::read_to_string(self.home.join("folder")).unwrap().trim_end().into()
    }

    pub fn run(&self, line: &str, start: Start, answers: &[&str]) -> Run {
        let body = match start {
            Start::AtTerminal => line.to_owned(),
            Start::Unattended => format!("{{ {line}\n}} </dev/null"),
            Start::AsService => format!("exec {line}"),
        };
        let script = format!(
            ". '{home}/session'
            trap 'pwd >~/folder; {{ export -p; printf \"cd %q\\n\" \"$PWD\"; }} >~/session' EXIT
            set -a -o pipefail
            {body}\n",
            home = self.home.display(),
        );
        let path = self.home.join("command");
        fs::write(&path, script).unwrap();
        // The comment puts the line into the transcript.
        let call = format!("exec bash '{}' # {}", path.display(), line.replace('\n', "; "));
        if start != Start::AsService {
            return self.lab.type_line(&call, answers);
        }
        let service = self.lab.spawn_through(&call, "");
        poll(|| (service.stdout_so_far() + &service.stderr_so_far()).contains('\n').then_some(()));
        service.signal("TERM");
        service.finish()
    }
}
