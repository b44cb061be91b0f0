//! Turning Ctrl-C, SIGTERM and a closing terminal into cancellations.

use super::console::Console;

impl Console {
    /// From here on, Ctrl-C and SIGTERM cancel `interrupt`, and then `abort`.
    pub fn catch_signals(&self) {
        #[cfg(unix)]
        self.catch_hangups();
        let tokens = [self.interrupt.clone(), self.abort.clone()];
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            signal(SignalKind::interrupt()).and_then(|interrupt| Ok((interrupt, signal(SignalKind::terminate())?)))
        };
        #[cfg(windows)]
        let signals = tokio::signal::windows::ctrl_c().and_then(|c| Ok((c, tokio::signal::windows::ctrl_break()?)));
        let Ok((mut one, mut other)) = signals else { return };
        tokio::spawn(async move {
            for token in tokens {
                tokio::select! { _ = one.recv() => {}, _ = other.recv() => {} }
                token.cancel();
            }
        });
    }

    /// A terminal that closes sends several, so no number of them cancels `abort`.
    #[cfg(unix)]
    fn catch_hangups(&self) {
        use tokio::signal::unix::{SignalKind, signal};
        if ignores_hangups() {
            return;
        }
        let Ok(mut hangups) = signal(SignalKind::hangup()) else { return };
        let interrupt = self.interrupt.clone();
        tokio::spawn(async move {
            hangups.recv().await;
            interrupt.cancel();
        });
    }
}

/// Whether pxctl was started by `nohup`, to run on after its terminal has closed. Only Linux tells.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    const SIGHUP_BIT: u64 = 1;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & SIGHUP_BIT != 0)
}
