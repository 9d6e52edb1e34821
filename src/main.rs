fn main() -> std::process::ExitCode {
    spreadguard::run()
}
