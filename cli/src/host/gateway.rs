//! A gateway's flags, and how they become a gateway that listens.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use porpoise_gateway::{
    Bucket, Config, DEFAULT_AUDIT_LIFE, FixedToken, Gateway, IpNet, Keyring, Retention, Tls,
};
use porpoise_schema::units::parse_duration;
use porpoise_schema::workflow::DEFAULT_GROUP;
use porpoise_schema::{Role, name};
use porpoise_store::Store;
use serde_json::json;

use super::process::{self, LogFormat, Logging};
use super::{cluster, oidc};
use crate::error::{Context, Error, Result, with_causes};
use crate::flags::parse;
use crate::local::{self, Announcement};
use crate::terminal::{output, text};

#[derive(clap::Args)]
#[group(id = "gateway-flags")]
pub struct Flags {
    /// The folder of the store [default: $XDG_DATA_HOME/porpoise, or ~/.local/share/porpoise]
    #[arg(long, env = "PORPOISE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    cluster: cluster::Flags,
    /// The address for HTTP and gRPC. Off loopback it needs TLS or --plaintext
    #[arg(long, env = "PORPOISE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7470", value_parser = address)]
    listen: SocketAddr,
    /// One more address, which serves webhooks and nothing else
    #[arg(long, env = "PORPOISE_HOOKS_LISTEN", value_name = "ADDR", value_parser = address)]
    hooks_listen: Option<SocketAddr>,
    /// The URL that users reach the gateway by, and the base of `run.url`
    #[arg(long, env = "PORPOISE_PUBLIC_URL", value_name = "URL", value_parser = parse::url)]
    public_url: Option<String>,
    /// The certificate chain, in PEM
    #[arg(long, env = "PORPOISE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "PORPOISE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve without TLS off loopback, as behind a proxy that provides it
    #[arg(long, env = "PORPOISE_PLAINTEXT", value_parser = parse::switch())]
    plaintext: bool,
    /// The admin token [default: made once and kept in DATA/admin-token]
    #[arg(long, env = "PORPOISE_TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    token: Option<String>,
    /// Accept workers with this token, for these groups (* is any) or else for `default`. May repeat
    #[arg(long = "worker-token", env = "PORPOISE_WORKER_TOKEN", hide_env_values = true)]
    #[arg(value_name = "TOKEN[:GROUP,...]", value_delimiter = ';')]
    worker_tokens: Vec<String>,
    /// Encrypts secrets: 32 bytes in base64, then any older keys [default: made once and kept in DATA/secret-key]
    #[arg(long, env = "PORPOISE_SECRET_KEY", hide_env_values = true, value_name = "KEY[,KEY...]")]
    secret_key: Option<String>,
    /// Keep large files and artifacts in this bucket, which the AWS_* variables say how to reach
    #[arg(long, env = "PORPOISE_BUCKET", value_name = "s3://BUCKET[/PREFIX]")]
    bucket: Option<String>,
    /// Delete runs that ended longer ago than this, such as 90d [default: keep them]
    #[arg(long, env = "PORPOISE_RETAIN_FOR", value_name = "DURATION", value_parser = parse_duration)]
    retain_for: Option<Duration>,
    /// Delete all but this many of each workflow's ended runs [default: keep them]
    #[arg(long, env = "PORPOISE_RETAIN_RUNS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    retain_runs: Option<u32>,
    /// Delete entries of the audit log that are older than this [default: 400d]
    #[arg(long, env = "PORPOISE_RETAIN_AUDIT_FOR", value_name = "DURATION", value_parser = parse_duration)]
    retain_audit_for: Option<Duration>,
    /// Believe the X-Forwarded-For of proxies at this address or in this network, for the audit log. May repeat
    #[arg(long = "trusted-proxy", env = "PORPOISE_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    trusted_proxies: Vec<IpNet>,
    #[command(flatten)]
    oidc: oidc::Flags,
    #[command(flatten)]
    pub logging: Logging,
}

/// A token with fewer characters gets a warning.
const SHORT_TOKEN: usize = 20;

