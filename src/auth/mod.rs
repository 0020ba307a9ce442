//! Tokens, and what they allow.

mod access;
mod caller;
mod issuer;
mod role;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use access::{Access, Grant, Policy};
pub use caller::Caller;
use issuer::Issuer;
pub use issuer::{EntraSettings, IssuerSettings};
pub use role::{Need, Role};

type Claims = Map<String, Value>;

/// HS256 is only as strong as a key as long as its hash.
const MIN_SECRET_BYTES: usize = 32;
/// SESSION_CONTEXT holds 8,000 bytes in a value.
const MAX_CLAIM_UNITS: usize = 4000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// List, describe and export tables and named queries
    Read,
    /// Load tables
    Write,
    /// Send SQL, which runs under the query login
    Query,
    /// Read the metrics
    Metrics,
    /// All of them, and SQL even where there is no query login
    Admin,
}

impl Scope {
    fn named(word: &str) -> Option<Self> {
        clap::ValueEnum::from_str(word, false).ok()
    }

    /// Itself, or for `admin` every scope.
    fn included(self) -> impl Iterator<Item = Self> {
        <Self as clap::ValueEnum>::value_variants()
            .iter()
            .copied()
            .filter(move |other| self == Self::Admin || self == *other)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the request has no bearer token")]
    NoToken,
    #[error("the token is not valid: {0}")]
    InvalidToken(String),
    #[error("the keys of {0} cannot be fetched, so the token cannot be checked")]
    NoKeys(String),
    #[error("the token lacks the `{0}` scope")]
    LacksScope(Scope),
    #[error("the token's roles do not grant {0}")]
    NotGranted(String),
    #[error("callers' SQL needs a query login, and this database has none")]
    NoQueryLogin,
    #[error("the token is limited to some tables, so its SQL needs a query login of its role's own, and it has none")]
    NoRoleLogin,
    #[error("the token names the role `{0:.100}`, which is not configured, so it grants nothing")]
    UnknownRole(String),
}

/// The service's own HS256 tokens.
#[derive(Clone)]
pub struct Own {
    pub secret: String,
    pub issuer: String,
    pub audience: String,
}

impl Own {
    fn check(&self) -> Result<&[u8], String> {
        match self.secret.len() {
            MIN_SECRET_BYTES.. => Ok(self.secret.as_bytes()),
            _ => Err(format!(
                "the JWT secret must be at least {MIN_SECRET_BYTES} bytes; `openssl rand -hex 32` makes one"
            )),
        }
    }

    pub fn sign(
        &self,
        subject: &str,
        scopes: &[Scope],
        roles: &[String],
        lifetime: Duration,
    ) -> Result<String, String> {
        let now = jsonwebtoken::get_current_timestamp();
        let mut claims = json!({
            "iss": self.issuer,
            "aud": self.audience,
            "sub": subject,
            "iat": now,
            "exp": now.saturating_add(lifetime.as_secs()),
            "scope": scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(" "),
        });
        if !roles.is_empty() {
            claims["roles"] = json!(roles);
        }
        let token = EncodingKey::from_secret(self.check()?)
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key));
        token.map_err(|error| error.to_string())
    }
}

#[derive(Default)]
pub struct Settings {
    pub own: Option<Own>,
    pub issuers: Vec<IssuerSettings>,
    pub entra: Option<EntraSettings>,
    pub policy: Policy,
    pub session_claims: Vec<String>,
}

/// Verifies tokens.
pub struct Keys {
    pub issuers: Vec<Arc<Issuer>>,
    pub policy: Policy,
    session_claims: Vec<String>,
    /// Where a client such as Power Query sends its user to sign in.
    pub authorization_uri: Option<String>,
}

impl Keys {
    pub fn new(Settings { own, issuers, entra, policy, session_claims }: Settings) -> Result<Self, String> {
        policy.check()?;
        let own = own.iter().map(|own| Issuer::own(own, own.check()?));
        let all = own.chain(issuers.iter().map(Issuer::new)).chain(entra.iter().map(Issuer::entra));
        let issuers = all.map(|issuer| issuer.map(Arc::new)).collect::<Result<Vec<_>, _>>()?;
        if issuers.is_empty() {
            return Err("there is no way to verify tokens: set PARQWAY_JWT_SECRET, for example to the output of `openssl rand -hex 32`".to_owned());
        }
        Ok(Self {
            issuers,
            policy,
            session_claims,
            authorization_uri: entra.map(|entra| entra.url("oauth2/authorize")),
        })
    }

    pub async fn verify(&self, token: &str) -> Result<Caller, Error> {
        // Nothing in it is trusted yet: it only says whose keys to try.
        let claims: Claims = jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(issuer::invalid)?;
        let claim = |name: &str| claims.get(name).unwrap_or(&Value::Null);
        let named = claim("iss").as_str().ok_or_else(|| Error::InvalidToken("it has no `iss` claim".to_owned()))?;
        let mut verified = Err(Error::InvalidToken("it is from another issuer".to_owned()));
        for issuer in self.issuers.iter().filter(|issuer| issuer.names.iter().any(|name| name == named)) {
            verified = issuer.verify(token).await.map(|()| issuer);
            if verified.is_ok() {
                break;
            }
        }
        let issuer = verified?;

        // Entra ID can also be configured as an ordinary issuer. Its tokens always name their tenant.
        let is_entra =
            issuer.is_entra || claim("tid").as_str().is_some_and(|tenant| uuid::Uuid::try_parse(tenant).is_ok());
        if is_id_token(&claims, is_entra) {
            return Err(Error::InvalidToken("it is an ID token, and not an access token".to_owned()));
        }
        // A claim that the token lacks is set too, so that callers' SQL cannot set it.
        let session_claim = |name: &String| {
            let value = match claim(name) {
                Value::Null => String::new(),
                value => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            };
            match value.encode_utf16().count() {
                ..=MAX_CLAIM_UNITS => Ok((name.clone(), value)),
                _ => {
                    Err(Error::InvalidToken(format!("its `{name}` claim is longer than {MAX_CLAIM_UNITS} characters")))
                }
            }
        };
        let subject =
            ["oid", "sub", "client_id", "azp"].iter().find_map(|name| claim(name).as_str()).unwrap_or_default();
        Ok(Caller {
            id: format!("{} {subject}", issuer.names[0]),
            subject: subject.to_owned(),
            session_claims: self.session_claims.iter().map(session_claim).collect::<Result<_, _>>()?,
            access: Access::of(&claims, is_entra, &self.policy)?,
        })
    }
}

/// An ID token tells an application who signed in. It can have the audience and the roles of an access token,
/// but nobody consented to its use here.
fn is_id_token(claims: &Claims, is_entra: bool) -> bool {
    let has_any = |names: &[&str]| names.iter().any(|name| claims.contains_key(*name));
    // Amazon Cognito and Keycloak say which kind a token is.
    let says_so =
        |name: &&str| claims.get(*name).and_then(Value::as_str).is_some_and(|kind| kind.eq_ignore_ascii_case("id"));
    let answers_sign_in = has_any(&["nonce", "at_hash", "c_hash"]);
    // Entra ID's access tokens name the client that asked for them.
    let lacks_client =
        is_entra && !has_any(&["azp", "appid"]) && has_any(&["ver", "name", "preferred_username", "upn"]);
    ["token_use", "typ"].iter().any(says_so) || (!has_any(&["scope", "scp"]) && (answers_sign_in || lacks_client))
}
