/** Whole words of a variable's name, and endings that are often written without a gap, as in PGPASSWORD. */
const SECRET_NAME =
  /(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|SALT|WEBHOOK)(_|$)|_PWD$|(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY)(_|\d|$)/;
/** Names that say something about a secret and do not hold it. */
const ABOUT_A_SECRET =
  /_(FILE|PATH|DIR|SOCK|ID|NAME|USER|USERNAME|HOST|DOMAIN|TYPE|MODE|METHOD|PROVIDER|STORE|BACKEND|HELPER|COMMAND|PREFIX|ALGORITHM|TTL|ENDPOINT)$|(^|_)(PUBLIC|PUBLISHABLE)_|^GIT_CONFIG_KEY_|^(NPM_PACKAGE|LESS_TERMCAP)_/;
/** Tokens whose issuers mark them, whatever the variable is called. */
const MARKED_TOKEN =
  /^(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza|eyJ)[\w.-]{20,}$/;
const URL_LOGIN = /:\/\/([^\s/:@]*)(?::([^\s/]*))?@/g;
/** A path. A Base64 secret may start with a slash too, but its first segment is seldom this short. */
const PATH = /^(~|\.{1,2}|[A-Za-z]:)[\\/]|^\/[\w.-]{1,12}(\/[^+=]*)?$/;
/** Words and numbers that turn up in any text, such as `postgres`, `not-needed` and `86400000`. */
const ORDINARY = /^([A-Z]?[a-z]{1,11}([-_. ][a-z]{1,11})?|\d{1,10})$/;
const SHORTEST_SECRET = 8;
/** The header alone is also in programs that parse keys, so some of the body must follow. */
const PRIVATE_KEY = /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY( BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{60}/;

/** Why a text must not reach the model unasked. The reason never holds the secret. */
export function whySecret(
  text: string,
  env: Readonly<Record<string, string | undefined>>,
): string | undefined {
  for (const [name, value = ""] of Object.entries(env)) {
    if (telltales(name, value.trim()).some((telltale) => text.includes(telltale)))
      return `shows the value of ${name.replace(/\W/g, "?")}`;
  }
  return PRIVATE_KEY.test(text) ? "shows a private key" : undefined;
}

/** The strings by which a variable's secret can be recognised. None if it holds no secret. */
function telltales(name: string, value: string): string[] {
  if (value.length < SHORTEST_SECRET) return [];
  const upper = name.toUpperCase();
  if (value.includes("://") && !/WEBHOOK/.test(upper) && !/^[{[]/.test(value)) return urlTelltales(value);
  const named = SECRET_NAME.test(upper) && !ABOUT_A_SECRET.test(upper);
  if (!MARKED_TOKEN.test(value) && (!named || PATH.test(value))) return [];
  if (ORDINARY.test(value)) return /PASS|PWD|SECRET/.test(upper) ? [`${name}=${value}`] : [];
  // `grep` shows one line of a long value, and a program may print the part after "Bearer".
  const parts = value.split(/[\s"]+/).filter((part) => /^[\w+/=.-]{20,}$/.test(part) && /\d/.test(part));
  return [value, JSON.stringify(value).slice(1, -1), ...parts];
}

function urlTelltales(value: string): string[] {
  const logins = [...value.matchAll(URL_LOGIN)].flatMap(([, user = "", password]) => {
    // A token can stand alone in the user's place.
    if (!password) return user.length >= 20 ? [user] : [];
    if (password === user) return [];
    return isDistinct(password) ? [password] : [`${user}:${password}@`];
  });
  const parameters = value.match(/(?<=[?&;]\w{0,20}(token|key|secret|password|sig)=)[^&;\s]+/gi) ?? [];
  return [...logins, ...parameters.filter(isDistinct)];
}

function isDistinct(value: string): boolean {
  return value.length >= SHORTEST_SECRET && !ORDINARY.test(value);
}
