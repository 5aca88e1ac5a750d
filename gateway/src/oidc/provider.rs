//! The conversation with the provider.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType, CoreGenderClaim,
    CoreIdToken, CoreJsonWebKeySet, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RequestTokenError, Scope, TokenResponse, UserInfoClaims,
};
use porpoise_engine::{Identity, Now};
use porpoise_schema::api::{FinishLogin, Login, LoginProvider};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, Semaphore};

use super::attempt::{Attempt, Receiver};
use super::client::{Client, is_private};
use super::error::{Error, refused, unproven, words};
use super::{claims, limits::Limits, settings::Oidc};

/// Under the public URL, the one address that the provider sends browsers back to.
pub(crate) const CALLBACK_PATH: &str = "/auth/callback";
const USUAL_SCOPES: [&str; 3] = ["email", "profile", "groups"];
/// Anyone can send a code, so this bounds what strangers can make a gateway ask of its provider.
const MAX_EXCHANGES: usize = 16;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// Short, so that few are sent to a provider that is down.
const DISCOVERY_LIFE: Duration = Duration::from_secs(3);
/// Strangers can cause a failure again and again, and must not fill the log.
const WARNING_PAUSE: Duration = Duration::from_secs(60);

type Registered = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Debug, Deserialize, Serialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

pub(crate) struct Provider {
    pub settings: Oidc,
    issuer: IssuerUrl,
    redirect: RedirectUrl,
    http: Client,
    /// The latest discovery, and when it ended.
    discovered: Mutex<Option<(Instant, Result<CoreProviderMetadata, Error>)>>,
    exchanges: Semaphore,
    limits: Limits,
    /// When a failed exchange was last logged.
    warned: parking_lot::Mutex<Option<Instant>>,
}

