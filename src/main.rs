fn main() -> std::process::ExitCode {
    evie::cli::main()
}