/// Opens the store, listens, and says where.
pub async fn open(args: Flags, json: bool) -> Result<(Gateway, Option<Announcement>)> {
    let numbered = args.worker_tokens.iter().zip(1..);
    let mut tokens = numbered.map(|(text, number)| worker_token(text, number)).collect::<Result<Vec<_>>>()?;
    // Read here and not by clap, whose errors quote the value.
    let keyring = args.secret_key.map(|keys| keys.parse::<Keyring>()).transpose();
    let keyring = keyring.map_err(|advice| Error::Input(format!("PORPOISE_SECRET_KEY: {advice}")))?;
    let bucket = match &args.bucket {
        Some(url) => Some(Bucket::open(url).await.input("--bucket")?),
        None => None,
    };
    process::raise_open_files()?;
    let keeps_token = args.token.is_none();
    let (store, data) = match args.cluster.store(!keeps_token).await? {
        Some(store) => (store, None),
        None => {
            let data = local::data_folder(args.data)?;
            local::create_private(&data)?;
            // The store refuses a folder that is in use, and so guards the files written beside it.
            (Store::embedded(&data).context(format_args!("cannot use {}", data.display()))?, Some(data))
        }
    };
    let token_folder = data.as_deref().filter(|_| keeps_token);
    tokens.extend(args.token.or(token_folder.map(local::admin_token).transpose()?).map(admin));
    for FixedToken { name, .. } in tokens.iter().filter(|token| token.secret.len() < SHORT_TOKEN) {
        tracing::warn!(
            "the token {name:?} is short enough to guess: use at least {SHORT_TOKEN} random characters, as from `openssl rand -hex 32`"
        );
    }

    let config = Config {
        listen: args.listen,
        hooks_listen: args.hooks_listen,
        public_url: args.public_url,
        tls: args.tls_cert.zip(args.tls_key).map(|(cert, key)| Tls { cert, key }),
        plaintext: args.plaintext,
        tokens,
    };
    let retention = Retention { age: args.retain_for, runs: args.retain_runs };
    let gateway = Gateway::bind(store, config).await.map_err(failure)?.retaining(retention);
    let gateway = gateway
        .retaining_audit(args.retain_audit_for.unwrap_or(DEFAULT_AUDIT_LIFE))
        .trusting_proxies(args.trusted_proxies);
    let (keyring, keys_in) = match (keyring, &data) {
        (None, Some(data)) => (local::keyring(data)?, data.join(local::KEY_FILE).display().to_string()),
        (given, _) => (given.unwrap_or_default(), "PORPOISE_SECRET_KEY".into()),
    };
    let gateway = gateway.with_keyring(keyring).with_bucket(bucket);
    let gateway = gateway.with_provider(args.oidc.settings()).map_err(failure)?;
    if let [name, ..] = &gateway.locked_secrets().await.unwrap_or_default()[..] {
        tracing::warn!(
            "{keys_in} lacks the key of stored secrets, such as {name:?}: tasks that use them fail until it is put back, or they are set again"
        );
    }
    let url = gateway.url();
    // Neither may keep it from starting on a full disk.
    let announcement = data.as_ref().and_then(|data| {
        let announced = Announcement::new(data, &url, keeps_token);
        announced.inspect_err(|error| tracing::warn!("{error}; commands need --url and a token")).ok()
    });
    if data.is_some()
        && let Err(error) = gateway.release_hosted().await
    {
        tracing::warn!("{}; earlier tasks run again once their lease has ended", with_causes(&error));
    }

    let token_file = token_folder.map(|data| data.join(local::TOKEN_FILE).display().to_string());
    let data = data.map(|data| data.display().to_string());
    let announce = |line: std::fmt::Arguments| match args.logging.log_format {
        LogFormat::Text => output::note(line),
        LogFormat::Json => tracing::info!("{line}"),
    };
    announce(format_args!("Listening on {url}"));
    if let Some(url) = gateway.hooks_url() {
        announce(format_args!("Taking webhooks on {url}"));
    }
    if let Some(url) = gateway.redirect_uri() {
        announce(format_args!(
            "People can sign in; the redirect address to register with the provider is {url}"
        ));
    }
    if let Some(path) = &data {
        announce(format_args!("Data is in {}", text::clean(path)));
    }
    if let Some(path) = &token_file {
        announce(format_args!(
            "The admin token is in {}; your commands here need no set-up",
            text::clean(path)
        ));
    }
    if json {
        let listening = json!({ "url": url, "data": data, "token_file": token_file });
        output::line(text::clean_json(&listening.to_string()))?;
    }
    Ok((gateway, announcement))
}

pub fn failure(error: porpoise_gateway::Error) -> Error {
    use porpoise_gateway::Error::{NeedsTls, Oidc, PublicUrl, Telemetry, Tls, Token};
    match error {
        NeedsTls(_) | Oidc(_) | PublicUrl(_) | Telemetry(_) | Token { .. } | Tls { .. } => {
            Error::Input(with_causes(&error))
        }
        _ => Error::Failed(with_causes(&error)),
    }
}

pub fn admin(secret: String) -> FixedToken {
    FixedToken { secret, name: "admin".into(), role: Role::Admin, groups: Vec::new() }
}

/// Read here and not by clap, whose errors quote the value.
fn worker_token(text: &str, number: usize) -> Result<FixedToken> {
    let (secret, groups) = text.split_once(':').unwrap_or((text, DEFAULT_GROUP));
    let groups: Vec<_> = groups.split(',').map(name::normalize).collect();
    if secret.is_empty() || groups.iter().any(String::is_empty) {
        return Err(Error::Input("--worker-token takes TOKEN or TOKEN:GROUP,GROUP".into()));
    }
    Ok(FixedToken { secret: secret.into(), name: format!("worker-{number}"), role: Role::Worker, groups })
}

fn network(text: &str) -> std::result::Result<IpNet, &'static str> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an address or a network, such as 10.0.0.0/16")
}

fn address(text: &str) -> std::result::Result<SocketAddr, String> {
    let mut found = text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT ({error})"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}
