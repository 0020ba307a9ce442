//! Tokens that someone else signed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use openssl::ec::{EcGroup, EcKey};
use openssl::pkey::{PKey, Private};
use serde_json::{Value, json};

use crate::support::{Answer, Builder, Mock, Service, assert_contains, eventually};

struct Signer {
    id: &'static str,
    algorithm: Algorithm,
    key: PKey<Private>,
}

impl Signer {
    fn new(id: &'static str, algorithm: Algorithm) -> Self {
        let key = match algorithm {
            Algorithm::ES256 => PKey::from_ec_key(
                EcKey::generate(&EcGroup::from_curve_name(openssl::nid::Nid::X9_62_PRIME256V1).unwrap()).unwrap(),
            ),
            _ => PKey::from_rsa(openssl::rsa::Rsa::generate(2048).unwrap()),
        };
        Self { id, algorithm, key: key.unwrap() }
    }

    fn encoding(&self) -> EncodingKey {
        let pem = self.key.private_key_to_pem_pkcs8().unwrap();
        EncodingKey::from_rsa_pem(&pem).or_else(|_| EncodingKey::from_ec_pem(&pem)).unwrap()
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.encoding(), self.algorithm).unwrap());
        jwk["kid"] = json!(self.id);
        jwk
    }

    fn call(&self, service: &Service, issuer: &str, audience: &str) -> Answer {
        self.call_with(service, issuer, audience, json!({"roles": ["read"]}))
    }

    fn call_with(&self, service: &Service, issuer: &str, audience: &str, mut claims: Value) -> Answer {
        let header = Header { kid: Some(self.id.to_owned()), ..Header::new(self.algorithm) };
        (claims["iss"], claims["aud"], claims["exp"]) = (json!(issuer), json!(audience), json!(4_000_000_000_u64));
        service.send_as(&jsonwebtoken::encode(&header, &claims, &self.encoding()).unwrap(), "GET", "/v1/tables", b"")
    }
}

/// A provider whose keys are these, and that is down while there are none.
fn provider(keys: &Arc<Mutex<Vec<Value>>>) -> Mock {
    let keys = keys.clone();
    Mock::start(move |url, request| match &*keys.lock().unwrap() {
        keys if keys.is_empty() => None,
        _ if request.contains("/.well-known/openid-configuration ") => Some(json!({"jwks_uri": format!("{url}/keys")})),
        keys => Some(json!({"keys": keys})),
    })
}

fn trusting(config: String) -> Service {
    Builder::new("serve").env("PARQWAY_JWT_SECRET", "").config(config).start()
}

#[test]
fn each_key_verifies_only_its_own_algorithm_and_issuer() {
    let signers = [("r", Algorithm::RS256), ("p", Algorithm::PS256), ("e", Algorithm::ES256)]
        .map(|(id, algorithm)| Signer::new(id, algorithm));
    let (mock, other) = (
        provider(&Arc::new(Mutex::new(signers.iter().map(Signer::jwk).collect()))),
        Signer::new("r", Algorithm::ES256),
    );
    let config = format!(
        "[[auth.issuers]]\nissuer = '{0}'\naudience = ['a', 'b']\n\
         [[auth.issuers]]\nissuer = 'by-url'\naudience = 'b'\njwks_url = '{0}/keys'\n\
         [[auth.issuers]]\nissuer = 'by-file'\naudience = 'b'\npublic_key = 'key.pem'",
        mock.url
    );
    let service = Builder::new("serve").file("key.pem", other.key.public_key_to_pem().unwrap()).config(config).start();
    for signer in &signers {
        signer.call(&service, &mock.url, "b").expect(200);
        signer.call(&service, "by-url", "b").expect(200);
        signer.call(&service, "by-url", "a").problem(401, "invalid_token", "audience");
        signer.call(&service, "by-file", "b").expect(401);
        signer.call(&service, "parqway", "parqway").expect(401);
    }
    other.call(&service, "by-file", "b").expect(200);
    service.get("/v1/tables").expect(200);

    let misused = Signer { id: "r", algorithm: Algorithm::PS256, key: signers[0].key.clone() };
    misused.call(&service, &mock.url, "b").problem(401, "invalid_token", "another algorithm");
    let public_as_secret = EncodingKey::from_secret(&other.key.public_key_to_pem().unwrap()).unwrap();
    let forged = jsonwebtoken::encode(
        &Header::default(),
        &json!({"iss": "by-file", "aud": "b", "exp": 4e9 as u64, "scope": "read"}),
        &public_as_secret,
    );
    service.send_as(&forged.unwrap(), "GET", "/v1/tables", b"").expect(401);
}

