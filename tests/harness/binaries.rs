//! Finding, or installing, the control plane's programs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"];
const VERSION_VARIABLE: &str = "SPREADGUARD_KUBERNETES";
const DEFAULT_VERSION: &str = "1.34.3";

static FOLDERS: LazyLock<Result<Vec<PathBuf>, String>> = LazyLock::new(folders);

pub fn find(program: &str) -> PathBuf {
    let folders = FOLDERS.as_ref().unwrap_or_else(|error| panic!("{error}"));
    search(folders, program).unwrap_or_else(|| panic!("{program} is not in {folders:?}"))
}

fn search(folders: &[PathBuf], program: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn folders() -> Result<Vec<PathBuf>, String> {
    let asked = std::env::var(VERSION_VARIABLE).ok();
    let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    if asked.is_none() && PROGRAMS.iter().all(|program| search(&on_path, program).is_some()) {
        return Ok(on_path);
    }
    let version = asked.as_deref().unwrap_or(DEFAULT_VERSION);
    let home = || std::env::home_dir().unwrap().join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("spreadguard");
    let prefix = cache.join(format!("kubernetes-{version}"));
    std::fs::create_dir_all(&cache).unwrap();
    // Another test program may be installing the same.
    let lock = std::fs::File::create(cache.join("install.lock")).unwrap();
    lock.lock().unwrap();
    let installed = vec![prefix.join("bin")];
    if PROGRAMS.iter().all(|program| search(&installed, program).is_some()) {
        return Ok(installed);
    }

    eprintln!("installing Kubernetes {version} from conda-forge into {}", prefix.display());
    let mut install = Command::new("micromamba");
    install.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&prefix);
    match install.args([&format!("kubernetes-server={version}"), "etcd"]).status() {
        Ok(status) if status.success() => Ok(installed),
        Ok(status) => Err(format!("micromamba could not install kubernetes-server={version} and etcd ({status})")),
        Err(_) => Err(format!(
            "no control plane: install micromamba (https://mamba.readthedocs.io), or put {} on PATH",
            PROGRAMS.join(", ")
        )),
    }
}
