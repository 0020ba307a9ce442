// The token and the chosen database. The token lasts as long as the tab, and leaves it only in a header.

const KEY = `parqway ${location.pathname}`

/**
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage)
  } catch {
    // A browser may refuse storage, and then the token lasts until a reload.
    return undefined
  }
}

export const session = {
  token: withStorage((storage) => storage.getItem(KEY)) ?? '',
  /** What `db` takes. It is empty for the default database. */
  database: '',
  /** `token` and `database` when they change, `loaded` after a load, and `refused`, with the problem, on a 401. */
  events: new EventTarget(),
}

/**
 * What a token says of itself, unverified and only for showing.
 * @param {string} token
 * @returns {{caller: string, expires?: Date}}
 */
export function claimsOf(token) {
  try {
    const bytes = atob(token.split('.')[1].replaceAll('-', '+').replaceAll('_', '/'))
    const claims = JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))))
    const caller = String(claims.oid ?? claims.sub ?? claims.client_id ?? claims.azp ?? '')
    return { caller, expires: new Date(claims.exp * 1000) }
  } catch {
    return { caller: '' }
  }
}

/** @param {string} token */
export function signIn(token) {
  withStorage((storage) => storage.setItem(KEY, token))
  // Another caller starts afresh, and inherits neither what is shown nor the requests that wait.
  if (session.token && claimsOf(session.token).caller !== claimsOf(token).caller) return location.reload()
  session.token = token
  session.events.dispatchEvent(new Event('token'))
}

export function signOut() {
  withStorage((storage) => storage.removeItem(KEY))
  location.reload()
}

/**
 * Asks for another token, and waits for it.
 * @param {Error} problem why this one was refused
 */
export function renewal(problem) {
  session.events.dispatchEvent(new CustomEvent('refused', { detail: problem }))
  return new Promise((resolve) => session.events.addEventListener('token', resolve, { once: true }))
}