#[test]
fn keys_rotate_and_outlast_an_outage_and_an_unknown_one_causes_no_flood() {
    let [old, new] = ["old", "new"].map(|id| Signer::new(id, Algorithm::ES256));
    let keys = Arc::new(Mutex::new(vec![old.jwk()]));
    let mock = provider(&keys);
    let service = trusting(format!("[[auth.issuers]]\nissuer = '{}'\naudience = 'a'", mock.url));
    old.call(&service, &mock.url, "a").expect(200);

    keys.lock().unwrap().clear();
    let mut refusals = 0;
    eventually("it asked again", || {
        new.call(&service, &mock.url, "a").expect(401);
        refusals += 1;
        mock.requests().len() > 2
    });
    assert_eq!((mock.requests().len(), refusals > 20), (3, true));
    old.call(&service, &mock.url, "a").expect(200);

    keys.lock().unwrap().push(new.jwk());
    eventually("the new key was taken", || {
        std::thread::sleep(Duration::from_millis(200));
        new.call(&service, &mock.url, "a").status == 200
    });
    old.call(&service, &mock.url, "a").expect(401);
}

#[test]
fn a_provider_that_was_never_reached_is_a_503() {
    let mock = provider(&Arc::default());
    let service = trusting(format!("[[auth.issuers]]\nissuer = '{}'\naudience = 'a'", mock.url));
    Signer::new("k", Algorithm::ES256).call(&service, &mock.url, "a").problem(503, "keys_unavailable", &mock.url);
}

#[test]
fn entra_takes_both_versions_of_token_and_tells_power_query_where_to_sign_in() {
    let (tenant, application) = ("11111111-2222-3333-4444-555555555555", "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee");
    let signer = Signer::new("k", Algorithm::RS256);
    let mut jwk = signer.jwk();
    jwk.as_object_mut().unwrap().remove("alg");
    let mock = provider(&Arc::new(Mutex::new(vec![jwk])));
    let service =
        trusting(format!("[auth.entra]\ntenant = '{tenant}'\naudience = '{application}'\nauthority = '{}'", mock.url));

    signer.call(&service, &format!("https://sts.windows.net/{tenant}/"), &format!("api://{application}")).expect(200);
    signer.call(&service, &format!("{}/{tenant}/v2.0", mock.url), application).expect(200);
    signer.call(&service, &format!("https://sts.windows.net/{application}/"), application).problem(
        401,
        "invalid_token",
        "another issuer",
    );
    assert_contains(&mock.requests()[0], &format!("/{tenant}/v2.0/.well-known"));

    let answer = service.request("GET", "/v1/tables", &[("authorization", "Bearer")], b"");
    assert_eq!(
        answer.expect(401).header("www-authenticate"),
        format!(r#"Bearer authorization_uri="{}/{tenant}/oauth2/authorize""#, mock.url)
    );
}

#[test]
fn keys_are_not_fetched_in_the_clear() {
    assert_contains(
        &Builder::new("serve").config("[[auth.issuers]]\nissuer = 'http://id.invalid'\naudience = 'a'").refusal(),
        "https",
    );
}

#[test]
fn an_entra_users_authority_comes_from_roles_and_an_id_token_has_none() {
    let (tenant, application) = ("11111111-2222-3333-4444-555555555555", "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee");
    let signer = Signer::new("k", Algorithm::ES256);
    let mock = provider(&Arc::new(Mutex::new(vec![signer.jwk()])));
    let service = trusting(format!(
        "[auth.entra]\ntenant = '{tenant}'\naudience = '{application}'\nauthority = '{0}'\n\
         [[auth.issuers]]\nissuer = '{0}'\naudience = '{application}'\n[roles.analyst]\ntables = ['sales']",
        mock.url
    ));
    for issuer in [format!("{}/{tenant}/v2.0", mock.url), mock.url.clone()] {
        for (mut claims, status) in [
            (json!({"scp": "read"}), 403),
            (json!({"scp": "admin user_impersonation"}), 403),
            (json!({"scp": "read", "roles": ["analyts"]}), 403),
            (json!({"scp": "write", "roles": ["read"]}), 403),
            (json!({"scp": "read", "roles": ["admin"]}), 200),
            (json!({"scp": "read", "roles": ["analyst"]}), 200),
            (json!({"scp": "user_impersonation", "roles": ["read"]}), 200),
            (json!({"roles": ["read"], "azp": "an application", "ver": "2.0"}), 200),
            (json!({"roles": ["read"], "nonce": "n"}), 401),
            (json!({"roles": ["read"], "ver": "2.0"}), 401),
        ] {
            claims["tid"] = json!(tenant);
            assert_eq!(signer.call_with(&service, &issuer, application, claims.clone()).status, status, "{claims}");
        }
    }
}
