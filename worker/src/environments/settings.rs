//! The worker's own settings for pip and uv. The worker reads them, since the task's user may be unable to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

const PREFIXES: [&str; 3] = ["PIP_", "UV_", "SSL_"];
/// In upper case. Those for proxies are as often in lower.
#[rustfmt::skip]
const NAMES: [&str; 7] = [
    "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE",
];
/// A user's name of this length is taken for a token.
const TOKEN_BYTES: usize = 16;

/// They hold credentials, so they are not `Debug`.
pub(crate) struct Settings {
    pub variables: BTreeMap<String, String>,
    /// The texts of pip's files for the system and the user, from the weakest to the strongest.
    pip_conf: Vec<String>,
    /// The text of the file that `PIP_CONFIG_FILE` names.
    pip_config_file: Option<String>,
    /// The texts of uv's files, from the strongest to the weakest.
    uv_toml: Vec<String>,
    netrc: Option<String>,
}

impl Settings {
    /// It blocks. Each build reads them anew, so a file can be corrected while the worker runs.
    pub fn read() -> Self {
        let named = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let in_home = |path| named("HOME").map(|home| home.join(path));
        let in_user = |path| named("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(|it| it.join(path));
        let system = named("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
        let in_system = |path| env::split_paths(&system).map(move |folder| Some(folder.join(path)));
        let text = |path: Option<PathBuf>| Some(String::from_utf8_lossy(&fs::read(path?).ok()?).into_owned());

        let pip_config_file = text(named("PIP_CONFIG_FILE"));
        let mut pip = Vec::from_iter(in_system("pip/pip.conf").chain([Some("/etc/pip.conf".into())]));
        if pip_config_file.is_none() {
            pip.extend([in_home(".pip/pip.conf"), in_user("pip/pip.conf")]);
        }
        let mut uv = vec![named("UV_CONFIG_FILE")];
        if uv[0].is_none() && named("UV_NO_CONFIG").is_none() {
            uv.extend([in_user("uv/uv.toml")].into_iter().chain(in_system("uv/uv.toml")));
            uv.push(Some("/etc/uv/uv.toml".into()));
        }
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| {
                PREFIXES.iter().any(|it| name.starts_with(it)) || NAMES.contains(&&*name.to_uppercase())
            });
        Self {
            variables: variables.collect(),
            pip_conf: pip.into_iter().filter_map(text).collect(),
            pip_config_file,
            uv_toml: uv.into_iter().filter_map(text).collect(),
            netrc: text(named("NETRC").or_else(|| in_home(".netrc"))),
        }
    }

    /// The files, as `install.py` takes them.
    pub fn files(&self) -> Value {
        let Self { pip_conf, pip_config_file, uv_toml, netrc, .. } = self;
        json!({ "pip_conf": pip_conf, "pip_config_file": pip_config_file, "uv_toml": uv_toml, "netrc": netrc })
    }

    /// What must be masked in an installer's output.
    pub fn credentials(&self) -> Vec<String> {
        let files = self.pip_conf.iter().chain(&self.pip_config_file).chain(&self.uv_toml);
        let in_urls = files.chain(self.variables.values()).flat_map(|text| in_urls(text));
        let is_secret = |name: &str| name.ends_with("_PASSWORD") || name.ends_with("_TOKEN");
        let named = self.variables.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| &**value);
        let words = self.netrc.as_deref().unwrap_or_default().split_whitespace();
        let in_netrc = words.clone().zip(words.skip(1)).filter(|(key, _)| *key == "password");
        let all = in_urls.chain(named).chain(in_netrc.map(|(_, password)| password.trim_matches('"')));
        all.flat_map(|it| [it.to_owned(), percent_decode_str(it).decode_utf8_lossy().into_owned()]).collect()
    }
}

/// A proxy's URL may have no scheme.
fn in_urls(text: &str) -> impl Iterator<Item = &str> {
    let urls = text.split(|c: char| c.is_whitespace() || c == '"').flat_map(|word| word.split("://"));
    urls.filter_map(|rest| rest.split('/').next()?.rsplit_once('@')).flat_map(|(user, _)| {
        match user.split_once(':') {
            Some((name, password)) if name.len() < TOKEN_BYTES && !password.is_empty() => vec![password],
            _ => user.splitn(2, ':').filter(|part| !part.is_empty()).collect(),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn credentials_are_found_wherever_the_installers_take_them() {
        let variables = [
            ("PIP_INDEX_URL", "https://me:one%21@example.test/a@b"),
            ("UV_INDEX_OWN_PASSWORD", "two"),
            ("https_proxy", "me:three@example.test:3128"),
            ("UV_INDEX_OWN_USERNAME", "me"),
        ];
        let settings = Settings {
            variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
            pip_conf: vec![
                "[global]\nextra-index-url=https://four@example.test\n  https://example.test".into(),
            ],
            pip_config_file: None,
            uv_toml: vec!["index-url = \"https://five:@example.test\"".into()],
            netrc: Some("machine example.test login me\n  password six".into()),
        };
        let expected = ["one%21", "one!", "two", "three", "four", "five", "six"].map(String::from);
        assert_eq!(BTreeSet::from_iter(settings.credentials()), expected.into());
    }
}
