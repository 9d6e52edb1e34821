//! A blocking JSON client, for the API server, etcd and the webhook.

use std::io::Read;
use std::time::Duration;

use serde_json::Value;
use ureq::http::Request;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

const TIME_OUT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub url: String,
    token: String,
}

#[derive(Clone, Copy)]
pub enum Trust<'a> {
    Pem(&'a str),
    /// As a kubelet's probe does.
    Anyone,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub text: String,
    pub warnings: Vec<String>,
}

impl Answer {
    pub fn is_ok(&self) -> bool {
        self.status < 300
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.is_ok(), "{} {}", self.status, self.text);
        serde_json::from_str(&self.text).unwrap()
    }
}

pub fn install_cryptography() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

impl Client {
    pub fn new(url: &str, trust: Trust, token: &str) -> Self {
        install_cryptography();
        let pem = if let Trust::Pem(pem) = trust { pem } else { "" };
        let roots = parse_pem(pem.as_bytes())
            .filter_map(|item| if let Ok(PemItem::Certificate(one)) = item { Some(one) } else { None });
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots.collect::<Vec<_>>()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.disable_verification(matches!(trust, Trust::Anyone)).build())
            .http_status_as_error(false)
            .proxy(None)
            // Threads that work side by side would otherwise each make a new TLS connection for every request.
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_recv_response(Some(TIME_OUT));
        Self { agent: config.build().into(), url: url.to_owned(), token: token.to_owned() }
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Result<Answer, String> {
        let mut response = self.open(method, path, body)?;
        let warnings = response
            .headers()
            .get_all("warning")
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let (warnings, mut text) = (warnings.collect(), String::new());
        response.body_mut().as_reader().read_to_string(&mut text).map_err(|error| error.to_string())?;
        Ok(Answer { status: response.status().as_u16(), text, warnings })
    }

    /// The method APPLY is a server-side apply.
    pub fn open(&self, method: &str, path: &str, body: &[u8]) -> Result<ureq::http::Response<ureq::Body>, String> {
        let (method, kind) = match method {
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            "PATCH" => (method, "application/merge-patch+json"),
            _ => (method, "application/json"),
        };
        let mut request =
            Request::builder().method(method).uri(format!("{}{path}", self.url)).header("content-type", kind);
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        let sent = if method == "GET" {
            // The time-out would end a watch too.
            let time_out = (!path.contains("watch=")).then_some(TIME_OUT);
            self.agent
                .run(self.agent.configure_request(request.body(()).unwrap()).timeout_recv_response(time_out).build())
        } else {
            self.agent.run(request.body(body).unwrap())
        };
        sent.map_err(|error| format!("{method} {path}: {error}"))
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Answer {
        self.send(method, path, body.to_string().as_bytes()).unwrap()
    }

    /// For polling: anything but success is a complaint.
    pub fn probe(&self, path: &str) -> Result<Answer, String> {
        self.send("GET", path, b"").and_then(|answer| if answer.is_ok() { Ok(answer) } else { Err(answer.text) })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).json()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.call("POST", path, body).json()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: &Value) -> Value {
        self.call("PATCH", path, body).json()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.call("DELETE", path, &serde_json::json!({})).json();
    }
}
