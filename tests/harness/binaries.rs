//! Finding, or installing, the control plane's programs and its clients.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const CONTROL_PLANE: [&str; 4] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"];
const TOOLS: [&str; 3] = ["helm", "kustomize", "kubectl"];
const VERSION_VARIABLE: &str = "SPREADGUARD_KUBERNETES";
const DEFAULT_VERSION: &str = "1.34.3";

type Folders = Result<Vec<PathBuf>, String>;

static OF_THE_CONTROL_PLANE: LazyLock<Folders> = LazyLock::new(|| {
    let asked = std::env::var(VERSION_VARIABLE).ok();
    let version = asked.as_deref().unwrap_or(DEFAULT_VERSION);
    let install = || {
        install(&format!("kubernetes-{version}"), &[&format!("kubernetes-server={version}"), "etcd"], &CONTROL_PLANE)
    };
    on_path(&CONTROL_PLANE).filter(|_| asked.is_none()).map_or_else(install, Ok)
});
static OF_THE_TOOLS: LazyLock<Folders> = LazyLock::new(|| {
    let kubectl = format!("kubernetes-client={DEFAULT_VERSION}");
    on_path(&TOOLS).map_or_else(|| install("clients", &["kubernetes-helm", "kustomize", &kubectl], &TOOLS), Ok)
});

pub fn find(program: &str) -> PathBuf {
    let folders = if TOOLS.contains(&program) { &OF_THE_TOOLS } else { &OF_THE_CONTROL_PLANE };
    let folders = folders.as_ref().unwrap_or_else(|error| panic!("{error}"));
    search(folders, program).unwrap_or_else(|| panic!("{program} is not in {folders:?}"))
}

fn search(folders: &[PathBuf], program: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn on_path(programs: &[&str]) -> Option<Vec<PathBuf>> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    programs.iter().all(|program| search(&folders, program).is_some()).then_some(folders)
}

fn install(name: &str, packages: &[&str], programs: &[&str]) -> Folders {
    let home = || std::env::home_dir().unwrap().join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("spreadguard");
    let prefix = cache.join(name);
    std::fs::create_dir_all(&cache).unwrap();
    // Another test program may be installing the same.
    let lock = std::fs::File::create(cache.join("install.lock")).unwrap();
    lock.lock().unwrap();
    let installed = vec![prefix.join("bin")];
    if programs.iter().all(|program| search(&installed, program).is_some()) {
        return Ok(installed);
    }

    eprintln!("installing {} from conda-forge into {}", packages.join(" and "), prefix.display());
    let mut install = Command::new("micromamba");
    install.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&prefix);
    match install.args(packages).status() {
        Ok(status) if status.success() => Ok(installed),
        Ok(status) => Err(format!("micromamba could not install {} ({status})", packages.join(" and "))),
        Err(_) => {
            Err(format!("install micromamba (https://mamba.readthedocs.io), or put {} on PATH", programs.join(", ")))
        }
    }
}
