/** Whole words of a variable's name, and endings that are often written without a gap, as in PGPASSWORD. */
const SECRET_NAME =
  /(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|SALT|WEBHOOK)(_|$)|_PWD?$|(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY)(_|\d|$)/;
/** Names that say something about a secret and do not hold it. */
const ABOUT_A_SECRET =
  /_(FILE|PATH|DIR|SOCK|ID|NAME|USER|USERNAME|HOST|DOMAIN|TYPE|MODE|METHOD|PROVIDER|STORE|BACKEND|HELPER|COMMAND|PREFIX|ALGORITHM|TTL|ENDPOINT)$|^GIT_CONFIG_KEY_/;
/** The system's, the terminal's and the toolchains' own variables, and those that are meant to be published. */
const HARMLESS_NAME =
  /^(_|(OLD)?PWD|HOME|USER(NAME)?|LOGNAME|(HOST)?NAME|E?MAIL|SHELL|LANG(UAGE)?|LC_\w+|TZ|DISPLAY|(COLOR)?TERM\w*|EDITOR|VISUAL|BROWSER|\w*PAGER|\w*COLORS?|LESS\w*|PS\d|XDG_\w+|(C|CXX|CPP|LD|MAKE|RUST|GO)FLAGS|NO_PROXY|GIT_(AUTHOR|COMMITTER)_\w+|NPM_(PACKAGE|LIFECYCLE)_\w+|CONDA_\w+|VIRTUAL_ENV\w*)$|_(VERSION|ENV|BRANCH|SHA|REF|REPOSITORY|MODEL|REGION)$|(^|_)(PUBLIC|PUBLISHABLE)_/;
/** Tokens whose issuers mark them. A real one is random, so it has a digit. */
const MARKED_TOKEN = new RegExp(
  String.raw`(?<![\w-])(?=[\w.-]{0,200}\d)(${[
    String.raw`(sk-|[sr]k_(live|test)_|whsec_|gh[pousr]_|github_pat_|gl(pat|rt|dt)-|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|pypi-|do[por]_v1_|shp(at|ss|ca)_|dckr_pat_|hvs\.|lin_api_|sntry[su]_|AGE-SECRET-KEY-)[\w-]{20}`,
    "(npm|hf|gsk|r8|sbp|ntn)_[A-Za-z0-9]{30}",
    String.raw`(AKIA|ASIA)[A-Z0-9]{16}\b(?<!EXAMPLE)`,
    String.raw`(eyJ|SG\.)[\w-]{10,2000}\.[\w-]{20}`,
  ].join("|")})`,
);
/** Secrets that are known by what stands before them. */
const INTRODUCED_TOKEN =
  /hooks\.slack\.com\/services\/T\w+\/B\w+\/\w{20}|discord(app)?\.com\/api\/webhooks\/\d+\/[\w-]{30}|(authorization["']?[:=] ?["']?(bearer|basic|token) |_authToken=|AccountKey=)[\w+/=.-]{20}/i;
/** A random value after a secret's name, as in a URL's query, a dump of settings or `git config --list`. */
const NAMED_TOKEN =
  /(token|secret|pass(word)?|api_?key)=(?=[\w+/-]{0,99}\d[\w+/-]{0,99}\d)[\w+/-]{12,999}(?![\w(.[])/i;
/** What documentation, templates and test set-ups have in a password's place. */
const PLACEHOLDER =
  /[${}<>*]|%s|^(x+|\.+|(my|your)?[_-]?(pass(word)?|pwd|secret|token)|changeme|example|test)$/i;
const URL_LOGIN = /:\/\/([^\s/:@]{0,200})(?::([^\s/"'`]{0,200}))?@/g;
/** A path. A Base64 secret may start with a slash too, but its first segment is seldom this short. */
const PATH = /^(~|\.{1,2}|[A-Za-z]:)[\\/]|^\/[\w.-]{1,12}(\/[^+=]*)?$/;
/** Words and numbers that turn up in any text, such as `postgres`, `not-needed` and `86400000`. */
const ORDINARY = /^([A-Z]?[a-z]{1,11}([-_. ][a-z]{1,11})?|\d{1,10})$/;
/** Versions, addresses, flags and names of several words, which a program may print for reasons of its own. */
const SETTING = /^(v?[\d.:]+|-{0,2}[a-z]+([-_.,:= ]+[a-z]+)*)$/;
const SHORTEST_SECRET = 8;
/** Where a variable's name says that it is a secret, a value shorter than that counts if it mixes letters and digits. */
const SHORT_PASSWORD = /^(?=.*\d)(?=.*[a-z]).{6,}$/i;
/** Programs and people print the start of a key to show that it is set. The issuer's mark may take half of this. */
const TELLING_START = 16;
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
  if (PRIVATE_KEY.test(text)) return "shows a private key";
  if ([MARKED_TOKEN, INTRODUCED_TOKEN, NAMED_TOKEN].some((shape) => shape.test(text))) return "shows a token";
  return loginsIn(text).length > 0 ? "shows a password in a URL" : undefined;
}

/** The strings by which a variable's secret can be recognised. None if it holds no secret. */
function telltales(name: string, value: string): string[] {
  const upper = name.toUpperCase();
  if (value.includes("://") && !/WEBHOOK/.test(upper) && !/^[{[]/.test(value)) return urlTelltales(value);
  const named = SECRET_NAME.test(upper) && !ABOUT_A_SECRET.test(upper) && !/PUBLI(C|SHABLE)_/.test(upper);
  if (value.length < SHORTEST_SECRET && !(named && SHORT_PASSWORD.test(value))) return [];
  const isHarmless = HARMLESS_NAME.test(upper) || ABOUT_A_SECRET.test(upper);
  if ((isHarmless && !named) || PATH.test(value)) return [];
  // Such a value tells nothing where it turns up alone, only beside its name.
  if (ORDINARY.test(value) || (!named && SETTING.test(value))) return [`${name}=${value}`];
  // `grep` shows one line of a long value, and a program may print the part after "Bearer".
  const parts = value.split(/[\s"]+/).filter((part) => /^[\w+/=.-]{20,}$/.test(part) && /\d/.test(part));
  return [
    value,
    JSON.stringify(value).slice(1, -1),
    ...parts.map((part) => (named ? part.slice(0, TELLING_START) : part)),
  ];
}

/** The strings that give away each login in a text's URLs. */
function loginsIn(text: string): string[] {
  return [...text.matchAll(URL_LOGIN)].flatMap(([, user = "", password]) => {
    // A token can stand alone in the user's place.
    if (!password) return user.length >= 20 && !PLACEHOLDER.test(user) ? [user] : [];
    if (password === user || PLACEHOLDER.test(password)) return [];
    return isDistinct(password) ? [password] : [`${user}:${password}@`];
  });
}

function urlTelltales(value: string): string[] {
  const parameters = value.match(/(?<=[?&;]\w{0,20}(token|key|secret|password|sig)=)[^&;\s]+/gi) ?? [];
  return [...loginsIn(value), ...parameters.filter(isDistinct)];
}

function isDistinct(value: string): boolean {
  return value.length >= SHORTEST_SECRET && !ORDINARY.test(value);
}
