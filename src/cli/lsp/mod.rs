//! The Language Server Protocol over stdin and stdout. `editor` has the answers.

mod buffer;
mod protocol;
mod server;
mod transport;

use std::sync::mpsc;

use self::server::Server;
use super::failure::Exit;
use crate::editor::Project;

/// Serves one editor until it says `exit` or leaves.
pub fn serve(project: Project) -> Exit {
    let (sender, messages) = mpsc::channel();
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        while transport::read(&mut stdin).is_some_and(|message| sender.send(message).is_ok()) {}
    });
    let mut server = Server::new(project);
    while let Ok(first) = messages.recv() {
        // Edits that came while the last one was checked are checked together.
        for message in [first].into_iter().chain(messages.try_iter()) {
            if server.receive(message).is_break() {
                return server.exit_code();
            }
        }
        server.publish_diagnostics();
    }
    server.exit_code()
}
