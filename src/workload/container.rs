//! What placement takes from containers: their host ports, and the names of their extended resources.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::read::{list, or_default};

const EVERY_ADDRESS: [&str; 2] = ["", "0.0.0.0"];

/// Its fields are set aside unread: few pods have a host port, and an odd one must not cost a pod its remedy.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container<'a> {
    #[serde(borrow)]
    ports: Option<&'a RawValue>,
    #[serde(borrow)]
    pub name: Option<&'a RawValue>,
    #[serde(borrow)]
    pub resources: Option<&'a RawValue>,
    #[serde(borrow)]
    restart_policy: Option<&'a RawValue>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: u16,
    protocol: String,
    address: String,
}

impl Container<'_> {
    /// Whether, as an init container, it goes on running.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.is_some_and(|policy| policy.get() == r#""Always""#)
    }

    /// On the host's network, every port is one.
    pub(super) fn host_ports(&self, is_on_host_network: bool) -> impl Iterator<Item = HostPort> {
        #[derive(Deserialize)]
        struct Ports(#[serde(deserialize_with = "list")] Vec<Port>);
        #[derive(Deserialize)]
        struct Port {
            #[serde(rename = "hostPort")]
            on_host: Option<u16>,
            #[serde(rename = "containerPort")]
            in_container: Option<u16>,
            protocol: Option<String>,
            #[serde(rename = "hostIP")]
            address: Option<String>,
        }

        let json = self.ports.map(RawValue::get).filter(|json| is_on_host_network || json.contains("hostPort"));
        let ports = json.and_then(|json| serde_json::from_str::<Ports>(json).ok());
        ports.into_iter().flat_map(|ports| ports.0).filter_map(move |port| {
            let on_host = port.on_host.filter(|number| *number > 0);
            Some(HostPort {
                number: if is_on_host_network { on_host.or(port.in_container)? } else { on_host? },
                protocol: port.protocol.unwrap_or_else(|| "TCP".to_owned()),
                address: port.address.unwrap_or_default(),
            })
        })
    }

    pub(super) fn extended_resources(&self) -> impl Iterator<Item = String> {
        #[derive(Deserialize)]
        struct Resources {
            #[serde(default, deserialize_with = "or_default")]
            limits: Map<String, Value>,
        }

        let json = self.resources.map(RawValue::get).filter(|json| json.contains('/'));
        let resources = json.and_then(|json| serde_json::from_str::<Resources>(json).ok());
        resources
            .into_iter()
            .flat_map(|resources| resources.limits)
            .map(|(name, _)| name)
            .filter(|name| name.contains('/'))
    }
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_everywhere = |port: &Self| EVERY_ADDRESS.contains(&port.address.as_str());
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address == other.address || is_everywhere(self) || is_everywhere(other))
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.number, self.protocol)
    }
}
