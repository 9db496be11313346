import { homedir } from "node:os";
import { isAbsolute, relative, sep } from "node:path";
import picomatch from "picomatch";
import type { DeniedCheck } from "../base/boundary.ts";
import { isInside, shortPath } from "../base/files/inside.ts";
import { realPath } from "../base/files/real-path.ts";
import { folded } from "../base/files/spelling.ts";

interface DeniedRule {
  holds: string;
  /** Tested on the whole path, with forward slashes. */
  path: RegExp;
  except?: RegExp;
  /** Programs that read the file as their own settings and do not print it. */
  owners?: readonly string[];
  example: string;
}

const NODE_PACKAGE_MANAGERS = ["npm", "npx", "pnpm", "pnpx", "yarn", "bun", "corepack"];

/** The lists of public certificates that TLS libraries load: the system's, and Python's own copy. */
const CERTIFICATE_STORES = new RegExp(
  [
    "^(/private)?/etc/(ssl|pki/tls)/(certs/[^/]+|cert|ca-bundle)",
    "^/usr/lib/ssl/(certs/[^/]+|cert)",
    "^/(etc/pki/ca-trust/extracted|etc/ca-certificates/extracted|var/lib/ca-certificates)/.+",
    "^/(usr/local|opt/homebrew)/etc/(ca-certificates|openssl[^/]*)/cert",
    "/(site|dist)-packages/(pip/_vendor/)?certifi/cacert",
  ]
    .map((store) => `${store}\\.pem$`)
    .join("|"),
);

/** The first rule that matches decides. */
export const DENIED_RULES: readonly DeniedRule[] = [
  { holds: "secrets", path: /\/go\.env$/, owners: ["go"], example: "/usr/local/go/go.env" },
  {
    holds: "secrets",
    path: /\/(\.env[^/]*|[^/]+\.env|\.dev\.vars|[^/]*\.tfstate(\.backup)?|secrets?\.(ya?ml|json|toml))$/i,
    except: /[/._-](example|sample|template|dist)(\.[a-z]+)?$/i,
    example: "/p/.env.local",
  },
  {
    holds: "a key",
    path: /\.(pem|key|p12|pfx|p8|ppk|jks|keystore|kdbx)$|\/id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?$/i,
    except: CERTIFICATE_STORES,
    example: "/p/certs/server.key",
  },
  {
    holds: "credentials",
    path: /\/\.(ssh|gnupg|aws|azure|kube|password-store)\/|\/\.config\/(gh|gcloud|op)\/|\/(keyrings|Keychains)\//i,
    example: "/home/u/.aws/credentials",
  },
  {
    holds: "credentials",
    path: /\/([._]netrc|\.git-credentials|\.pgpass|\.pypirc|\.htpasswd|\.vault-token|\.?credentials\.json|\.docker\/config\.json|\.(pi\/agent|codex)\/auth\.json|etc\/g?shadow)$/i,
    example: "/home/u/.netrc",
  },
  {
    holds: "credentials",
    path: /\/\.(npmrc|yarnrc\.yml)$/i,
    owners: NODE_PACKAGE_MANAGERS,
    example: "/p/.npmrc",
  },
  {
    holds: "credentials",
    path: /\/\.cargo\/credentials(\.toml)?$/i,
    owners: ["cargo"],
    example: "/home/u/.cargo/credentials.toml",
  },
];

/**
 * The built-in rules plus the user's patterns, which work like lines of `.gitignore`: a bare name matches
 * at any depth, a path is relative to `root` unless it is absolute, and a folder covers all that it holds.
 */
export function deniedCheck(
  root: string,
  patterns: readonly string[] = [],
  rules = DENIED_RULES,
): DeniedCheck {
  const options = { dot: true, nocase: true, nonegate: true };
  const globs = patterns.flatMap((pattern) => globsOf(slashed(pattern), root)).flatMap(spellings);
  const anywhere = picomatch(globs.filter(isAbsolute), options);
  const inProject = picomatch(
    globs.filter((glob) => !isAbsolute(glob)),
    options,
  );
  return (path, readers = [], known) => {
    const whole = slashed(path);
    const forms = spellings(whole);
    const rule = rules.find((row) => forms.some((form) => row.path.test(form) && !row.except?.test(form)));
    if (rule && !known?.isFixture && !rule.owners?.some((owner) => readers.includes(owner))) {
      return `${shortPath(root, path)} may hold ${rule.holds}`;
    }
    if (globs.length === 0) return undefined;
    const local = isInside(root, path) ? slashed(relative(root, path)) : whole.replace(/^\//, "");
    const listed = forms.some((form) => anywhere(form)) || spellings(local).some((form) => inProject(form));
    return listed ? `${shortPath(root, path)} is a denied path` : undefined;
  };
}

/** A denied file is denied under each name that may open it. The rules ignore the case of ASCII by themselves. */
function spellings(text: string): string[] {
  return /\P{ASCII}/u.test(text) ? [text.normalize(), folded(text)] : [text];
}

function globsOf(pattern: string, root: string): string[] {
  const glob = pattern.replace(/^~(?=\/)/, slashed(homedir())).replace(/(?<=.)\/+$/, "");
  const forms = [glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`];
  // A leading slash may mean the file system's root or the project's: both are denied.
  if (isAbsolute(glob)) forms.push(glob);
  // Paths are judged after resolving symlinks, so a pattern that leads through one names its target too.
  // That holds also for a file that is not there yet, as in macOS's /tmp.
  const { base, glob: rest } = picomatch.scan(glob, { unescape: true });
  const target = base && realPath(isAbsolute(base) ? base : `${root}/${base}`);
  if (target)
    forms.push([slashed(target).replace(/[()[\]{}*?!+@]/g, "\\$&"), rest].filter(Boolean).join("/"));
  return forms.filter(Boolean).flatMap((form) => [form, `${form}/**`]);
}

function slashed(path: string): string {
  return path.replaceAll(sep, "/");
}
