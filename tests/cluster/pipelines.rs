//! `fix` beside the real kustomize and Helm.

use std::process::Command;

use serde_json::Value;

use crate::binary;
use crate::harness::{find_program, project_file};

const EXAMPLES: [&str; 3] = ["agent.yaml", "api.yaml", "web.yaml"];

struct Folder(tempfile::TempDir);

impl Folder {
    /// With the examples, and their nodes, under `place`.
    fn with_examples(place: &str) -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        let example = |name: &str| std::fs::read_to_string(project_file(&format!("examples/{name}"))).unwrap();
        EXAMPLES.iter().for_each(|name| this.write(&format!("{place}/{name}"), &example(&format!("workloads/{name}"))));
        this.write("nodes.yaml", &example("nodes.yaml"));
        this
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// A shell's command line, with spreadguard and the tools on the `PATH`. An error is its standard error.
    fn run(&self, line: &str) -> Result<String, String> {
        let programs = [binary().to_owned(), find_program("helm"), find_program("kustomize")];
        let folders = programs.iter().map(|program| program.parent().unwrap().to_owned());
        let path = std::env::join_paths(folders.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(self.0.path()).env("PATH", path.unwrap()).env("HOME", self.0.path());
        let output =
            shell.env("HELM_DATA_HOME", self.0.path().join("helm")).env_remove("HELM_PLUGINS").output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// The objects that it prints, by kind and name.
    #[track_caller]
    fn objects(&self, line: &str) -> Vec<Value> {
        let mut objects: Vec<Value> = serde_saphyr::from_str_multiple(&self.run(line).unwrap()).unwrap();
        objects.sort_by_key(|one| format!("{} {}", one["kind"], one["metadata"]["name"]));
        objects
    }
}

const FIX: &str = "spreadguard fix --nodes nodes.yaml";
const BASE: &str = "resources: [agent.yaml, api.yaml, web.yaml]\n";

#[test]
fn an_overlay_builds_to_what_fix_writes_in_place() {
    let folder = Folder::with_examples("base");
    folder.write("base/kustomization.yaml", &format!("{BASE}namePrefix: shop-\nnamespace: shop\n"));
    let before = folder.run("cat base/*").unwrap();
    folder.run(&format!("{FIX} -f base --overlay clusters/metal")).unwrap();
    let once = folder.run("cat clusters/metal/*").unwrap();
    folder.run(&format!("{FIX} -f base --overlay clusters/metal")).unwrap();
    assert_eq!((folder.run("cat base/*").unwrap(), folder.run("cat clusters/metal/*").unwrap()), (before, once));
    insta::assert_snapshot!(
        folder.read("clusters/metal/kustomization.yaml")
            + &folder.read("clusters/metal/spreadguard-deployment_web.yaml")
    );

    let patched = folder.objects("kustomize build clusters/metal");
    folder.run("kustomize build clusters/metal | spreadguard preview -f - --nodes nodes.yaml").unwrap();
    folder.run(&format!("{FIX} -f base")).unwrap();
    assert_eq!(patched, folder.objects("kustomize build base"));
}

#[test]
fn an_overlay_on_a_base_that_has_changed_does_not_build() {
    for (file, old, new) in [
        ("web.yaml", "topology.kubernetes.io/zone", "rack"),
        ("api.yaml", "      containers:", "      topologySpreadConstraints: [{topologyKey: rack}]\n      containers:"),
    ] {
        let (folder, file) = (Folder::with_examples("base"), format!("base/{file}"));
        folder.write("base/kustomization.yaml", BASE);
        folder.run(&format!("{FIX} -f base --overlay metal")).unwrap();
        folder.write(&file, &folder.read(&file).replace(old, new));
        assert!(folder.run("kustomize build metal").unwrap_err().contains("test"));
    }
}

#[test]
fn an_overlay_joins_a_kustomization_or_becomes_a_component_or_names_loose_files() {
    let folder = Folder::with_examples("base");
    let report = folder.run(&format!("{FIX} -f base --overlay loose")).unwrap();
    assert!(report.contains("--load-restrictor LoadRestrictionsNone"), "{report}");
    let wanted = folder.objects("kustomize build --load-restrictor LoadRestrictionsNone loose");
    folder.write("base/kustomization.yaml", BASE);
    assert_ne!(folder.objects("kustomize build base"), wanted);

    let own = "# Our cluster.\nresources:\n- ../base  # theirs\n";
    folder.write("own/kustomization.yaml", own);
    folder.run(&format!("kustomize build base | {FIX} -f - --overlay own")).unwrap();
    assert!(folder.read("own/kustomization.yaml").starts_with(&format!("{own}patches:\n- path: ")));
    assert_eq!(folder.objects("kustomize build own"), wanted);

    folder.write("top/kustomization.yaml", "resources: [../base]\ncomponents: [../part]\n");
    assert!(
        folder
            .run(&format!("kustomize build base | {FIX} -f - --overlay part"))
            .unwrap()
            .contains("under `components`")
    );
    assert_eq!(folder.objects("kustomize build top"), wanted);
}

#[test]
fn helm_takes_the_filter_as_a_post_renderer() {
    let folder = Folder::with_examples("chart/templates");
    folder.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    folder.write(
        "chart/templates/note.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}'}\n",
    );
    let filter = if folder.run("helm version --short").unwrap().starts_with("v3") {
        "--post-renderer-args fix --post-renderer-args --filename=-"
    } else {
        let plugin = project_file("manifests/helm-plugin");
        folder.run(&format!("helm plugin install '{}'", plugin.display())).unwrap();
        ""
    };
    let line = format!(
        "helm template shop chart --post-renderer spreadguard {filter} --post-renderer-args --nodes=nodes.yaml"
    );
    let rendered = folder.objects(&line);
    assert_eq!(rendered, folder.objects(&format!("helm template shop chart | {FIX} -f -")));
    assert!(rendered.len() == 4 && rendered != folder.objects("helm template shop chart"));
}
