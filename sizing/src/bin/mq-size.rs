//! `mq-size`, the capacity planner.

// It stands apart from this file so that the library's `fuzzing` feature can build it too.
#[path = "../program/mod.rs"]
mod program;

fn main() -> std::process::ExitCode {
    program::main()
}
