fn main() -> std::process::ExitCode {
    pxctl::run_pulumi_provider()
}
