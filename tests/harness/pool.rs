//! Control planes that serve one test after another. To start one takes more CPU time than most tests do.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::{CONFIGURATIONS, Client, Trust, eventually_equal, items, let_watches_catch_up};

const EVERYTHING: &str = "/registry/";
const EVENTS: &str = "/registry/events/";
const PODS: &str = "/registry/pods/";

/// Each with the shell that stops it if no test takes it.
static IDLE: Mutex<Vec<(ControlPlane, Contents, Child)>> = Mutex::new(Vec::new());

/// What etcd holds, by key. The values are in base64, as its JSON API has them.
pub struct Contents(BTreeMap<String, Value>);

/// A control plane that holds just what a new one does, and those contents.
pub fn take() -> (ControlPlane, Contents) {
    let idle = IDLE.lock().unwrap().pop();
    let Some((plane, contents, mut shell)) = idle else {
        let plane = ControlPlane::start(Vec::new());
        let contents = Etcd::of(&plane).read(false);
        return (plane, contents);
    };
    shell.kill().unwrap();
    shell.wait().unwrap();
    Etcd::of(&plane).restore(&contents);
    wait_for_the_watch_cache(&plane.api);
    std::fs::write(plane.audit_log(), "").unwrap();
    (plane, contents)
}

/// A static is never dropped, so a shell stops the control plane once this program has ended and its input closes.
pub fn give_back(plane: ControlPlane, contents: Contents) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"read -r _; kill -KILL "$@"; rm -rf "$0""#]).arg(plane.folder.path());
    shell.args(plane.process_ids().map(|id| id.to_string()));
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    IDLE.lock().unwrap().push((plane, contents, shell.spawn().unwrap()));
}

/// Of the kinds that a test is quickest to ask about.
fn wait_for_the_watch_cache(api: &Client) {
    for list in [CONFIGURATIONS, "/api/v1/namespaces", "/api/v1/nodes", "/api/v1/pods"] {
        let stored = items(&api.get(list));
        eventually_equal(list, &stored, || items(&api.get(&format!("{list}?resourceVersion=0"))));
    }
}

/// Behind the API server's back, no kind of object is forgotten, and no finalizer or webhook has a say.
struct Etcd(Client);

impl Etcd {
    fn of(plane: &ControlPlane) -> Self {
        Self(Client::new(&plane.etcd_url, Trust::Anyone, ""))
    }

    /// An answer may have 4 MiB at most, which the values of a used control plane can exceed.
    fn read(&self, keys_only: bool) -> Contents {
        let mut range = under(EVERYTHING);
        range["keys_only"] = keys_only.into();
        let key = |one: &Value| String::from_utf8(STANDARD.decode(one["key"].as_str().unwrap()).unwrap()).unwrap();
        let answer = self.0.post("/v3/kv/range", &range);
        Contents(answer["kvs"].as_array().unwrap().iter().map(|one| (key(one), one["value"].clone())).collect())
    }

    fn restore(&self, first: &Contents) {
        // Pods go last, or their owners would replace them.
        self.delete_all_but(|key| first.0.contains_key(key) || key.starts_with(PODS));
        let_watches_catch_up();
        while self.delete_all_but(|key| first.0.contains_key(key)) > 0 {}
        let Contents(now) = self.read(false);
        for (key, value) in first.0.iter().filter(|(key, value)| now.get(*key) != Some(value)) {
            self.0.post("/v3/kv/put", &json!({"key": STANDARD.encode(key), "value": value}));
        }
    }

    /// Each key goes in a revision of its own: a watch that is resumed would miss the rest of one. Events, which
    /// nothing watches, go all at once. Returns how many keys went one by one.
    fn delete_all_but(&self, stays: impl Fn(&str) -> bool) -> usize {
        self.0.post("/v3/kv/deleterange", &under(EVENTS));
        let going: Vec<String> = self.read(true).0.into_keys().filter(|key| !stays(key)).collect();
        for key in &going {
            self.0.post("/v3/kv/deleterange", &json!({"key": STANDARD.encode(key)}));
        }
        going.len()
    }
}

/// The range of the keys with this prefix. `0` is the character after the slash that it ends in.
fn under(prefix: &str) -> Value {
    json!({"key": STANDARD.encode(prefix), "range_end": STANDARD.encode(format!("{}0", prefix.trim_end_matches('/')))})
}
