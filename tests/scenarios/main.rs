//! Where pods really land. Each scenario in `data/` has a control plane to itself while it is played;
//! `docs/testing.md` has the format.

mod commands;
mod expect;
mod forecast;
mod stage;
mod workloads;

use harness::Cluster;
use libtest_mimic::{Arguments, Failed, Trial};
use serde_json::Value;

const MOST_TRIES: usize = 3;

fn play(scenario: &Value) -> Result<(), Failed> {
    let mut tries = 0;
    loop {
        tries += 1;
        match stage::play(&Cluster::start(), scenario) {
            Ok(()) => return Ok(()),
            Err(miss) if miss.had_a_time_out && tries < MOST_TRIES => {
                println!("{} is played again, since a look-up timed out: {}", scenario["name"], miss.message);
            }
            Err(miss) => return Err(miss.message.into()),
        }
    }
}

fn main() {
    let folder = std::fs::read_dir(harness::project_file("tests/scenarios/data")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let mut trials = Vec::new();
    for file in files {
        let document = harness::read_yaml(&file).remove(0);
        let is_also_bare = document["bare_holds_too"] == true;
        for scenario in document["scenarios"].as_array().unwrap().clone() {
            let name = format!("{}::{}", file.file_stem().unwrap().display(), scenario["name"].as_str().unwrap());
            if is_also_bare && scenario["needs_a_move"] != true {
                let mut bare = scenario.clone();
                bare["mode"] = Value::Null;
                bare["steps"].as_array_mut().unwrap().retain(|step| step != "fix" && step["expect_event"].is_null());
                trials.push(Trial::test(format!("{name}::bare"), move || play(&bare)).with_ignored_flag(true));
            }
            trials.push(Trial::test(name, move || play(&scenario)));
        }
    }
    let mut arguments = Arguments::from_args();
    // Most of a scenario is waiting.
    arguments.test_threads.get_or_insert(5 * std::thread::available_parallelism().unwrap().get());
    let conclusion = libtest_mimic::run(&arguments, trials);
    forecast::print_tally();
    conclusion.exit();
}
