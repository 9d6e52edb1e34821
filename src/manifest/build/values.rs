//! The values with which a chart is deployed: a file beside it, or what an Argo CD Application or a Flux `HelmRelease` gives it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::manifest::repository;
use crate::manifest::resources::chart_sources;
use crate::workload::is_dns_name;

/// All that Helm is told besides the chart. The default is the chart as it comes.
#[derive(Clone, Default, PartialEq)]
pub struct Values {
    /// Real paths. A later one wins.
    pub files: Vec<PathBuf>,
    /// YAML, which wins over the files.
    pub inline: Option<String>,
    /// Whole flags, such as `--set=replicas=3`.
    pub flags: Vec<String>,
    pub release: Option<String>,
    pub namespace: Option<String>,
}

impl Values {
    pub(super) fn of_file(file: &Path) -> Self {
        Self { files: vec![file.to_owned()], ..Self::default() }
    }

    /// Whether a file beside a chart is one of values, as `values-prod.yaml` is.
    pub(super) fn is_a_file_of(file: &Path) -> bool {
        let (stem, extension) =
            (file.file_stem().unwrap_or_default().to_string_lossy(), file.extension().unwrap_or_default());
        (extension == "yaml" || extension == "yml")
            && ["values-", "values.", "values_"].iter().any(|lead| stem.starts_with(lead))
    }

    /// For each of `charts` that a resource deploys, the chart's folder and the values. `None` unless that is all that it
    /// deploys, and all its values are known.
    pub fn of_resource<'a>(resource: &Value, charts: &[&'a Path]) -> Option<Vec<(&'a Path, Self)>> {
        if resource["kind"] == "HelmRelease" {
            return Self::of_helm_release(resource, charts).map(|one| vec![one]);
        }
        chart_sources(resource).map(|source| Self::of_application(resource, source, charts)).collect()
    }

    fn of_application<'a>(application: &Value, source: &Value, charts: &[&'a Path]) -> Option<(&'a Path, Self)> {
        let (chart, root) = find(source["path"].as_str()?, charts)?;
        let helm = &source["helm"];
        let each_file = list(&helm["valueFiles"]).iter().map(|file| {
            let name = file.as_str()?;
            // `$values/FILE` is in another of the Application's sources.
            let from_the_root = name.strip_prefix('/').or_else(|| Some(name.strip_prefix('$')?.split_once('/')?.1));
            existing(&from_the_root.map_or_else(|| chart.join(name), |rest| root.join(rest)))
        });
        let files = if helm["ignoreMissingValueFiles"] == true {
            each_file.flatten().collect()
        } else {
            each_file.collect::<Option<_>>()?
        };
        let flags = list(&helm["parameters"]).iter().map(|parameter| {
            let flag = if parameter["forceString"] == true { "--set-string" } else { "--set" };
            let value = parameter["value"].as_str().map_or_else(|| parameter["value"].to_string(), str::to_owned);
            let is_a_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_a_list { value } else { value.replace(',', "\\,") };
            Some(format!("{flag}={}={value}", parameter["name"].as_str()?))
        });
        let values = Self {
            files,
            inline: helm.get("valuesObject").map(Value::to_string).or(helm["values"].as_str().map(str::to_owned)),
            flags: flags.collect::<Option<_>>()?,
            release: name(&helm["releaseName"]).or(name(&application["metadata"]["name"])),
            namespace: name(&application["spec"]["destination"]["namespace"]),
        };
        Some((chart, values))
    }

    fn of_helm_release<'a>(release: &Value, charts: &[&'a Path]) -> Option<(&'a Path, Self)> {
        let (spec, template) = (&release["spec"], &release["spec"]["chart"]["spec"]);
        if template["sourceRef"]["kind"] != "GitRepository" || !list(&spec["valuesFrom"]).is_empty() {
            return None;
        }
        let (chart, root) = find(template["chart"].as_str()?, charts)?;
        let files = list(&template["valuesFiles"]).iter().map(|file| existing(&root.join(file.as_str()?)));
        let values = Self {
            files: files.collect::<Option<_>>()?,
            inline: spec.get("values").map(Value::to_string),
            flags: Vec::new(),
            release: name(&spec["releaseName"]).or(name(&release["metadata"]["name"])),
            namespace: name(&spec["targetNamespace"]).or(name(&release["metadata"]["namespace"])),
        };
        Some((chart, values))
    }
}

/// The chart at this path from the root of a repository, and that root.
fn find<'a>(path: &str, charts: &[&'a Path]) -> Option<(&'a Path, &'a Path)> {
    let path = repository::without_dots(&Path::new("/").join(path));
    let path = path.strip_prefix("/").ok().filter(|path| path.components().next().is_some())?;
    let chart = charts
        .iter()
        .filter(|chart| chart.ends_with(path))
        .min_by_key(|chart| (chart.components().count(), **chart))?;
    Some((chart, chart.ancestors().nth(path.components().count())?))
}

/// Helm would fetch a URL.
fn existing(file: &Path) -> Option<PathBuf> {
    file.canonicalize().ok().filter(|file| file.is_file())
}

fn name(value: &Value) -> Option<String> {
    value.as_str().filter(|name| is_dns_name(name)).map(str::to_owned)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
