fn main() -> std::process::ExitCode {
    pxctl::run()
}
