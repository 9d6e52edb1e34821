//! Amounts of CPU, memory and the rest: a node's allocatable, and a pod's requests as the scheduler adds them up.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::workload::read::or_default;
use crate::workload::{self, Invalid, Spec, parse};

/// By resource name, in thousandths of a unit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Resources(BTreeMap<String, u64>);

impl Resources {
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    fn combined(mut self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
        self
    }

    fn plus(self, other: &Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    fn overridden_by(self, other: &Self) -> Self {
        self.combined(other, |_, theirs| theirs)
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let each = or_default::<_, BTreeMap<String, Value>>(input)?.into_iter().map(|(name, quantity)| {
            let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
            Ok((name, thousandths(&text).ok_or_else(|| D::Error::custom("not a quantity"))?))
        });
        each.collect::<Result<_, _>>().map(Self)
    }
}

/// `1.5` is 1,500, `100m` is 100 and `1Ki` is 1,024,000. Like Kubernetes, it rounds up.
fn thousandths(quantity: &str) -> Option<u64> {
    let unsigned = quantity.strip_prefix('+').unwrap_or(quantity);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).find(|(name, _)| *name == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..).find(|(name, _)| *name == suffix);
    let (factor, exponent): (u128, i32) = match (binary, decimal) {
        (Some((_, power)), _) => (1024_u128.pow(power), 0),
        (_, Some((_, power))) => (1, 3 * power),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
    };
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.saturating_mul(factor);
    let shift = exponent + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.saturating_pow(shift.unsigned_abs());
    let amount = if shift < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) };
    Some(u64::try_from(amount).unwrap_or(u64::MAX))
}

