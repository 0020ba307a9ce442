//! One issuer of tokens, and its keys.

use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Error, Own};

/// How far another machine's clock may be from ours.
const LEEWAY_SECONDS: u64 = 5;
/// However many tokens name an unknown key, the keys are fetched at most this often.
const FETCH_GAP: Duration = Duration::from_secs(10);
/// After this they are fetched again in the background, so that a withdrawn key stops working.
const KEYS_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Audience {
    One(String),
    Several(Vec<String>),
}

impl Audience {
    fn list(&self) -> Vec<String> {
        match self {
            Self::One(one) => vec![one.clone()],
            Self::Several(several) => several.clone(),
        }
    }
}

/// An `[[auth.issuers]]`. Without `jwks_url` or `public_key`, its discovery document names its keys.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerSettings {
    issuer: String,
    audience: Audience,
    jwks_url: Option<String>,
    pub public_key: Option<PathBuf>,
    /// For a key that does not name its own. By default RS256, or ES256 for a key on a curve.
    algorithm: Option<Algorithm>,
}

/// `[auth.entra]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EntraSettings {
    tenant: String,
    audience: Audience,
    /// For the national clouds.
    authority: Option<String>,
}

impl EntraSettings {
    pub fn url(&self, path: &str) -> String {
        let authority = self.authority.as_deref().unwrap_or("https://login.microsoftonline.com");
        format!("{}/{}/{path}", authority.trim_end_matches('/'), self.tenant.to_lowercase())
    }
}

enum Source {
    Secret,
    File(PathBuf),
    Jwks(String),
    Discovery(String),
}

struct Key {
    id: Option<String>,
    /// The only one that it verifies, whatever a token's header says.
    algorithm: Algorithm,
    key: DecodingKey,
}

