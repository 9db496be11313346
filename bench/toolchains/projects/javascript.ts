import { editGreeting, type Project } from "./project.ts";

export const NPM_INSTALL = "npm install --no-audit --no-fund";
/** npm's downloads are of no use once it has installed, and would be copied for each twin. */
const TIDY = "rm -rf ~/.npm";
const VITEST = { vitest: "5.1.2" };
const GREET = 'export const greet = (name) => "hello " + name;\n';
const TEST = 'test("greets by name", () => expect(greet("you")).toMatch(/ you$/));\n';

const manifest = (fields: object): string =>
  `${JSON.stringify({ name: "greeter", version: "1.0.0", private: true, type: "module", ...fields }, null, 2)}\n`;
const testWith = (runner: string): string =>
  `import { expect, test } from "${runner}";\nimport { greet } from "./greet.js";\n${TEST}`;
const installTool = (spec: string): string => `${NPM_INSTALL} --global --prefix ~/.local ${spec}`;

const npm = {
  needs: ["npm"],
  install: `${NPM_INSTALL}\n${TIDY}`,
  edit: editGreeting("greet.js"),
  checks: ["npm test"],
};
const sources = { ".gitignore": "node_modules\ndist\n.turbo\n*.tsbuildinfo\n", "greet.js": GREET };
const vitest = {
  ...npm,
  files: {
    ...sources,
    "package.json": manifest({ scripts: { test: "vitest run" }, devDependencies: VITEST }),
    "greet.test.js": testWith("vitest"),
  },
  // The shares of the run's time, and the line for a test that was slow.
  varyingOutput: [/(?<=Duration ).*/g, /^ +✓ greets by name.*\n/gm],
  varyingContent: /\/vitest\/.*results\.json$/,
};

const workspace = (name: string, dependencies: object) => ({
  [`packages/${name}/greet.js`]: GREET,
  [`packages/${name}/package.json`]: manifest({
    name,
    scripts: { build: "mkdir -p dist && cp greet.js dist/ && node --check dist/greet.js" },
    dependencies,
  }),
});

export const JAVASCRIPT: Record<string, Project> = {
  vitest: { title: "npm, vitest", ...vitest },
  jest: {
    title: "npm, jest",
    ...npm,
    files: {
      ...sources,
      "package.json": manifest({
        type: "commonjs",
        scripts: { test: "jest" },
        devDependencies: { jest: "30.5.2" },
      }),
      "greet.js": GREET.replace("export const ", "exports."),
      "greet.test.js": `const { greet } = require("./greet.js");\n${TEST}`,
    },
    varyingOutput: [/ \([\d.]+ m?s\)/g, /, estimated \d+ s/g],
  },
  pnpm: {
    title: "pnpm, vitest",
    ...vitest,
    install: `${installTool("pnpm@12.30.1")}\npnpm install\n${TIDY}`,
    checks: ["pnpm test"],
    varyingContent: /\/vitest\/.*results\.json$|\/\.pnpm-workspace-state/,
  },
  bun: {
    title: "bun",
    ...npm,
    files: {
      ...sources,
      "package.json": manifest({ scripts: { build: "bun build greet.js --outdir dist" } }),
      "greet.test.js": testWith("bun:test"),
    },
    install: `${installTool("bun@1.5.0")}\n${TIDY}`,
    checks: ["bun test", "bun run build"],
    varyingOutput: [/ \[[\d.]+m?s\]/g],
  },
  turbo: {
    title: "turbo",
    ...npm,
    files: {
      ".gitignore": sources[".gitignore"],
      "package.json": manifest({
        packageManager: "npm@10.9.0",
        workspaces: ["packages/*"],
        scripts: { build: "turbo run build" },
        devDependencies: { turbo: "2.11.14" },
      }),
      "turbo.json": JSON.stringify({ tasks: { build: { dependsOn: ["^build"], outputs: ["dist/**"] } } }),
      ...workspace("core", {}),
      ...workspace("app", { core: "*" }),
    },
    edit: editGreeting("packages/app/greet.js"),
    checks: ["npm run build"],
    varyingContent: /^\.turbo\/cache\/.*-(meta|manifest)\.json$/,
  },
  tsc: {
    title: "tsc",
    ...npm,
    files: {
      ".gitignore": sources[".gitignore"],
      "package.json": manifest({ devDependencies: { typescript: "7.1.2" } }),
      "tsconfig.json": JSON.stringify({
        compilerOptions: { composite: true, rootDir: "src", outDir: "dist" },
      }),
      "src/greet.ts": GREET.replace("(name)", "(name: string)"),
      "src/main.ts": 'import { greet } from "./greet.js";\nexport const greeting: string = greet("you");\n',
    },
    edit: editGreeting("src/greet.ts"),
    checks: ["npx tsc --build --verbose"],
  },
  husky: {
    title: "husky, lint-staged, prettier",
    ...npm,
    files: {
      ...sources,
      "package.json": manifest({
        scripts: { prepare: "husky", lint: "node --check greet.js" },
        "lint-staged": { "*.js": "prettier --write" },
        devDependencies: { husky: "9.1.7", "lint-staged": "17.7.1", prettier: "3.6.2" },
      }),
      ".husky/pre-commit": "npx lint-staged\n",
    },
    // The hook has something to mend and stage again.
    edit: `echo "greet( 'you' )" >> greet.js`,
    checks: ["npm run lint"],
    following: "npx prettier --check greet.js",
  },
};