/// An amount in thousandths, as people would write it.
pub fn quantity(thousandths: u64) -> String {
    let whole = thousandths / 1000;
    let units = [("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("G", 1_000_000_000), ("M", 1_000_000), ("", 1)];
    let exact = units.into_iter().find(|(_, unit)| thousandths.is_multiple_of(1000) && whole.is_multiple_of(*unit));
    exact.map_or_else(|| format!("{thousandths}m"), |(suffix, unit)| format!("{}{suffix}", whole / unit))
}

/// What a container holds now, which differs from its spec while it is resized.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    allocated_resources: Resources,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
}

/// The fields of a pod spec that its requests follow from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct PodResources {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    /// Whether a VerticalPodAutoscaler has set them at admission, as it will a replacement's.
    pub is_autoscaled: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Container {
    name: String,
    resources: Requirements,
    is_sidecar: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
    limits: Resources,
}

impl Requirements {
    /// The API server copies a limit that has no request. A file has not been through it.
    fn written(&self) -> Resources {
        self.limits.clone().overridden_by(&self.requests)
    }
}

impl Container {
    fn requests(&self, allocations: &[ContainerStatus]) -> Resources {
        let written = self.resources.written();
        let own = allocations.iter().filter(|allocation| allocation.name == self.name);
        let held = own.flat_map(|allocation| [&allocation.allocated_resources, &allocation.resources.requests]);
        held.fold(written, |most, held| most.combined(held, u64::max))
    }
}

fn read<T: DeserializeOwned + Default>(field: Option<&RawValue>) -> Result<T, Invalid> {
    field.map_or_else(|| Ok(T::default()), |json| parse(json.get()))
}

impl PodResources {
    pub fn of(spec: &Spec) -> Result<Self, Invalid> {
        let container = |one: &workload::Container| {
            Ok(Container { name: read(one.name)?, resources: read(one.resources)?, is_sidecar: one.is_sidecar() })
        };
        Ok(Self {
            containers: spec.containers.iter().map(container).collect::<Result<_, _>>()?,
            init_containers: spec.init_containers.iter().map(container).collect::<Result<_, _>>()?,
            resources: read(spec.resources)?,
            overhead: read(spec.overhead)?,
            is_autoscaled: false,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let each = self.containers.iter().chain(&self.init_containers).map(|container| &container.resources);
        each.flat_map(|one| one.requests.iter().chain(one.limits.iter())).map(|(name, _)| name)
    }

    /// The kubelet has refused a resize, so the pod keeps what its statuses say.
    pub(super) fn undo_resize(&mut self, statuses: &[ContainerStatus]) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            if let Some(status) = statuses.iter().find(|status| status.name == container.name) {
                let held = status.allocated_resources.clone().combined(&status.resources.requests, u64::max);
                container.resources.requests = container.resources.written().overridden_by(&held);
            }
        }
    }

    /// Those of a new pod from `template`. Admission gave this pod what the template does not name, such as a sidecar
    /// or a LimitRange's defaults, and will again.
    pub(super) fn remade_from(&self, template: &Self) -> Self {
        let mut new = self.clone();
        if self.is_autoscaled {
            return new;
        }
        for (own, written) in
            [(&mut new.containers, &template.containers), (&mut new.init_containers, &template.init_containers)]
        {
            for container in written {
                match own.iter_mut().find(|one| one.name == container.name) {
                    Some(one) => {
                        one.resources.requests = one.resources.written().overridden_by(&container.resources.written());
                    }
                    None => own.push(container.clone()),
                }
            }
        }
        new.resources.requests = new.resources.requests.overridden_by(&template.resources.requests);
        new
    }

    /// The larger of starting up and running, unless the pod states its own, and then the overhead.
    pub fn requests(&self, allocations: &[ContainerStatus]) -> Resources {
        let (mut sidecars, mut starting) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let with_sidecars = sidecars.clone().plus(&container.requests(allocations));
            starting = starting.combined(&with_sidecars, u64::max);
            if container.is_sidecar {
                sidecars = with_sidecars;
            }
        }
        let running = self.containers.iter().fold(sidecars, |sum, one| sum.plus(&one.requests(allocations)));
        running.combined(&starting, u64::max).overridden_by(&self.resources.requests).plus(&self.overhead)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_every_form_of_quantity() {
        for (quantity, wanted) in [
            ("2", Some(2_000)),
            ("+.5", Some(500)),
            ("100m", Some(100)),
            ("1500u", Some(2)),
            ("1.5Ki", Some(1_536_000)),
            ("2G", Some(2_000_000_000_000)),
            ("12e3", Some(12_000_000)),
            ("1E-2", Some(10)),
            ("8Ei", Some(u64::MAX)),
            ("", None),
            ("-1", None),
            ("1.2.3", None),
            ("1GB", None),
        ] {
            assert_eq!(thousandths(quantity), wanted, "{quantity}");
        }
    }

    #[test]
    fn adds_requests_up_as_the_scheduler_does() {
        let asking = |cpu: u64, memory: u64| json!({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": 99, "memory": memory}}});
        let sidecar = json!({"resources": asking(1, 1)["resources"], "restartPolicy": "Always"});
        let mut spec = json!({"initContainers": [asking(5, 1), sidecar, asking(5, 1)], "containers": [asking(1, 2), asking(1, 2)], "overhead": {"cpu": "250m"}});
        assert_eq!(
            json!(PodResources::of(&parse(&spec.to_string()).unwrap()).unwrap().requests(&[])),
            json!({"cpu": 6_250, "memory": 5_000})
        );
        spec["resources"] = json!({"requests": {"cpu": 8}});
        assert_eq!(
            json!(PodResources::of(&parse(&spec.to_string()).unwrap()).unwrap().requests(&[])),
            json!({"cpu": 8_250, "memory": 5_000})
        );
    }

    #[test]
    fn a_container_that_is_shrinking_still_holds_what_it_had() {
        let spec = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": 1, "memory": 9}}}]});
        let held = json!([{"name": "main", "allocatedResources": {"cpu": 2}, "resources": {"requests": {"cpu": 3, "memory": 1}}}]);
        let requests =
            PodResources::of(&parse(&spec.to_string()).unwrap()).unwrap().requests(&Vec::deserialize(held).unwrap());
        assert_eq!(json!(requests), json!({"cpu": 3_000, "memory": 9_000}));
    }

    #[test]
    fn writes_amounts_as_people_do() {
        for written in ["250m", "100", "512Mi", "3Gi", "2G"] {
            assert_eq!(quantity(thousandths(written).unwrap()), written);
        }
    }
}