impl Provider {
    /// Asks the provider nothing, so that a gateway starts without it.
    pub fn new(settings: Oidc, public_url: &str) -> Result<Self, String> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).ok().filter(|issuer| is_private(issuer.url()));
        let issuer = issuer.ok_or("--oidc-issuer must be an https:// URL, or an http:// one on loopback")?;
        if settings.sign_in_for.is_zero() {
            return Err("--oidc-sign-in-for must be more than zero".into());
        }
        let redirect = RedirectUrl::new(format!("{}{CALLBACK_PATH}", public_url.trim_end_matches('/')));
        Ok(Self {
            http: Client::new(issuer.url(), settings.ca_cert.as_deref())?,
            redirect: redirect.map_err(|error| format!("--public-url: {error}"))?,
            discovered: Mutex::default(),
            exchanges: Semaphore::new(MAX_EXCHANGES),
            limits: Limits::default(),
            warned: Default::default(),
            issuer,
            settings,
        })
    }

    pub fn describe(&self) -> LoginProvider {
        LoginProvider { issuer: self.settings.issuer.clone(), redirect_uri: self.redirect.to_string() }
    }

    /// Logs what is wrong with the provider, before anyone tries to sign in.
    pub async fn check(&self) {
        let _ = self.discover().await;
    }

    /// The provider's endpoints. A failure is not kept, but all who have waited for it share it.
    async fn discover(&self) -> Result<CoreProviderMetadata, Error> {
        let asked = Instant::now();
        let mut latest = self.discovered.lock().await;
        if let Some((_, found)) = latest
            .as_ref()
            .filter(|(at, found)| *at >= asked || found.is_ok() && at.elapsed() < DISCOVERY_LIFE)
        {
            return found.clone();
        }
        let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
        let found = found.map_err(|error| Error::Provider(words(&error)));
        if let Err(error) = &found
            && latest.as_ref().is_none_or(|(_, before)| before.is_ok())
        {
            tracing::warn!("{error}; tokens, and people who have signed in, are not affected");
        }
        latest.insert((Instant::now(), found)).1.clone()
    }

    pub async fn begin(&self, receiver: Receiver, from: IpAddr, now: Now) -> Result<Login, Error> {
        self.limits.admit(from, now)?;
        let (metadata, attempt) = (self.discover().await?, Attempt::new(receiver));
        let (state, nonce) = (CsrfToken::new(attempt.state()), Nonce::new(attempt.nonce()));
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(attempt.verifier.clone()));
        let scopes = self.scopes(&metadata);
        let (url, ..) = (self.client(metadata))
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
            .add_scopes(scopes)
            .set_pkce_challenge(challenge)
            .url();
        if !is_private(&url) {
            return Err(Error::Provider("its authorization endpoint is not https://".into()));
        }
        Ok(Login { url: url.into(), verifier: attempt.verifier })
    }

    /// Whom the provider vouches for, and where they began.
    pub async fn finish(
        &self,
        login: &FinishLogin,
        from: IpAddr,
        now: Now,
    ) -> Result<(Identity, Receiver), Error> {
        let (attempt, code) = Attempt::answered(&login.verifier, &login.answer, &self.settings.issuer)?;
        self.limits.admit(from, now)?;
        let metadata = self.discover().await?;
        let turn = tokio::time::timeout(MAX_WAIT, self.exchanges.acquire()).await;
        let _turn = turn.map_err(|_| Error::Busy("waiting for the provider"))?;
        let who = self.exchange(metadata, &attempt, code).await.inspect_err(|error| self.warn(error))?;
        Ok((who, attempt.receiver))
    }

    /// Tells the operator of what only they can mend.
    fn warn(&self, error: &Error) {
        let mut warned = self.warned.lock();
        if let Error::Provider(cause) = error
            && warned.is_none_or(|at| at.elapsed() >= WARNING_PAUSE)
        {
            *warned = Some(Instant::now());
            tracing::warn!(?cause, "a sign-in has failed at the provider");
        }
    }

    async fn exchange(
        &self,
        metadata: CoreProviderMetadata,
        attempt: &Attempt,
        code: String,
    ) -> Result<Identity, Error> {
        let client = self.client(metadata.clone());
        let exchange = client.exchange_code(AuthorizationCode::new(code));
        let exchange = exchange.map_err(|error| Error::Provider(words(&error)))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier.clone()));
        let answer = exchange.request_async(&self.http).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(why)
                if matches!(
                    why.error(),
                    CoreErrorResponseType::InvalidClient | CoreErrorResponseType::UnauthorizedClient
                ) =>
            {
                Error::Provider(format!(
                    "it does not accept the gateway's --oidc-client-id and PORPOISE_OIDC_CLIENT_SECRET: {why}"
                ))
            }
            RequestTokenError::ServerResponse(why) => {
                unproven(format!("the provider does not take the code: {why}"))
            }
            other => Error::Provider(format!("its token endpoint: {}", words(&other))),
        })?;

        // The keys as they are now, so that a new one works and a withdrawn one does not.
        let keys = CoreJsonWebKeySet::fetch_async(metadata.jwks_uri(), &self.http).await;
        let keys = keys.map_err(|error| Error::Provider(format!("its keys: {}", words(&error))))?;
        let client = self.client(metadata.set_jwks(keys));
        let token = answer.id_token().ok_or_else(|| refused("the provider has sent no ID token"))?;
        let verified = token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce()));
        let verified =
            verified.map_err(|error| refused(format!("the ID token is not valid: {}", words(&error))))?;
        // The library leaves this check to its caller.
        if let Some(party) = verified.authorized_party().filter(|party| **party != *client.client_id()) {
            return Err(refused(format!("the ID token was issued to the client {:?}", party.as_str())));
        }

        let mut sources = vec![payload(token)];
        if claims::is_thin(&self.settings, &sources[0])
            && let Ok(request) =
                client.user_info(answer.access_token().clone(), Some(verified.subject().clone()))
        {
            let info: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                (request.request_async(&self.http).await)
                    .map_err(|error| Error::Provider(format!("its UserInfo endpoint: {}", words(&error))))?;
            sources.push(serde_json::to_value(info).expect("claims are JSON"));
        }
        claims::identity(&self.settings, verified.subject(), &sources)
    }

    /// Some providers refuse a scope that they do not know.
    fn scopes(&self, metadata: &CoreProviderMetadata) -> Vec<Scope> {
        if self.settings.scopes.is_empty() {
            let offered = metadata.scopes_supported().into_iter().flatten();
            return offered.filter(|scope| USUAL_SCOPES.contains(&scope.as_str())).cloned().collect();
        }
        let given = self.settings.scopes.iter().flat_map(|scopes| scopes.split_whitespace());
        given.filter(|scope| *scope != "openid").map(|scope| Scope::new(scope.into())).collect()
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Registered {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let (id, secret) = (self.settings.client_id.clone(), self.settings.client_secret.clone());
        CoreClient::from_provider_metadata(metadata, ClientId::new(id), secret.map(ClientSecret::new))
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(self.redirect.clone())
    }
}

/// All the claims of a token that has been verified, of which the library keeps only the standard ones.
fn payload(token: &CoreIdToken) -> Value {
    let bytes = token.to_string().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
