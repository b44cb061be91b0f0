//! Converting Terraform's code, with `validate` as the check of the result.

use std::path::Path;

use super::{Error, Frontend, Result};
use crate::convert::{self, Conversion, Fault};
use crate::eval::{Inputs, Stack, Variables};
use crate::manifest::Buffers;
use crate::model::Diagnostic;

fn faults(frontend: &Frontend, folder: &Path) -> Vec<Fault> {
    let inputs = Inputs { home: frontend.environment.get("HOME").map(Into::into), ..Inputs::default() };
    let stack = Stack::load(&[folder.to_owned()], &Buffers::default(), &inputs, frontend.secrets.clone());
    let diagnostics = match stack.survey(Variables::Optional) {
        Ok(survey) => survey.faults_in_checks().chain(survey.duplicates.iter().cloned()).collect(),
        Err(errors) => Error::from(errors).diagnostics(),
    };
    let fault = |diagnostic: &Diagnostic| {
        let span = diagnostic.span?;
        let message = frontend.secrets.scrub(&diagnostic.message).replace(&format!("{}/", folder.display()), "");
        Some(Fault { file: stack.sources.get(span.file)?.path.clone(), offset: span.range().start, message })
    };
    diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).filter_map(fault).collect()
}

/// Writes the manifests for the configuration in `folder` into `out`. It reads neither a cluster nor a state.
pub fn convert(frontend: &Frontend, folder: &Path, out: &Path) -> Result<Conversion> {
    convert::convert(folder, out, &mut |written| faults(frontend, written)).map_err(|error| {
        let failure = Error::failed(error.to_string());
        match error {
            convert::Error::NoConfiguration { below, .. } if !below.is_empty() => {
                let folders: Vec<String> = below.iter().map(|folder| folder.display().to_string()).collect();
                failure.hint(format!("name the folder that you run Terraform in, such as {}", folders.join(", ")))
            }
            convert::Error::Occupied(_) => failure.hint("name a new folder with --out: nothing is ever overwritten"),
            convert::Error::Unreadable(_) => failure.hint("write what it says into the plain *.tf files first"),
            _ => failure,
        }
    })
}
