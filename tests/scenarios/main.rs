//! Where pods really land. Each scenario in `data/` is played on a control plane of its own; `docs/testing.md` has
//! the format.

#[path = "../harness/mod.rs"]
mod harness;

mod expect;
mod forecast;
mod stage;
mod workloads;

use libtest_mimic::{Arguments, Trial};

fn main() {
    let folder = std::fs::read_dir(harness::project_file("tests/scenarios/data")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let mut trials = Vec::new();
    for file in files {
        for scenario in harness::read_yaml(&file)[0]["scenarios"].as_array().unwrap().clone() {
            let name = format!("{}::{}", file.file_stem().unwrap().display(), scenario["name"].as_str().unwrap());
            trials.push(Trial::test(name, move || Ok(stage::play(&scenario)?)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
