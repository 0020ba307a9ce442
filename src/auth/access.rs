//! What a token may do, as a pure function of its claims and the configured roles.
//!
//! Whether a token is limited to roles depends on the token alone. So no change to the configured
//! roles can turn a limited token into an unlimited one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::role::{Need, Role, RoleLimits};
use super::{Claims, Error, Scope};

/// OpenID Connect's own scopes, which say nothing about parqway.
const OPENID_SCOPES: [&str; 6] = ["openid", "profile", "email", "address", "phone", "offline_access"];
/// Entra ID's usual names for a delegated scope that stands for all that the user may do.
const WHOLE_USER_SCOPES: [&str; 2] = ["user_impersonation", "access_as_user"];

/// The part of the configuration that decides access.
#[derive(Debug, Default, Clone)]
pub struct Policy {
    pub roles: BTreeMap<String, Role>,
    /// Words in tokens that are meant for other services.
    pub ignored_words: Vec<String>,
}

impl Policy {
    /// Refuses a role whose name would have another meaning once the role was removed.
    pub fn check(&self) -> Result<(), String> {
        match self.roles.keys().find(|name| Scope::named(name).is_some() || self.ignores(name)) {
            Some(name) => Err(format!("role `{name}`: a role cannot have the name of a scope or of an ignored word")),
            None => Ok(()),
        }
    }

    fn ignores(&self, word: &str) -> bool {
        OPENID_SCOPES.contains(&word) || self.ignored_words.iter().any(|ignored| ignored == word)
    }
}

/// One scope, on the things that one role reaches. Job records store these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub scope: Scope,
    /// `None` for a token that names no role.
    pub role: Option<String>,
    limits: RoleLimits,
}

#[derive(Debug, Clone)]
pub struct Access {
    grants: Vec<Grant>,
    /// The token's scopes and role names, sorted.
    pub(super) words: Vec<String>,
    unknown_roles: Vec<String>,
}

/// The words of a claim, which issuers write as one string or as a list.
fn words<'a>(claims: &'a Claims, name: &str) -> Result<Option<Vec<&'a str>>, Error> {
    let malformed = || Error::InvalidToken(format!("its `{name}` claim is neither a string nor a list of strings"));
    match claims.get(name) {
        None => Ok(None),
        Some(Value::Null) => Ok(Some(Vec::new())),
        Some(Value::String(text)) => Ok(Some(text.split([' ', ',']).filter(|word| !word.is_empty()).collect())),
        Some(Value::Array(items)) => {
            items.iter().map(Value::as_str).collect::<Option<_>>().map(Some).ok_or_else(malformed)
        }
        Some(_) => Err(malformed()),
    }
}

/// The scopes among some words, with all that `admin` includes.
fn scopes_in(words: &[&str]) -> BTreeSet<Scope> {
    words.iter().filter_map(|word| Scope::named(word)).flat_map(Scope::included).collect()
}

impl Access {
    /// With `is_entra`, the `scp` claim only narrows, since any user of a tenant can ask for any delegated scope.
    pub fn of(claims: &Claims, is_entra: bool, policy: &Policy) -> Result<Self, Error> {
        let roles_claim = words(claims, "roles")?;
        let mut requested = words(claims, "scp")?;
        let mut granted = roles_claim.clone().unwrap_or_default();
        if !is_entra {
            granted.extend(words(claims, "scope")?.into_iter().chain(requested.take()).flatten());
        }
        granted.retain(|word| !policy.ignores(word));
        let role_names: BTreeSet<_> = granted.iter().copied().filter(|word| Scope::named(word).is_none()).collect();

        let own_scopes = scopes_in(&granted);
        let mut grants = Vec::new();
        // An empty `roles` claim is that of a caller whose last role was taken away.
        if role_names.is_empty() && roles_claim.is_none_or(|roles| !roles.is_empty()) {
            grants.extend(own_scopes.iter().map(|&scope| Grant { scope, role: None, limits: RoleLimits::default() }));
        }
        for (name, role) in role_names.iter().filter_map(|name| policy.roles.get_key_value(*name)) {
            let scopes = match &role.scopes {
                Some(scopes) => scopes.iter().copied().flat_map(Scope::included).collect(),
                // An Entra user who was given the role may read what it lists.
                None => own_scopes
                    .iter()
                    .copied()
                    .chain(requested.is_some().then_some(Scope::Read))
                    .collect::<BTreeSet<_>>(),
            };
            grants.extend(scopes.into_iter().map(|scope| Grant {
                scope,
                role: Some(name.clone()),
                limits: role.limits.clone(),
            }));
        }
        if let Some(requested) =
            requested.as_ref().filter(|words| !words.iter().any(|word| WHOLE_USER_SCOPES.contains(word)))
        {
            let requested = scopes_in(requested);
            grants.retain(|grant| requested.contains(&grant.scope));
        }

        let requested_scopes = requested.into_iter().flatten().filter(|word| Scope::named(word).is_some());
        let mut words: Vec<_> = granted.into_iter().chain(requested_scopes).map(str::to_owned).collect();
        words.sort_unstable();
        let unknown_roles = role_names.into_iter().filter(|name| !policy.roles.contains_key(*name)).map(str::to_owned);
        Ok(Self { grants, words, unknown_roles: unknown_roles.collect() })
    }

    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        match self.unknown_roles.first() {
            _ if self.grants.iter().any(|grant| grant.scope == scope) => Ok(()),
            Some(name) if self.grants.is_empty() => Err(Error::UnknownRole(name.clone())),
            _ => Err(Error::LacksScope(scope)),
        }
    }

    /// One role must hold both the scope and the thing, so that two do not add up to more than each.
    pub fn may(&self, scope: Scope, need: Need) -> bool {
        self.allowing(scope, need).next().is_some()
    }

    /// The grants that each allow it.
    pub fn allowing(&self, scope: Scope, need: Need) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(move |grant| grant.scope == scope && grant.limits.reaches(need))
    }

    /// Whether it allows all that these grants do.
    pub fn covers(&self, grants: &[Grant]) -> bool {
        grants
            .iter()
            .all(|other| self.grants.iter().any(|own| own.scope == other.scope && own.limits.covers(&other.limits)))
    }
}

#[cfg(test)]
mod tests;
