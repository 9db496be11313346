import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { whySecret } from "./secrets.ts";

test.each([
  ["RELEASE_TOKEN", "invented-123456", "token is invented-123456."],
  ["PGPASSWORD", "Tr0ub4dor&3", "Tr0ub4dor&3"],
  ["MYSQL_PWD", 'quo"ted-123', '{"pwd":"quo\\"ted-123"}'],
  [
    "AWS_SECRET_ACCESS_KEY",
    "/nvented0nvented0nvented/K7MDENG+bPxRfi",
    "/nvented0nvented0nvented/K7MDENG+bPxRfi",
  ],
  ["npm_config__authToken", "0123456789abcdef", "0123456789abcdef"],
  ["DB_PASSWORD", "sunshine", "A=1\nDB_PASSWORD=sunshine\n"],
  ["AUTHORIZATION", "Bearer 0123456789abcdef0123", "sent 0123456789abcdef0123"],
  ["LDAP_BINDPW", "Zq81kd02Lm", "bound with Zq81kd02Lm"],
  ["DB_PASS", "otter9", "denied for otter9"],
  ["MAIL_API_KEY", "key-0123456789abcdef0123456789", "set: key-0123456789abcdef..."],
  ["BACKDOOR", "opensesame", "BACKDOOR=opensesame"],
  ["ANYTHING", `ghp_${"a1".repeat(18)}`, `ghp_${"a1".repeat(18)}`],
  ["DATABASE_URL", "postgres://app:s3cr3t-pass@db/app", "password s3cr3t-pass refused"],
  ["https_proxy", "http://me:abc@proxy:3128", "via http://me:abc@proxy:3128"],
  ["FEED", "https://example.com/feed?api_key=0123456789abcdef", "key 0123456789abcdef"],
  ["CHAT_WEBHOOK_URL", "https://example.com/T0/B0/x1", "POST https://example.com/T0/B0/x1"],
])("names %s and not its value", (name, value, text) => {
  expect(whySecret(text, { UNSET: undefined, [name]: value })).toBe(`shows the value of ${name}`);
  expect(whySecret("nothing of the kind", { [name]: value })).toBeUndefined();
});

test.each([
  ["API_KEY", "test"],
  ["API_KEY", "not-needed"],
  ["POSTGRES_PASSWORD", "postgres"],
  ["PWD", "/home/me/project-1"],
  ["SSH_AUTH_SOCK", "/run/user/1000/keyring/ssh"],
  ["GOOGLE_APPLICATION_CREDENTIALS", "/home/me/service-1.json"],
  ["SIGNING_KEY", "~/.ssh/id_ed25519"],
  ["GIT_AUTHOR_EMAIL", "me1@example.com"],
  ["GIT_CONFIG_KEY_0", "core.hooksPath"],
  ["MAX_THINKING_TOKENS", "100000000000"],
  ["AUTH_URL", "https://example.com/login"],
  ["DATABASE_URL", "postgres://postgres:postgres@localhost/app"],
  ["REMOTE", "ssh://git@example.com/app.git"],
  ["NODE_VERSION", "22.19.0-rc1"],
  ["npm_config_loglevel", "silent-mode"],
  ["NEXT_PUBLIC_MAP_KEY", "0123456789abcdef"],
])("lets the value of %s=%s through", (name, value) => {
  expect(whySecret(`it says ${value} here`, { [name]: value })).toBeUndefined();
});

test("knows a private key, also with numbered lines, from a public key or a mention of the header", () => {
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  const pem = String(privateKey.export({ type: "pkcs8", format: "pem" }));
  for (const text of [pem, pem.replace(/^/gm, "notes.txt:12: "), JSON.stringify(pem)])
    expect(whySecret(text, {})).toBe("shows a private key");
  expect(whySecret(String(publicKey.export({ type: "spki", format: "pem" })), {})).toBeUndefined();
  expect(whySecret(`if (text.startsWith("${pem.split("\n")[0]}")) parse(text);`, {})).toBeUndefined();
});

const random = "a1B2".repeat(9);

test.each([
  [`origin https://ghp_${random}@example.com/a.git`, "shows a token"],
  [`key: "sk-proj-${random}"`, "shows a token"],
  [`AKIA${"Q7".repeat(8)}`, "shows a token"],
  [`eyJ${random}.${random}.${random}`, "shows a token"],
  [`extraheader = AUTHORIZATION: basic ${random}`, "shows a token"],
  ["url: mysql://shop:hunter2@db.internal/shop", "shows a password in a URL"],
  ["jdbc:mysql://db/shop?user=app&password=Zq81kd02Lm7x", "shows a token"],
  [`github.token=${random}\n`, "shows a token"],
  ["login(token=base64UrlToken(), secret=sha256Digests.hex), AKIAIOSFODNN7EXAMPLE", undefined],
  ["redis://:Zq81kd02Lm@cache", "shows a password in a URL"],
  ["postgres://user:password@localhost/db and amqp://guest:guest@mq", undefined],
  ["https://$USER:$TOKEN@example.com and https://me:<token>@example.com", undefined],
  ["http://localhost:3000/@vite/client, ssh://git@example.com", undefined],
  ["task-runner-with-a-long-name-2, npm_config_user_agent, sk-learn-compatible-estimators", undefined],
])("with no variable to go by, %j: %s", (text, why) => expect(whySecret(text, {})).toBe(why));
