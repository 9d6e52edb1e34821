//! Well-known node labels, and their other spellings.

use super::LevelKind;
use crate::text::within_edits;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONES: [&str; 3] = [ZONE, "failure-domain.beta.kubernetes.io/zone", "zone"];
pub const REGIONS: [&str; 3] = [REGION, "failure-domain.beta.kubernetes.io/region", "region"];

/// Sites use these for zones and regions, and also for roles.
pub const BARE_KEYS: [&str; 2] = [ZONES[2], REGIONS[2]];

/// The topology keys that Kubernetes itself defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StandardKey {
    Region,
    Zone,
    Host,
}

impl StandardKey {
    /// The one that a key means, however it is spelt. A key under a site's or a vendor's prefix is never a slip.
    pub fn of(key: &str) -> Option<Self> {
        let exact = [Self::Zone, Self::Host, Self::Region].into_iter().find(|known| known.spellings().contains(&key));
        exact.or_else(|| {
            let key = key.to_ascii_lowercase();
            let (prefix, name) = key.rsplit_once('/').unwrap_or(("", &key));
            let is_upstream = prefix == "k8s.io"
                || prefix.ends_with(".kubernetes.io")
                || prefix.ends_with(".k8s.io")
                || ["kubernetes.io", "topology.kubernetes.io"].iter().any(|right| within_edits(prefix, right, 2));
            let means = |right: &str| if is_upstream { within_edits(name, right, 1) } else { key == right };
            if LevelKind::of(&key).is_some_and(|kind| kind > LevelKind::Zone) {
                None
            } else if ((is_upstream || prefix.is_empty()) && within_edits(name, "hostname", 1))
                || within_edits(&key, HOSTNAME, 2)
                || (is_upstream && matches!(name, "host" | "node" | "nodename"))
            {
                Some(Self::Host)
            } else if means("zone") {
                Some(Self::Zone)
            } else {
                means("region").then_some(Self::Region)
            }
        })
    }

    pub fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Region => &REGIONS,
            Self::Zone => &ZONES,
            Self::Host => &[HOSTNAME],
        }
    }
}

/// What has taken the place of a retired label.
pub fn newer_name(key: &str) -> Option<&'static str> {
    let renamed = [
        ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"),
        ("beta.kubernetes.io/os", "kubernetes.io/os"),
        ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
        ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
        ("karpenter.sh/provisioner-name", "karpenter.sh/nodepool"),
        (ZONES[1], ZONE),
        (REGIONS[1], REGION),
    ];
    renamed.into_iter().find(|(old, _)| *old == key).map(|(_, new)| new)
}

/// What a key is about, without its vendor's prefix or style: `a.example/capacityType` is `capacitytype`.
pub fn subject(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

pub fn is_platform(key: &str) -> bool {
    matches!(key.strip_prefix("beta.").unwrap_or(key), "kubernetes.io/os" | "kubernetes.io/arch")
}

pub fn is_role(key: &str) -> bool {
    key.starts_with("node-role.kubernetes.io/") || matches!(key, "kubernetes.io/role" | "node.kubernetes.io/role")
}

pub fn is_bare(key: &str) -> bool {
    BARE_KEYS.contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognises_spellings_and_slips() {
        for (key, level) in [
            ("failure-domain.beta.kubernetes.io/zone", Some(StandardKey::Zone)),
            ("kubernetes.io/zone", Some(StandardKey::Zone)),
            ("topology.kubernetes.io/zones", Some(StandardKey::Zone)),
            ("topology.kubernets.io/zone", Some(StandardKey::Zone)),
            ("Region", Some(StandardKey::Region)),
            ("topology.kubernetes.io/hostname", Some(StandardKey::Host)),
            ("topology.kubernetes.io/node", Some(StandardKey::Host)),
            ("kubernetes.io/hostnmae", Some(StandardKey::Host)),
            ("kubernetes.io.hostname", Some(StandardKey::Host)),
            ("hostname", Some(StandardKey::Host)),
            ("topology.kubernetes.io/rack", None),
            ("kubernetes.io/role", None),
            ("topology.ebs.csi.aws.com/zone", None),
            ("capacity-spread", None),
            ("hypervisor.example.com/hostname", None),
            ("hypervisor.kubernetes.io/hostname", None),
            ("linbit.com/hostname", None),
            ("topology.cluster.x-k8s.io/host", None),
        ] {
            assert_eq!(StandardKey::of(key), level, "{key}");
        }
    }
}