pub struct Issuer {
    /// What its tokens have as `iss`.
    pub names: Vec<String>,
    pub is_entra: bool,
    audiences: Vec<String>,
    source: Source,
    algorithm: Option<Algorithm>,
    keys: RwLock<Vec<Key>>,
    /// Locked while a fetch runs.
    last_fetch: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

pub fn invalid(error: jsonwebtoken::errors::Error) -> Error {
    Error::InvalidToken(match error.kind() {
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "its `nbf` is in the future".to_owned(),
        ErrorKind::InvalidSignature => "its signature does not match".to_owned(),
        ErrorKind::InvalidAudience => "it is for another audience".to_owned(),
        ErrorKind::InvalidAlgorithm => "it is signed with another algorithm".to_owned(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it has no `{claim}` claim"),
        _ => "it is not a well-formed JWT".to_owned(),
    })
}

/// Whoever could change the keys on their way could sign any token.
fn trusted(url: &str) -> Result<String, String> {
    let parsed = reqwest::Url::parse(url).map_err(|error| format!("{url}: {error}"))?;
    let is_local = matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if parsed.scheme() == "https" || is_local {
        Ok(url.to_owned())
    } else {
        Err(format!("{url}: keys are fetched only over https"))
    }
}

impl Issuer {
    fn with(names: Vec<String>, audiences: Vec<String>, source: Source, keys: Vec<Key>) -> Self {
        Self {
            names,
            is_entra: false,
            audiences,
            source,
            algorithm: None,
            keys: RwLock::new(keys),
            last_fetch: Arc::default(),
        }
    }

    pub fn own(own: &Own, secret: &[u8]) -> Result<Self, String> {
        let key = Key {
            id: None,
            algorithm: Algorithm::HS256,
            key: DecodingKey::from_secret(secret).map_err(|error| error.to_string())?,
        };
        Ok(Self::with(vec![own.issuer.clone()], vec![own.audience.clone()], Source::Secret, vec![key]))
    }

    pub fn new(settings: &IssuerSettings) -> Result<Self, String> {
        let source = match (&settings.public_key, &settings.jwks_url) {
            (Some(_), Some(_)) => return Err(format!("{} has both public_key and jwks_url", settings.issuer)),
            (Some(path), None) => Source::File(path.clone()),
            (None, Some(url)) => Source::Jwks(trusted(url)?),
            (None, None) => Source::Discovery(trusted(&format!(
                "{}/.well-known/openid-configuration",
                settings.issuer.trim_end_matches('/')
            ))?),
        };
        let mut this = Self::with(vec![settings.issuer.clone()], settings.audience.list(), source, Vec::new());
        this.algorithm = settings.algorithm;
        if let Source::File(path) = &this.source {
            this.keys = RwLock::new(this.read_pem(path).map_err(|error| format!("{error:#}"))?);
        }
        Ok(this)
    }

    /// A v1 token has another issuer than a v2 token, and has the application's URI as its audience, not its id.
    pub fn entra(settings: &EntraSettings) -> Result<Self, String> {
        let tenant =
            uuid::Uuid::try_parse(&settings.tenant).map_err(|_| "the Entra `tenant` is the directory's id, a GUID")?;
        let both = |audience: String| match uuid::Uuid::try_parse(audience.trim_start_matches("api://")) {
            Ok(id) => vec![id.to_string(), format!("api://{id}")],
            Err(_) => vec![audience],
        };
        let names = vec![settings.url("v2.0"), format!("https://sts.windows.net/{tenant}/")];
        let source = Source::Discovery(trusted(&settings.url("v2.0/.well-known/openid-configuration"))?);
        let audiences = settings.audience.list().into_iter().flat_map(both).collect();
        Ok(Self { is_entra: true, ..Self::with(names, audiences, source, Vec::new()) })
    }

    pub async fn verify(self: &Arc<Self>, token: &str) -> Result<(), Error> {
        let id = jsonwebtoken::decode_header(token).map_err(invalid)?.kid;
        let is_due = |last: &Option<Instant>, gap| {
            last.is_none_or(|at| at.elapsed() > gap) && !matches!(self.source, Source::Secret)
        };
        let refresh = |mut last: tokio::sync::OwnedMutexGuard<Option<Instant>>| {
            let this = self.clone();
            tokio::spawn(async move {
                // The keys that it has stay in use while the provider is down.
                if let Err(error) = this.refresh().await {
                    tracing::warn!(issuer = this.names[0], error = format!("{error:#}"), "cannot fetch keys");
                }
                *last = Some(Instant::now());
            })
        };
        if let Some(outcome) = self.try_keys(token, &id) {
            self.last_fetch.clone().try_lock_owned().ok().filter(|last| is_due(last, KEYS_LIFETIME)).map(refresh);
            return outcome;
        }
        let last = self.last_fetch.clone().lock_owned().await;
        if is_due(&last, FETCH_GAP) {
            let _ = refresh(last).await;
        }
        self.try_keys(token, &id).unwrap_or_else(|| match self.keys.read().unwrap().is_empty() {
            true => Err(Error::NoKeys(self.names[0].clone())),
            false => Err(Error::InvalidToken("its signature does not match any key of its issuer".to_owned())),
        })
    }

    /// `None` if no key that it has signed the token.
    fn try_keys(&self, token: &str, id: &Option<String>) -> Option<Result<(), Error>> {
        let keys = self.keys.read().unwrap();
        let outcomes = keys.iter().filter(|key| key.id.is_none() || id.is_none() || key.id == *id).map(|key| {
            let mut validation = Validation::new(key.algorithm);
            validation.set_issuer(&self.names);
            validation.set_audience(&self.audiences);
            // Unless they are required, a token that leaves them out passes.
            validation.set_required_spec_claims(&["iss", "aud", "exp"]);
            (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
            jsonwebtoken::decode::<IgnoredAny>(token, &key.key, &validation).map(drop)
        });
        let signed = outcomes
            .filter(|outcome| !outcome.as_ref().is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature));
        signed.min_by_key(Result::is_err).map(|outcome| outcome.map_err(invalid))
    }

    /// Returns how many keys it has now.
    pub async fn refresh(&self) -> anyhow::Result<usize> {
        let get = async |url: &str| {
            let client = reqwest::Client::builder()
                .timeout(Duration::from_secs(10))
                .https_only(url.starts_with("https"))
                .build()?;
            client.get(url).send().await?.error_for_status()?.json::<Value>().await
        };
        let keys = match &self.source {
            Source::Secret => return Ok(1),
            Source::File(path) => self.read_pem(path)?,
            Source::Jwks(url) => self.read_set(&get(url).await?),
            Source::Discovery(url) => {
                let named = get(url).await?["jwks_uri"]
                    .as_str()
                    .map(trusted)
                    .context("its discovery document has no jwks_uri")?;
                self.read_set(&get(&named.map_err(anyhow::Error::msg)?).await?)
            }
        };
        let count = keys.len();
        anyhow::ensure!(count > 0, "it has no RSA or EC key for signatures");
        *self.keys.write().unwrap() = keys;
        Ok(count)
    }

    fn pin(&self, id: Option<&str>, named: Option<Algorithm>, key: DecodingKey) -> Option<Key> {
        let usual = match key.family() {
            AlgorithmFamily::Rsa => Algorithm::RS256,
            AlgorithmFamily::Ec => Algorithm::ES256,
            _ => return None,
        };
        let algorithm = named.or(self.algorithm).unwrap_or(usual);
        key.family().algorithms().contains(&algorithm).then(|| Key { id: id.map(str::to_owned), algorithm, key })
    }

    fn read_set(&self, set: &Value) -> Vec<Key> {
        let read = |jwk: &Value| {
            let named = jwk["alg"].as_str().map(str::parse).transpose().ok()?;
            self.pin(jwk["kid"].as_str(), named, DecodingKey::from_jwk(&Deserialize::deserialize(jwk).ok()?).ok()?)
        };
        set["keys"].as_array().into_iter().flatten().filter(|jwk| jwk["use"] != "enc").filter_map(read).collect()
    }

    fn read_pem(&self, path: &PathBuf) -> anyhow::Result<Vec<Key>> {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let key = DecodingKey::from_rsa_pem(&pem)
            .or_else(|_| DecodingKey::from_ec_pem(&pem))
            .ok()
            .and_then(|key| self.pin(None, None, key));
        Ok(vec![key.with_context(|| {
            format!("{} is not an RSA or EC public key in PEM that suits `algorithm`", path.display())
        })?])
    }
}
