//! Measures forkpool beside other thread pools. README.md describes the rows and the pools.

mod columns;
mod jobs;
mod measure;
mod pools;
mod suites;
mod sys;

use harness::{Bench, Request};
use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(request) = Request::from_arguments() {
        request.answer(|| measure::Sampler(&request).measure());
        return ExitCode::SUCCESS;
    }
    harness::main(&Bench {
        suites: suites::listing(),
        pools: columns::all(),
        millis: 20,
        command: columns::command,
    })
}
