//! `pxctl convert`.

use crate::cli::args::ConvertArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::engine::{self, Manifests};
use crate::eval::{Inputs, Variables};
use crate::manifest::Buffers;
use crate::render::{conversion_text, shell_word};

pub fn run(console: &Console, ConvertArgs { folder, out }: &ConvertArgs) -> Outcome {
    let frontend = console.frontend();
    let conversion = engine::convert(&frontend, folder, out)?;
    console.print(&conversion_text(&conversion, out));
    let inputs = Inputs { home: console.environment.get("HOME").map(Into::into), ..Inputs::default() };
    let manifests =
        Manifests { paths: vec![out.clone()], buffers: Buffers::default(), inputs, variables: Variables::Optional };
    engine::validate(&frontend, &manifests)
        .map_err(|error| Failure::from(error).hint("the manifests are written; fix this in them"))?;
    let out = shell_word(out.display());
    console.print(&format!(
        "\nTo take over what Terraform has made, before any apply:\n  \
         tofu -chdir={} state pull | pxctl import -f {out} --from-tfstate -\n  pxctl plan -f {out}\n",
        shell_word(folder.display())
    ));
    Ok(Exit::Done)
}
